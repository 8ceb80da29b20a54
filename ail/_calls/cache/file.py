"""The cache's SQLite file, which any number of processes may share. This is cache format 1."""

import json
import logging
import os
import sqlite3
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ail._concurrency.after_fork import ProcessLock
from ail._concurrency.sqlite import FORKS, until_unlocked
from ail._data.codec import fingerprint
from ail._data.errors import ConfigError, StoreError

FORMAT = 1
APPLICATION_ID = 0x41494C43  # "AILC"
MAX_BYTES = 1_000_000_000
BUSY_SECONDS = 5

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS replies (key TEXT NOT NULL UNIQUE, owner TEXT, entry TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS replies_by_owner ON replies (owner) WHERE owner IS NOT NULL;
CREATE TABLE IF NOT EXISTS erasures (owner TEXT PRIMARY KEY, at REAL NOT NULL);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_ABOUT = "SELECT * FROM pragma_application_id, pragma_user_version, pragma_schema_version"
_PUT = """REPLACE INTO replies SELECT :key, :owner, :entry
WHERE NOT EXISTS (SELECT 1 FROM erasures WHERE owner = :owner AND at >= :began)"""
_FORGET = "DELETE FROM replies WHERE key IN (SELECT value FROM json_each(?))"
_IS_LARGER = """SELECT 1 FROM pragma_page_count, pragma_freelist_count, pragma_page_size
WHERE (page_count - freelist_count) * page_size > ?"""
_DROP_OLDEST_TENTH = """DELETE FROM replies WHERE rowid <=
(9 * (SELECT min(rowid) FROM replies) + (SELECT max(rowid) FROM replies)) / 10 RETURNING 1"""


class _Connection:
    """Opened at its first use, and again after a fork. One thread uses it at a time."""

    def __init__(self, path: Path, busy_seconds: float) -> None:
        self._path, self._busy_seconds = path, busy_seconds
        self._lock = ProcessLock()
        self._open: list[sqlite3.Connection] = []
        FORKS.holders.add(self)
        weakref.finalize(self, _close, self._open)

    @contextmanager
    def using(self) -> Iterator[sqlite3.Connection]:
        with FORKS, self._lock:
            if not self._open:
                self._open.append(
                    sqlite3.connect(
                        self._path,
                        self._busy_seconds,
                        isolation_level=None,
                        check_same_thread=False,
                    )
                )
                self._open[0].executescript(
                    "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON"
                )
            yield self._open[0]

    def dispose(self) -> None:
        with self._lock:
            _close(self._open)


def _close(connections: list[sqlite3.Connection]) -> None:
    while connections:
        connections.pop().close()


class CacheFile:
    """Every method blocks. A reply that cannot be read or kept is only paid for again."""

    _max_threads = 2

    def __init__(self, location: str | os.PathLike[str]) -> None:
        if not isinstance(location, str | os.PathLike) or "://" in str(location) or not location:
            raise ConfigError('`cache` is the path of a file or a folder, as in cache="cache.db".')
        path = Path(location).expanduser().absolute()
        is_folder = path.is_dir() or os.fspath(location).endswith(("/", os.sep))
        self.path = path / "replies.db" if is_folder else path
        # With a write-ahead log a reader seldom waits, so it can read on an event loop.
        self._reader = _Connection(self.path, 0.1)
        self._writer = _Connection(self.path, BUSY_SECONDS)
        self._has_complained = False
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._prepare()
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(f"{self.path} cannot be opened as a cache: {error}.") from error

    @until_unlocked
    def _prepare(self) -> None:
        with self._writer.using() as database:
            kind, version, changes = database.execute(_ABOUT).fetchone()
            if kind != APPLICATION_ID and changes:
                raise ConfigError(f"{self.path} is another database. Give the cache its own file.")
            if version > FORMAT:
                raise ConfigError(f"{self.path} was written by a newer release. Upgrade ail-sdk.")
            if not changes:
                database.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA}")

    def get(self, keys: Iterable[str]) -> str | None:
        """The entry of the first key that has one."""
        for key in keys:
            if rows := self._run(self._reader, "SELECT entry FROM replies WHERE key = ?", (key,)):
                return str(rows[0][0])
        return None

    def put(self, keys: Iterable[str], entry: str, user: str | None, began: float) -> None:
        """Keep an entry, unless its user was erased after `began`, a `time.time()`."""
        row = {"owner": user and fingerprint(user), "entry": entry, "began": began}
        for key in keys:
            self._run(self._writer, _PUT, row | {"key": key})
        while self._run(self._writer, _IS_LARGER, (MAX_BYTES,)):
            if not self._run(self._writer, _DROP_OLDEST_TENTH, ()):
                break

    def forget(self, keys: Iterable[str]) -> None:
        self._run(self._writer, _FORGET, (json.dumps(list(keys)),))

    def _run(self, connection: _Connection, statement: str, values: Any) -> list[Any]:
        try:
            with connection.using() as database:
                return database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            if not self._has_complained:
                self._has_complained = True
                logging.getLogger("ail").warning("The cache %s failed: %s.", self.path, error)
            return []

    def erase(self, user: str) -> None:
        owner = fingerprint(user)
        try:
            with self._writer.using() as database:
                database.execute("REPLACE INTO erasures VALUES (?, ?)", (owner, time.time()))
                database.execute("DELETE FROM replies WHERE owner = ?", (owner,))
                if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    raise sqlite3.OperationalError("a reader is holding its log")
        except sqlite3.Error as error:
            raise StoreError(f"The cache {self.path} failed: {error}. Erase again.") from error

    def close(self) -> None:
        self._reader.dispose()
        self._writer.dispose()
