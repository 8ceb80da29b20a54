"""The journal of a job's item. Its code may have changed, so a step is found by its content."""

import json
from collections.abc import Callable
from typing import Any

from ail._calls.call import known_as
from ail._calls.journal import (
    FORMER_RUN,
    GRANTED,
    LAST_FAILURE,
    Entry,
    Journal,
    Step,
    is_outcome_of_effect,
)
from ail._concurrency.execution import wait
from ail._concurrency.future import Future
from ail._data import codec
from ail._data.patterns import regex
from ail._scope import scope
from ail._store.items import ItemLease
from ail._store.questions import withdraw
from ail._text.prompts import jsonable, without_iterators

_ADDRESS = regex(r" at 0x[0-9a-fA-F]+>")


class ItemJournal(Journal):
    lease: ItemLease
    knows_requests = True
    can_pause = False

    def __init__(self, lease: ItemLease, entries: dict[str, Entry]) -> None:
        super().__init__(lease, entries)
        # An item that read what it then changed must read the same again, to make the same calls.
        self._reads_afresh = not any(
            entry.get("call", [])[:2] in (["memory", "save"], ["memory", "delete"])
            for entry in entries.values()
        )

    def features_then(self, agent: Callable[[], object]) -> frozenset[str] | None:
        position = scope().position
        known = self._features.get((position.path if position else (), codec.fingerprint(agent())))
        return super().features_then(agent) if known is None else known

    def _identify(self, step: Step) -> None:
        call = step.call
        if step.is_model:
            content = known_as(call, step.content)
            step.entry["agent"] = content[1]
        else:
            files: list[Any] = []
            given = jsonable(without_iterators(call.particulars() or call.inputs), files)
            given = [given, codec.fingerprint(codec.encode(files))] if files else given
            content = [call.kind, call.name, _ADDRESS.sub(">", json.dumps(given, sort_keys=True))]
        outer = step.outer.key if step.outer else ""
        step.key = self._numbered(codec.fingerprint(self.lease.job, call.user, outer, content))
        former = self._entries.get(FORMER_RUN)
        parts = (former["run"], step.path) if former else (self.lease.id, step.key)
        step.idempotency_key = codec.fingerprint(*parts)

    def _is_stale(self, step: Step, earlier: Entry) -> bool:
        if step.call.is_skill:  # its own steps are journalled, but those of format 1 are gone
            return "order" not in earlier
        is_read = step.call.kind == "memory" and not step.is_effect and self._reads_afresh
        return is_read or step.call.kind == "classifier"

    def _spare_for(self, step: Step) -> Entry | None:
        """An entry of format 1. It is filed anew, so that only this very call finds it again."""
        if (key := self._spare_key(step)) is None:
            return None
        entry = self._entries[step.key] = self._entries.pop(key) | step.entry
        self.lease.write({key: None, step.key: entry})
        return entry

    async def _look_elsewhere(self, step: Step) -> None:
        if self.lease.has_earlier_passes and not self.doubts_replies:
            if (entry := await wait(self.lease.adopt(step.key, step.entry))) is not None:
                step.entry = self._entries[step.key] = entry

    def _after_forgetting(self, met: list[Step], failed: list[Step]) -> dict[str, Entry | None]:
        return {}

    def finish(self) -> Future[None]:
        """Store what is left to store of an item that has ended well."""
        changes = self._failures_to_store(is_outcome_of_effect)
        changes |= {key: None for key in (FORMER_RUN, LAST_FAILURE) if key in self._entries}
        if self.has_asked:
            self.lease.submit(lambda connection: withdraw(connection, self.lease.id))
        return self.lease.write(changes) if changes else GRANTED
