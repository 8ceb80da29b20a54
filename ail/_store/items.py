"""Where a job's items have their journals. One is named by its item, never by its position."""

import sqlite3
import threading
from functools import partial
from typing import Any

import sqlalchemy as sa

from ail._concurrency.future import Future
from ail._store.leases import Lease, read_steps
from ail._store.schema import holders, questions, steps
from ail._store.store import Store

_ELSEWHERE = (
    sa.select(steps.c.journal, steps.c.entry)
    .where(steps.c.key == sa.bindparam("wanted"), steps.c.journal > sa.bindparam("after"))
    .order_by(steps.c.journal)
    .limit(1)
)


class Items:
    """One pass over a job's items. What it must remember of them is on disk, not in memory."""

    def __init__(self, store: Store, job: str, former_job: str | None) -> None:
        self.store, self.job, self.former_job = store, job, former_job
        self.has_earlier_passes = False
        self._lock = threading.Lock()
        self._notes: Any = sqlite3.connect("", check_same_thread=False)
        self._notes.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE notes (key PRIMARY KEY, value) WITHOUT ROWID"
        )

    def survey(self, connection: sa.Connection) -> None:
        def has_steps(job: str | None) -> bool:
            first = sa.select(sa.func.min(steps.c.journal)).where(steps.c.journal > job)
            return job is not None and (connection.scalar(first) or "").startswith(job)

        self.has_earlier_passes = has_steps(self.job)
        self.former_job = (
            self.former_job if self.former_job and has_steps(self.former_job) else None
        )

    def name(self, item: str) -> str:
        """The name of the next item with this fingerprint. Equal items are numbered."""
        count = self._get(item, 0) + 1
        self._set(item, count)
        return f"{item}-{count}"

    def unclaimed_reply(self, connection: sa.Connection, key: str) -> dict[str, Any] | None:
        """The reply to this request of an item that is gone, or has changed. Each is given once."""
        while row := connection.execute(
            _ELSEWHERE, {"wanted": key, "after": self._get(key, "")}
        ).first():
            self._set(key, row.journal)
            _, item, number = row.journal.split("-")
            if "value" in row.entry and self._get(item, 0) < int(number):
                return dict(row.entry)
        return None

    def _get(self, key: str, default: Any) -> Any:
        with self._lock:
            query = "SELECT value FROM notes WHERE key = ?"
            row = self._notes and self._notes.execute(query, [key]).fetchone()
        return row[0] if row else default

    def _set(self, key: str, value: object) -> None:
        with self._lock:
            if self._notes:
                self._notes.execute("REPLACE INTO notes VALUES (?, ?)", [key, value])

    def close(self) -> None:
        with self._lock:
            self._notes.close()
            self._notes = None


class ItemLease(Lease):
    def __init__(self, items: Items, name: str, former: str, user: str | None) -> None:
        super().__init__(items.store, user)
        self._items, self._name, self._former = items, name, former
        self.job, self.has_earlier_passes = items.job, items.has_earlier_passes

    def claim(self, connection: sa.Connection) -> dict[str, Any] | None:
        """The item's entries, or None if another worker has it."""
        if not self.take(f"{self.job}-{self._name}"):
            return None
        entries = read_steps(connection, self.id) if self._items.former_job else None
        if entries == {}:
            former = f"{self._items.former_job}-{self._former}"
            for column in (steps.c.journal, holders.c.workflows, questions.c.run):
                moved = column.table.update().where(column == former).values({column: self.id})
                connection.execute(moved)
        return entries or read_steps(connection, self.id)

    def adopt(self, key: str, entry: dict[str, Any]) -> Future[dict[str, Any] | None]:
        """Complete `entry` with a reply that another item was given, and store it."""
        return self.submit(partial(self._adopt, key, entry))

    def _adopt(
        self, key: str, entry: dict[str, Any], connection: sa.Connection
    ) -> dict[str, Any] | None:
        if (found := self._items.unclaimed_reply(connection, key)) is None:
            return None
        self._write(connection, {key: found | entry})
        return found | entry
