"""Opens a store, and hands out its connections."""

import hashlib
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ail._concurrency.after_fork import in_child
from ail._concurrency.execution import begin_commit
from ail._concurrency.sqlite import BUSY_SECONDS, FORKS, until_unlocked
from ail._conversation.erasure import began, erased_error
from ail._data.errors import ConfigError, StoreError
from ail._data.secrets import redact
from ail._store.dialects import POSTGRESQL, SQLITE
from ail._store.schema import erasures

CONNECTIONS = 8
# So that a server which has vanished without closing its connections is noticed.
NETWORK_LIMITS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}


def url_of(location: str | os.PathLike[str]) -> sa.URL:
    text = os.fspath(location)
    scheme, is_url, rest = text.partition("://")
    if is_url and scheme.partition("+")[0] in ("postgres", "postgresql"):
        return sa.make_url(f"postgresql+psycopg://{rest}")
    path = rest.removeprefix("/") if is_url else text
    if (is_url and scheme != "sqlite") or path in ("", ":memory:"):
        raise ConfigError(
            redact(f"store= takes a SQLite file's path or a PostgreSQL URL, not {text!r}.")
        )
    return sa.URL.create("sqlite", database=str(Path(path).expanduser().absolute()))


def digest_of(user: str) -> str:
    """Stands for an erased user, whose name is not kept."""
    return hashlib.sha256(f"erased {user}".encode()).hexdigest()


class Database:
    """Every method blocks. Any failure of the database is raised as `StoreError`."""

    _max_threads = CONNECTIONS

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.url = url_of(location)
        self.is_sqlite = self.url.drivername == "sqlite"
        self.dialect = SQLITE if self.is_sqlite else POSTGRESQL
        self._engine = sa.create_engine(
            self.url,
            pool_size=CONNECTIONS,
            max_overflow=0,
            pool_pre_ping=not self.is_sqlite,  # a server may have restarted
            hide_parameters=True,
            connect_args={"timeout": BUSY_SECONDS} if self.is_sqlite else NETWORK_LIMITS,
        )
        configure = _configure_sqlite if self.is_sqlite else _configure_postgresql
        sa.event.listen(self._engine, "connect", configure)
        self._erased_since = sa.select(erasures.c.digest).where(
            erasures.c.digest == sa.bindparam("digest"),
            erasures.c.at > self.dialect.now - sa.bindparam("age"),
        )
        self._renew()
        in_child(self, Database._renew)
        FORKS.holders.add(self._engine)
        weakref.finalize(self, self._engine.dispose)

    def _renew(self) -> None:
        # SQLite's writers poll for their turn, so those of one process queue here instead.
        self._writers = threading.Lock() if self.is_sqlite else threading.Semaphore(CONNECTIONS - 1)

    def failure(self, cause: object) -> StoreError:
        cause = getattr(cause, "orig", cause)
        return StoreError(redact(f"The store {self.url.database} failed: {cause}"))

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        try:
            with FORKS, self._engine.connect() as connection:
                yield connection
        except sa.exc.SQLAlchemyError as error:
            raise self.failure(error) from error

    @contextmanager
    def writing(self, user: str = "", alone: bool = False) -> Iterator[sa.Connection]:
        """A transaction, which is durable once the block has ended.

        It is refused if `user` was erased after the work in hand began. With `alone`, no other
        transaction runs meanwhile.
        """
        writers = self._writers
        if not writers.acquire(timeout=BUSY_SECONDS):
            raise self.failure("it is locked")
        try:
            with self.reading() as connection, connection.begin():
                connection.exec_driver_sql(
                    self.dialect.begin_alone if alone else self.dialect.begin
                )
                self.refuse_erased(connection, [user] if user else (), began())
                yield connection
                begin_commit()
        finally:
            writers.release()

    def refuse_erased(self, connection: sa.Connection, users: Iterable[str], since: float) -> None:
        """Raise `StoreError` if any of the users was erased after that monotonic time."""
        for user in users:  # an age, since this machine's clock may differ from the server's
            given = {"digest": digest_of(user), "age": time.monotonic() - since}
            if connection.scalar(self._erased_since, given):
                raise erased_error()

    def close(self) -> None:
        self._engine.dispose()


@until_unlocked
def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.create_function("ail_now", 0, time.time)  # SQLite's own clock counts milliseconds
    for setting in (
        "journal_mode = WAL",
        "synchronous = FULL",
        "secure_delete = ON",
        "mmap_size = 1000000000",
    ):
        connection.execute(f"PRAGMA {setting}")


def _configure_postgresql(connection: Any, _: object) -> None:
    connection.execute(f"SET lock_timeout = {int(BUSY_SECONDS * 1000)}")
    connection.commit()
