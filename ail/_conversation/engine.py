"""What a runtime holds: its agent, tools, memory and store. Scopes live in context variables."""

import os
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ail._calls.journal import JOURNAL
from ail._calls.rate import RateLimiter
from ail._concurrency.after_fork import ProcessLock
from ail._concurrency.execution import blocking, invoke, run_shielded
from ail._conversation.conversation import CONTEXTS, Conversation, Settings, require_known_user
from ail._conversation.erasure import BEGAN
from ail._conversation.people import UI, checked_ui
from ail._data.errors import ConfigError, require
from ail._data.names import check_name
from ail._memory.agents_own import METHODS, AgentsOwnMemory
from ail._memory.search import Embedder, KeptMemory
from ail._memory.storage import MemoryStore, RuntimeMemories
from ail._tools.tools import Tool, Toolbox
from ail.agents._plain import has
from ail.agents._wrapping import FactoryAgent, wrap

if TYPE_CHECKING:
    from ail._store.store import Store


class Engine:
    def __init__(
        self,
        agent: object,
        agent_factory: Callable[[], object] | None,
        ui: UI | None,
        store: str | os.PathLike[str] | None,
        embedder: Embedder | None,
        rate: str | Sequence[str] | None,
    ) -> None:
        if agent is not None and agent_factory is not None:
            raise ConfigError("Give a runtime either agent= or agent_factory=, not both.")
        self.agent = wrap(agent) if agent_factory is None else FactoryAgent(agent_factory)
        self.limiter = None if rate is None else RateLimiter(rate)
        self.durable_skills: dict[str, Callable[..., Any]] = {}
        self._store: Store | None = None
        self._kept = KeptMemory(RuntimeMemories() if store is None else self._open(store), embedder)
        self.memory = AgentsOwnMemory(agent, self.agent) if has(agent, *METHODS) else self._kept
        self.tools = Toolbox()
        ui = checked_ui(ui or self.agent._default_ui)
        self.independent = Conversation(self, Settings(ui=ui), records=False)
        self._agents_own = Conversation(self, Settings(system="", ui=ui))
        self.has_served_a_user = False
        self.closed = False
        self._registering = ProcessLock()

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

    def current(self) -> Conversation:
        """The conversation that a bare call joins."""
        return CONTEXTS.get().get(self, self.independent)

    def user(self) -> str | None:
        return self.current().settings.user

    def agent_conversation(self) -> Conversation:
        if self.current().settings.user is not None:
            raise ConfigError("ai.agent has one history for everyone. Use the user's context.")
        return self._agents_own

    def register(self, tool: Tool) -> None:
        with self._registering:
            self.tools = self.tools.with_tool(tool)

    def acting_for(self, user: str | None) -> str | None:
        """The user that a call concerns: the one named, who must be the context's if it has one."""
        current = self.current().settings.user
        if user is None:
            require_known_user(self.current().settings, "what is stored for no user")
        if user is not None and current not in (None, check_name("user", user)):
            raise ConfigError("Code in a user's context cannot change `user`. Do this outside it.")
        if user is not None and current is None and (journal := JOURNAL.get()):
            journal.lease.note_user(user)
        return user or current

    def admit(self, user: str) -> None:
        """Check that a context for `user` can be kept apart from everyone else's."""
        self.acting_for(user)
        if not self.agent._isolates:
            raise ConfigError(
                f"{self.agent.model} has only `send`, so it may keep a history that would pass "
                "from one user to the next. If it keeps none, give it `stateless = True`. "
                "Otherwise give it `reset`, or use Runtime(agent_factory=...)."
            )
        self.has_served_a_user = True

    async def erase_user(self, user: str) -> None:
        self.acting_for(check_name("user", user))
        await blocking(self._kept.storage.erase, user, owner=self._kept.storage)
        if isinstance(self.memory, AgentsOwnMemory):
            await self.memory.erase(user)
        if self.user() == user:  # what this block goes on to do is new work
            BEGAN.set(time.monotonic())

    async def aclose(self) -> None:
        self.closed = True
        await self.agent.aclose()
        if close := getattr(self._kept.embedder, "aclose", None):
            await invoke(close)
        if self._store is not None:
            await run_shielded(self._store.close)
