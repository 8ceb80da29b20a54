"""A conversation whose final changes go to a store, where other workers add to it too."""

from ail._calls.settings import Settings
from ail._concurrency.execution import blocking, irrevocable, revocable
from ail._conversation.attempt import current_attempt
from ail._conversation.conversation import Conversation, Engine
from ail._conversation.erasure import began, under_way
from ail._data.errors import ConfigError
from ail._data.messages import Message
from ail._data.transcript import EVERYTHING, Change, State
from ail._store.logs import Log
from ail._store.store import Store


class StoredConversation(Conversation):
    """`preface` is the history of the enclosing context, which the model sees but is not stored."""

    def __init__(
        self,
        store: Store,
        engine: Engine,
        settings: Settings,
        id: str,
        preface: tuple[Message, ...],
    ) -> None:
        super().__init__(engine, settings)
        self._database, self._logs = store.database, store.logs
        self._name = (settings.user or "", id)
        self.id = id
        self.preface = self._given_preface = preface
        self._log: Log | None = None
        # Opened again within one attempt, it goes on from the turns that are not stored yet.
        self._keeper = self
        attempt = current_attempt()
        while attempt is not None:
            for other in attempt.changes:
                if isinstance(other, StoredConversation) and (other._logs, other._name) == (
                    self._logs,
                    self._name,
                ):
                    self._keeper = other
            attempt = attempt.outer

    @property
    def history(self) -> tuple[Message, ...]:
        if self._log is None:
            raise ConfigError(
                "This stored conversation is read at its first call. To read it before, use "
                "`await ai.conversations.read(id)`."
            )
        return self.preface + self.state.entries

    @property
    def is_loaded(self) -> bool:
        return self._log is not None

    @property
    def log_id(self) -> str:
        return self._log.id if self._log else ""

    async def refresh(self) -> None:
        attempt = current_attempt()
        if attempt is not None and not attempt.can_wait:
            raise ConfigError(
                "A stored conversation is saved as its `retry` block ends, which must be awaited. "
                "Write `async with attempt:` or `async with ai.retry():`."
            )
        log = await blocking(self._logs.read, *self._name, owner=self._database)
        self._keeper._adopt(log, [])
        self._log, self.state = self._keeper._log, self._keeper.state

    async def commit(self, change: Change) -> None:
        attempt = current_attempt()
        # Refreshing it is what refuses an attempt that could not wait for the store.
        if self._log is None or (attempt and not attempt.can_wait) or change.replaces == EVERYTHING:
            await self.refresh()
        preface, change = self.preface, change._replace(began=min(change.began, began()))
        if change.replaces == EVERYTHING:  # a snapshot has the preface too, which is not stored
            given = self._given_preface
            preface = given if change.entries[: len(given)] == given else ()
            change = change._replace(entries=change.entries[len(preface) :])
        await Conversation.commit(self._keeper, change)
        self.state, self.preface = self._keeper.state, preface

    async def settle(self, changes: list[Change]) -> None:
        def store(seen: str) -> None:
            self._adopt(self._logs.append(*self._name, changes, seen), changes)

        try:
            with under_way(min(change.began for change in changes)):
                if any(change.has_effects for change in changes):
                    await irrevocable(store, self.log_id)
                else:
                    await revocable(store, self.log_id, owner=self._database)
        finally:
            self.discard(changes)

    def _adopt(self, log: Log, own: list[Change]) -> None:
        with self._lock:
            if self._log is None or log.id != self._log.id or log.length > self._log.length:
                self._log = log
            entries = self._log.state.entries
            checkpoints = [self._settled.checkpoint, *(change.checkpoint for change in own)]
            fitting = [each for each in checkpoints if each and each.fits(self.preface + entries)]
            self._settled = State(entries, fitting[-1] if fitting else None)
            self._rebuild(without=own)
