"""The right to carry one journal on, and the writing of its steps."""

import threading
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

import sqlalchemy as sa

from ail._concurrency.future import Future
from ail._conversation.erasure import began
from ail._data.errors import StoreError
from ail._store.clerk import Work
from ail._store.dialects import Dialect
from ail._store.schema import holders, steps
from ail._store.store import Store

T = TypeVar("T")
Entries = Mapping[str, dict[str, Any] | None]

_READ = sa.select(steps.c.key, steps.c.entry).where(steps.c.journal == sa.bindparam("id"))
_DELETE = steps.delete().where(
    steps.c.journal == sa.bindparam("id"), steps.c.key == sa.bindparam("gone")
)


@cache
def _upsert(dialect: Dialect) -> Any:
    insert = dialect.insert(steps)
    return insert.on_conflict_do_update(
        index_elements=["journal", "key"], set_={"entry": insert.excluded.entry}
    )


def read_steps(connection: sa.Connection, journal: str) -> dict[str, Any]:
    return {row.key: row.entry for row in connection.execute(_READ, {"id": journal})}


class Lease:
    """It lasts until `end`, and beyond that while a tool is running or a step is not stored.

    Methods that take a connection, and `take`, are for work that was given to `submit`.
    """

    def __init__(self, store: Store, user: str | None) -> None:
        self.id = ""
        self.has_ended = False
        self._store = store
        self._owner = user or ""
        self._began = began()
        self._others: frozenset[str] = frozenset()
        self._token: object | None = None
        self._holds = 1
        self._counting = threading.Lock()

    def take(self, id: str) -> bool:
        """False if someone else has this journal."""
        if self._token is None and (token := self._store.locks.acquire(id)) is not None:
            self.id, self._token = id, token
        return self._token is not None

    def note_user(self, user: str) -> None:
        """Have the journal erased with this user too, since it will hold their data."""
        with self._counting:
            self._others |= {user}

    def hold(self) -> None:
        with self._counting:
            self._holds += 1

    def drop(self) -> None:
        with self._counting:
            self._holds -= 1
            if not self._holds:
                self._store.clerk.soon(self._release)

    def end(self) -> None:
        if not self.has_ended:
            self.has_ended = True
            if self._token is not None:
                self._store.leaving.add(self.id)
            self.drop()

    def _release(self) -> None:
        token, self._token = self._token, None
        if token is not None:
            self._store.leaving.discard(self.id)
            self._store.locks.release(self.id, token)

    def submit(self, work: Work[T], is_owed: bool = False, delay: float = 0.0) -> Future[T]:
        """Have the clerk do `work`, unless a user whom the journal concerns has been erased."""

        def unless_erased(connection: sa.Connection) -> T:
            database, others = self._store.database, self._others
            database.refuse_erased(connection, filter(None, (self._owner, *others)), self._began)
            for user in others:
                row = database.dialect.insert(holders).values(owner=user, workflows=self.id)
                connection.execute(row.on_conflict_do_nothing())
            return work(connection)

        self.hold()
        return self._store.clerk.submit(unless_erased, self.drop, is_owed, delay)

    def require_wanted(self, connection: sa.Connection) -> None:
        """Raise an `AIError` if the work has been given up, or finished by someone else."""

    def write(self, entries: Entries) -> Future[None]:
        """Store entries by their keys. None deletes one."""
        return self.submit(lambda connection: self._write(connection, entries), is_owed=True)

    def permit(self, entries: Entries) -> Future[None]:
        """Store entries, and fail unless an effect may start now."""
        return self.submit(lambda connection: self._permit(connection, entries))

    def _permit(self, connection: sa.Connection, entries: Entries) -> None:
        if not self._store.locks.is_held(self._token):
            raise StoreError(
                "The connection to the store was lost, so another worker may have this work now. "
                "Make the same call again."
            )
        self._write(connection, entries)

    def _write(self, connection: sa.Connection, entries: Entries) -> None:
        self.require_wanted(connection)
        for key, entry in entries.items():
            if entry is None:
                connection.execute(_DELETE, {"id": self.id, "gone": key})
            else:
                row = {"journal": self.id, "key": key, "owner": self._owner, "entry": entry}
                connection.execute(_upsert(self._store.database.dialect), row)
