"""Joins a runtime's conversations to the layers above them: its memory and its store."""

import os
import time
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from ail._calls.settings import Settings
from ail._concurrency.execution import blocking, invoke, run_shielded
from ail._conversation.conversation import Conversation, Engine
from ail._data.errors import ConfigError, require
from ail._data.messages import Message
from ail._data.names import check_name
from ail._memory.agents_own import METHODS, AgentsOwnMemory
from ail._memory.search import Embedder, KeptMemory
from ail._memory.storage import MemoryStore, RuntimeMemories
from ail._scope import ScopeChange, scope
from ail.agents._plain import has

if TYPE_CHECKING:
    from ail._store.store import Store


class RuntimeEngine(Engine):
    """`agent` is the user's own object. What needs a store is imported at its first use."""

    def __init__(
        self,
        settings: Settings,
        agent: object,
        store: str | os.PathLike[str] | None,
        embedder: Embedder | None,
    ) -> None:
        super().__init__(settings)
        self._store: Store | None = None
        self._kept = KeptMemory(RuntimeMemories() if store is None else self._open(store), embedder)
        self.memory = AgentsOwnMemory(agent, settings.agent) if has(agent, *METHODS) else self._kept

    def _open(self, store: str | os.PathLike[str]) -> MemoryStore:
        require("store", "sqlalchemy", "numpy")
        from ail._store.memories import StoredMemories
        from ail._store.store import Store

        self._store = Store(store)
        return StoredMemories(self._store)

    @property
    def has_store(self) -> bool:
        return self._store is not None

    def require_store(self) -> "Store":
        self.independent.require_open()
        if self._store is None:
            raise ConfigError('This needs a store. Make the runtime with store="ail.db".')
        return self._store

    def stored_conversation(
        self, settings: Settings, id: str, preface: tuple[Message, ...]
    ) -> Conversation:
        store = self.require_store()
        from ail._store.conversation import StoredConversation

        return StoredConversation(store, self, settings, id, preface)

    def job(self, name: str, *arguments: Any) -> Any:
        store = self.require_store()
        from ail._durable.job import JobWork

        return JobWork(store, name, *arguments)

    def stored_answer(
        self, conversation: Conversation, kind: str, about: dict[str, Any], text: str
    ) -> Awaitable[Any]:
        store = self.require_store()
        from ail._durable.waiting import wait_for_answer

        return wait_for_answer(store, conversation, kind, text, **about)

    async def erase_user(self, user: str) -> None:
        if scope().journal is not None:
            raise ConfigError(
                "erase_user would delete the journal of the durable run or job that calls it, "
                "whose tools would then run again. Call it once that has ended."
            )
        self.acting_for(check_name("user", user))
        await blocking(self._kept.storage.erase, user, owner=self._kept.storage)
        if (cache := self.settings().cache) is not None:
            await blocking(cache.file.erase, user, owner=cache.file)
        if isinstance(self.memory, AgentsOwnMemory):
            await self.memory.erase(user)
        if self.settings().user == user:  # what this block goes on to do is new work
            ScopeChange(began=time.monotonic())

    async def aclose(self) -> None:
        self.closed = True
        await self.independent.settings.agent.aclose()
        if close := getattr(self._kept.embedder, "aclose", None):
            await invoke(close)
        if (cache := self.independent.settings.cache) is not None:
            await run_shielded(cache.file.close)
        if self._store is not None:
            await run_shielded(self._store.close)
