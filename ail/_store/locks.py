"""Named locks that end with the process holding them, which is how a dead worker is noticed."""

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ail._concurrency.after_fork import ProcessLock, abandon, in_child
from ail._data.errors import StoreError
from ail._store.database import NETWORK_LIMITS, Database

# So that the server also notices a machine that has vanished without closing its connection.
_KEEPALIVE = (
    "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"
)


def _number(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) >> 2


class _OpenFiles:
    """The system gives byte locks to a whole process, so its runtimes must agree among them."""

    def __init__(self) -> None:
        self.guard = ProcessLock()
        self.held: dict[Path, tuple[int, set[str]]] = {}
        in_child(self, _OpenFiles._forget)

    def _forget(self) -> None:
        while self.held:
            os.close(self.held.popitem()[1][0])


_FILES = _OpenFiles()


def _set_lock(file: int, name: str, is_locked: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        os.lseek(file, _number(name) >> 20, os.SEEK_SET)
        msvcrt.locking(file, msvcrt.LK_NBLCK if is_locked else msvcrt.LK_UNLCK, 1)
    else:
        import fcntl

        fcntl.lockf(
            file, fcntl.LOCK_EX | fcntl.LOCK_NB if is_locked else fcntl.LOCK_UN, 1, _number(name)
        )


class FileLocks:
    """Each lock is one byte of an empty file beside a SQLite store."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._path = Path(f"{os.path.realpath(database.url.database or '')}.locks", "leases")

    def acquire(self, name: str) -> object | None:
        """A token for the other methods. None if anyone holds the lock, this process included."""
        with _FILES.guard:
            try:
                if self._path not in _FILES.held:
                    self._path.parent.mkdir(exist_ok=True)
                    opened = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
                    _FILES.held[self._path] = opened, set()
            except OSError as error:
                raise self._database.failure(error) from error
            file, names = _FILES.held[self._path]
            try:
                if name in names:
                    return None
                _set_lock(file, name, True)
                names.add(name)
                return names
            except (BlockingIOError, PermissionError):
                return None
            except OSError as error:
                raise self._database.failure(error) from error
            finally:
                self._close_if_unused()

    def is_held(self, token: object) -> bool:
        return token is _FILES.held.get(self._path, (0, None))[1]

    def release(self, name: str, token: object) -> None:
        with _FILES.guard:
            if self.is_held(token):
                file, names = _FILES.held[self._path]
                names.remove(name)
                with suppress(OSError):
                    _set_lock(file, name, False)
                self._close_if_unused()

    def _close_if_unused(self) -> None:
        if not _FILES.held[self._path][1]:
            os.close(_FILES.held.pop(self._path)[0])

    def close(self) -> None: ...


class AdvisoryLocks:
    """PostgreSQL's advisory locks, on a connection of their own. They are lost with it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._connection: Any = None
        self._names: set[str] = set()
        in_child(self, AdvisoryLocks._leave_to_parent)

    def acquire(self, name: str) -> object | None:
        """A token for the other methods. None if anyone holds the lock, this process included."""
        statement = f"SELECT pg_try_advisory_lock({_number(name)})"
        if name in self._names and self.is_held(self._connection):
            return None
        try:
            is_taken = self._ask(statement)
        except StoreError:  # the server may have restarted since the last use
            is_taken = self._ask(statement)
        if not is_taken:
            return None
        self._names.add(name)
        token: object = self._connection
        return token

    def is_held(self, token: object) -> bool:
        with suppress(StoreError):
            return token is self._connection and self._ask("SELECT true")
        return False

    def release(self, name: str, token: object) -> None:
        if token is self._connection:
            self._names.remove(name)
            with suppress(StoreError):
                self._ask(f"SELECT pg_advisory_unlock({_number(name)})")

    def _ask(self, statement: str) -> bool:
        try:
            if self._connection is None:
                self._connection = sa.create_engine(
                    self._database.url,
                    poolclass=sa.NullPool,
                    isolation_level="AUTOCOMMIT",
                    connect_args=NETWORK_LIMITS,
                ).connect()
                self._connection.exec_driver_sql(_KEEPALIVE)
            return bool(self._connection.exec_driver_sql(statement).scalar())
        except sa.exc.SQLAlchemyError as error:
            self._names.clear()
            self.close()
            raise self._database.failure(error) from error

    def _leave_to_parent(self) -> None:
        """A child's copy of the socket would keep the locks of a killed parent alive."""
        if self._connection is not None:
            with open(os.devnull) as nothing:
                os.dup2(nothing.fileno(), self._connection.connection.fileno())
            abandon(self._connection)
        self._connection, self._names = None, set()

    def close(self) -> None:
        """Disconnect, unless a lock is still held."""
        if self._connection is not None and not self._names:
            self._connection.invalidate()
            self._connection = None
