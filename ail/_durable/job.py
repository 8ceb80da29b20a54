"""`ai.map(..., job=...)`: the function runs on every item each time, and its calls are journalled.

So a result is never stale, and nothing needs to guess whether code has changed. Every worker reads
the same items, and whoever takes an item's lease first makes its calls. No process is in charge.
"""

import dataclasses
import itertools
import json
from typing import Any

from ail._blocks.map import Work
from ail._calls.journal import Entry
from ail._concurrency.execution import sleep, wait
from ail._data import codec
from ail._data.errors import ConfigError
from ail._data.names import check_name
from ail._durable.former_jobs import former_name
from ail._durable.item_journal import ItemJournal
from ail._scope import Position, ScopeChange, scope
from ail._store.items import ItemLease, Items
from ail._store.ledger import JobLedger
from ail._store.store import Store
from ail._text.tables import library_of, whole

FIRST_POLL_SECONDS = 0.01
LONGEST_POLL_SECONDS = 0.2
SMALLEST_WINDOW = 256


def _data_of(item: Any) -> Any:
    """What an item is known by. It is never read back, so it need not come back as itself."""
    try:
        return codec.encode(item, zones=False)
    except ConfigError:
        kind = type(item)
        if library_of(kind) in ("pandas", "polars", "numpy"):
            return _data_of(whole(item))
        if isinstance(item, list | tuple):
            return list(map(_data_of, item))
        if isinstance(item, dict):
            return {str(name): _data_of(value) for name, value in dict.items(item)}
        if dataclasses.is_dataclass(kind):
            return _data_of({f.name: getattr(item, f.name) for f in dataclasses.fields(kind)})
        if hasattr(kind, "model_fields"):
            return _data_of(dict(item))
        raise ConfigError(
            f"A job knows an item by its data, and cannot read that of a {kind.__name__}. "
            "Use plain data, rows, dataclasses or pydantic models."
        ) from None


class JobWork(Work):
    def __init__(self, store: Store, job: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        if scope().journal is not None:
            raise ConfigError("Inside a durable run, map is journalled already. Leave out job=.")
        self._job = check_name("job", job)
        self._store = store
        self._user = self.conversation.settings.user
        # All workers share the items within this distance of the first unfinished one.
        self.window = max(SMALLEST_WINDOW, 4 * self.window)
        codec.learn_classes(self.function)

    async def run_all(self) -> None:
        ledger = JobLedger(self._store.database, self._job, self._user, scope().budgets)
        ScopeChange(timetable=ledger, ledger=ledger if ledger.has_caps else None)
        former = former_name(self._job, self.name, self.function, self.start)
        self._items = Items(self._store, codec.fingerprint(self._job, self._user), former)
        try:
            await wait(self._store.clerk.submit(self._items.survey))
            await super().run_all()
        finally:
            self._items.close()

    async def call(self, index: int, item: object) -> Any:
        data = _data_of(item)
        name = self._items.name(codec.fingerprint(json.dumps(data, sort_keys=True)))
        former = self._items.name(codec.fingerprint(data)) if self._items.former_job else ""
        lease = ItemLease(self._items, name, former, self._user)
        try:
            journal = ItemJournal(lease, await self._claim(lease))
            ScopeChange(journal=journal, position=Position(), attempt=None)
            try:
                value = await super().call(index, item)
            except Exception as error:  # not stored: the next pass tries the item again
                journal.fail(error)
                raise
            await wait(journal.finish())
            return value
        finally:
            lease.end()

    async def _claim(self, lease: ItemLease) -> dict[str, Entry]:
        """The item's journal. While another worker has it, its slot goes to the next item."""
        polls = itertools.count(1)
        while (entries := await wait(lease.submit(lease.claim))) is None:
            self.slots.release()
            await sleep(min(FIRST_POLL_SECONDS * next(polls), LONGEST_POLL_SECONDS))
            await self.slots.acquire()
        return entries
