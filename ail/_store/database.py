"""Opens a store, and hands out its connections."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import sqlalchemy as sa
import tenacity

from ail._errors import ConfigError, StoreError
from ail._secrets import redact
from ail._store import schema
from ail._store.dialects import POSTGRESQL, SQLITE

BUSY_SECONDS = 30
CONNECTIONS = 8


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
            connect_args={"timeout": BUSY_SECONDS} if self.is_sqlite else {"connect_timeout": 10},
        )
        if self.is_sqlite:
            sa.event.listen(self._engine, "connect", _configure_sqlite)
        self._start_process()
        weakref.finalize(self, _dispose, self._engine, os.getpid())
        self._prepare()

    def _start_process(self) -> None:
        self._pid = os.getpid()
        # SQLite's writers poll for their turn, so those of one process queue here instead.
        self._writing: AbstractContextManager[object] = (
            threading.Lock() if self.is_sqlite else nullcontext()
        )

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        if self._pid != os.getpid():
            self._engine.dispose(close=False)
            self._start_process()
        try:
            with self._engine.connect() as connection:
                yield connection
        except sa.exc.SQLAlchemyError as error:
            cause = getattr(error, "orig", error)
            raise StoreError(redact(f"The store {self.url.database} failed: {cause}")) from error

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction, which is durable once the block has ended."""
        with self.reading() as connection, self._writing, connection.begin():
            yield connection

    def _prepare(self) -> None:
        with self.writing() as connection:
            connection.exec_driver_sql(self.dialect.lock_schema)
            if not sa.inspect(connection).has_table(schema.meta.name):
                schema.metadata.create_all(connection)
                for statement in self.dialect.create_index:
                    connection.exec_driver_sql(statement)
                connection.execute(schema.meta.insert().values(version=schema.VERSION))
            version = connection.scalar(sa.select(schema.meta.c.version))
        if version != schema.VERSION:
            self.close()
            raise ConfigError(
                f"The store {self.url.database} has format version {version}, and this release "
                f"reads version {schema.VERSION}. Upgrade ail-sdk; the store has not been changed."
            )

    def close(self) -> None:
        _dispose(self._engine, self._pid)


def _dispose(engine: sa.Engine, pid: int) -> None:
    engine.dispose(close=pid == os.getpid())


# Switching to WAL does not wait for other processes that are doing the same.
@tenacity.retry(
    retry=tenacity.retry_if_exception_message(match="database is locked"),
    wait=tenacity.wait_random(0.01, 0.1),
    stop=tenacity.stop_after_delay(BUSY_SECONDS),
    reraise=True,
)
def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    for setting in (
        "journal_mode = WAL",
        "synchronous = FULL",
        "secure_delete = ON",
        "mmap_size = 1000000000",
    ):
        connection.execute(f"PRAGMA {setting}")
