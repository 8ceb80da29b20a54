"""Named locks that end with the process holding them, which is how a dead worker is noticed."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock
import sqlalchemy as sa

from ail._errors import StoreError

# So that the server also notices a machine that has vanished without closing its connection.
_KEEPALIVE = "-c tcp_keepalives_idle=10 -c tcp_keepalives_interval=5 -c tcp_keepalives_count=3"


class Locks:
    """File locks beside a SQLite store, or advisory locks in PostgreSQL. Every method blocks."""

    def __init__(self, url: sa.URL) -> None:
        self._held: dict[str, Any] = {}
        self._guard = threading.RLock()
        self._folder = Path(f"{url.database}.locks") if url.drivername == "sqlite" else None
        self._url = url
        self._connection: sa.Connection | None = None

    def acquire(self, name: str) -> bool:
        """False if anyone holds it, this process included."""
        with self._guard:
            if name in self._held:
                return False
            lock = None
            if self._folder is not None:
                lock = filelock.FileLock(self._folder / name, blocking=False, thread_local=False)
                try:
                    lock.acquire()
                except filelock.Timeout:
                    return False
            elif not self._advisory("pg_try_advisory_lock", name):
                return False
            self._held[name] = lock
            return True

    def release(self, name: str) -> None:
        with self._guard, suppress(KeyError, StoreError):
            if (lock := self._held.pop(name)) is None:
                self._advisory("pg_advisory_unlock", name)
            else:
                with suppress(OSError):  # Windows cannot remove a file that is open
                    Path(lock.lock_file).unlink()
                lock.release()

    def _advisory(self, function: str, name: str) -> bool:
        statement = "SELECT {}(hashtextextended(:name, 0))"
        try:
            if self._connection is None:
                engine = sa.create_engine(
                    self._url,
                    poolclass=sa.NullPool,
                    isolation_level="AUTOCOMMIT",
                    connect_args={"options": _KEEPALIVE},
                )
                self._connection = engine.connect()
                for held in self._held:  # they were lost with the last connection
                    self._connection.execute(
                        sa.text(statement.format("pg_try_advisory_lock")), {"name": held}
                    )
            return bool(
                self._connection.scalar(sa.text(statement.format(function)), {"name": name})
            )
        except sa.exc.SQLAlchemyError as error:
            self._connection = None
            raise StoreError(
                f"The store {self._url.database} failed: {getattr(error, 'orig', error)}"
            ) from error

    def close(self) -> None:
        with self._guard:
            for name in list(self._held):
                self.release(name)
            if self._connection is not None:
                self._connection.close()
