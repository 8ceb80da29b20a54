"""What a runtime holds: its agent, tools, memory and store. Scopes live in context variables."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ail._conversation import CONTEXTS, Conversation, Settings
from ail._durable.journal import JOURNAL
from ail._errors import ConfigError, require
from ail._execution import invoke, to_completion
from ail._memory.agents_own import METHODS, AgentsOwnMemory
from ail._memory.kept import Embedder, KeptMemory
from ail._memory.shelf import RuntimeShelf, Shelf
from ail._metering.pace import Pace
from ail._names import check_name
from ail._people import UI, checked_ui
from ail._tools import Tool, Toolbox
from ail.agents._plain import has
from ail.agents._wrapping import FactoryAgent, wrap

if TYPE_CHECKING:
    from ail._store.database import Database
    from ail._store.logs import Logs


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
        self.pace = None if rate is None else Pace(rate)
        self.durable_skills: dict[str, Callable[..., Any]] = {}
        self._store: tuple[Database, Logs] | None = None
        self._kept = KeptMemory(RuntimeShelf() if store is None else self._open(store), embedder)
        self.memory = AgentsOwnMemory(agent, self.agent) if has(agent, *METHODS) else self._kept
        self.tools = Toolbox()
        ui = checked_ui(ui or self.agent._default_ui)
        self.independent = Conversation(self, Settings(ui=ui), records=False)
        self._agents_own = Conversation(self, Settings(system="", ui=ui))
        self.has_served_a_user = False
        self.closed = False
        self._registering = threading.Lock()

    def _open(self, store: str | os.PathLike[str]) -> Shelf:
        require("store", "sqlalchemy", "numpy")
        from ail._store.database import Database
        from ail._store.logs import Logs
        from ail._store.shelf import StoredShelf

        database = Database(store)
        self._store = database, Logs(database)
        return StoredShelf(database)

    @property
    def has_store(self) -> bool:
        return self._store is not None

    def require_store(self) -> tuple["Database", "Logs"]:
        self.independent.require_open()
        if self._store is None:
            raise ConfigError('This needs a store. Make the runtime with store="ail.db".')
        return self._store

    def current(self) -> Conversation:
        """The conversation that a bare call joins."""
        return CONTEXTS.get().get(self, self.independent)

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
        if user is not None and current not in (None, check_name("user", user)):
            raise ConfigError("Code in a user's context cannot change `user`. Do this outside it.")
        if user is not None and current is None and (journal := JOURNAL.get()):
            journal.note_user(user)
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

        def erase() -> None:
            self._kept.shelf.erase(user)
            if self._store is not None:
                from ail._store.erasure import erase_runs

                self._store[1].delete(user, None)
                erase_runs(self._store[0], user)

        await to_completion(erase, owner=self._kept.shelf)
        if isinstance(self.memory, AgentsOwnMemory):
            await self.memory.erase(user)

    async def aclose(self) -> None:
        self.closed = True
        await self.agent.aclose()
        if close := getattr(self._kept.embedder, "aclose", None):
            await invoke(close)
        if self._store is not None:
            await to_completion(self._store[0].close)
            if backend := sys.modules.get("ail._durable.backend"):
                await to_completion(backend.Backend.close_if_idle, self._store[0].url)
