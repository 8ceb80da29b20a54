"""Stored conversations, each an append-only log of changes."""

import os
import time
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from ail._concurrency.after_fork import ProcessLock
from ail._data.errors import StoreError
from ail._data.messages import Message
from ail._data.transcript import Change, State, entry_from_data, entry_to_data
from ail._store.database import Database
from ail._store.schema import changes, conversations

CACHED_CHARS = 50_000_000
_ENTRY_OVERHEAD = 200


class Log(NamedTuple):
    """A log as far as it has been read."""

    id: str = ""
    length: int = 0
    state: State = State()
    size: int = _ENTRY_OVERHEAD

    def extended(self, more: Iterable[Change]) -> "Log":
        _, length, state, size = self
        for change in more:
            length, state = length + 1, change.apply(state)
            size = size + _size(change.entries) if not change.replaces else _size(state.entries)
        return Log(self.id, length, state, size)


def _size(entries: tuple[Message, ...]) -> int:
    return sum(
        _ENTRY_OVERHEAD + len(e.content) + sum(len(f.data) for f in e.attachments) for e in entries
    )


def encode_change(change: Change) -> dict[str, Any]:
    replacing = {"replaces": change.replaces, "digest": change.digest} if change.replaces else {}
    return {"entries": list(map(entry_to_data, change.entries)), **replacing}


def decode_change(row: dict[str, Any]) -> Change:
    entries = tuple(map(entry_from_data, row["entries"]))
    return Change(entries, None, row.get("replaces", 0), row.get("digest", ""))


_NAMED = (conversations.c.owner == sa.bindparam("user")) & (
    conversations.c.name == sa.bindparam("id")
)
_UNSEEN = (changes.c.log == conversations.c.log) & (
    changes.c.position
    > sa.case((conversations.c.log == sa.bindparam("known"), sa.bindparam("seen")), else_=0)
)
_READ = (
    sa.select(conversations.c.log, changes.c.change)
    .select_from(conversations.outerjoin(changes, _UNSEEN))
    .where(_NAMED)
    .order_by(changes.c.position)
)
_APPEND = changes.insert()


class Logs:
    """Every method blocks. A cache of recent logs means that a turn reads only what is new."""

    def __init__(self, database: Database) -> None:
        self._database = database
        insert = database.dialect.insert(conversations)
        grown = {
            "length": conversations.c.length + insert.excluded.length,
            "updated": insert.excluded.updated,
        }
        # This locks the conversation's row, which puts the turns of all workers in one order.
        self._claim = insert.on_conflict_do_update(
            index_elements=["owner", "name"], set_=grown
        ).returning(conversations.c.log, conversations.c.length)
        self._cache: OrderedDict[tuple[str, str], Log] = OrderedDict()
        self._cached_size = 0
        self._lock = ProcessLock()

    def read(self, user: str, id: str) -> Log:
        with self._database.reading() as connection:
            return self._keep(user, id, self._read(connection, user, id))

    def _read(self, connection: sa.Connection, user: str, id: str) -> Log:
        log = self._cache.get((user, id), Log())
        rows = connection.execute(
            _READ, {"user": user, "id": id, "known": log.id, "seen": log.length}
        ).all()
        if not rows:
            return Log()
        start = log if rows[0][0] == log.id else Log(rows[0][0])
        return start.extended(decode_change(change) for _, change in rows if change is not None)

    def append(self, user: str, id: str, new: list[Change], seen: str) -> Log:
        """Add changes in one transaction. Returns the log with them, and with all before them.

        `seen` is the id of the log that they follow from, if there was one.
        """
        with self._database.writing(user) as connection:
            log_id, before = self.append_in(connection, user, id, new)
            if seen not in ("", log_id):  # the reply may hold what has been deleted
                raise StoreError("The conversation was deleted during this call.")
            log = self._cache.get((user, id), Log()) if before else Log(log_id)
            if (log.id, log.length) == (log_id, before):
                log = log.extended(change._replace(checkpoint=None) for change in new)
            else:
                log = self._read(connection, user, id)
        return self._keep(user, id, log)

    def append_in(
        self, connection: sa.Connection, user: str, id: str, new: list[Change]
    ) -> tuple[str, int]:
        """Add changes as part of a transaction. Returns the log's id, and its length before."""
        claim = {
            "owner": user,
            "name": id,
            "log": os.urandom(12).hex(),
            "length": len(new),
            "updated": time.time(),
        }
        log_id, length = connection.execute(self._claim, claim).one()
        before = length - len(new)
        rows = [
            {"log": log_id, "position": before + n, "change": encode_change(change)}
            for n, change in enumerate(new, 1)
        ]
        connection.execute(_APPEND, rows)
        return log_id, before

    def id_in(self, connection: sa.Connection, user: str, id: str) -> str | None:
        """The id of a conversation's log, which is new each time that it is created."""
        query = sa.select(conversations.c.log).where(_NAMED)
        log: str | None = connection.scalar(query, {"user": user, "id": id})
        return log

    def _keep(self, user: str, id: str, log: Log) -> Log:
        with self._lock:
            if (old := self._cache.pop((user, id), None)) is not None:
                self._cached_size -= old.size
            if log.id:
                self._cache[user, id] = log
                self._cached_size += log.size
            while self._cached_size > CACHED_CHARS:
                self._cached_size -= self._cache.popitem(last=False)[1].size
        return log

    def transcript(self, user: str, id: str) -> list[Message]:
        """All that was ever added, whatever has since been compacted or reset."""
        with self._database.reading() as connection:
            rows = connection.execute(_READ, {"user": user, "id": id, "known": "", "seen": 0}).all()
        return [
            entry
            for _, row in rows
            if "replaces" not in row
            for entry in decode_change(row).entries
        ]

    def names(self, user: str) -> list[str]:
        query = sa.select(conversations.c.name).where(conversations.c.owner == user)
        with self._database.reading() as connection:
            return list(connection.scalars(query.order_by(conversations.c.updated.desc())))

    def delete(self, user: str, id: str) -> bool:
        with self._database.writing() as connection:
            return self.delete_in(connection, user, id)

    def delete_in(self, connection: sa.Connection, user: str, id: str | None) -> bool:
        """Delete one of a user's conversations or, with None, all."""
        chosen = conversations.c.owner == user
        if id is not None:
            chosen &= conversations.c.name == id
        deleted = conversations.delete().where(chosen)
        gone = connection.execute(
            deleted.returning(conversations.c.name, conversations.c.log)
        ).all()
        for name, log in gone:
            connection.execute(changes.delete().where(changes.c.log == log))
            self._keep(user, name, Log())
        return bool(gone)
