"""What a runtime holds: its agent, its tools and its memory. Scopes live in context variables."""

import threading
from collections.abc import Callable

from ail._conversation import CONTEXTS, Conversation, Settings
from ail._errors import ConfigError
from ail._memory.agents_own import METHODS, AgentsOwnMemory
from ail._memory.kept import Embedder, KeptMemory
from ail._memory.shelf import RuntimeShelf
from ail._people import UI, checked_ui
from ail._tools import Tool, Toolbox
from ail.agents._plain import has
from ail.agents._wrapping import FactoryAgent, wrap


class Engine:
    def __init__(
        self,
        agent: object,
        agent_factory: Callable[[], object] | None,
        ui: UI | None,
        embedder: Embedder | None,
    ) -> None:
        if agent is not None and agent_factory is not None:
            raise ConfigError("Give a runtime either agent= or agent_factory=, not both.")
        self.agent = wrap(agent) if agent_factory is None else FactoryAgent(agent_factory)
        self.memory: KeptMemory | AgentsOwnMemory = (
            AgentsOwnMemory(agent, self.agent)
            if has(agent, *METHODS)
            else KeptMemory(RuntimeShelf(), embedder)
        )
        self.tools = Toolbox()
        ui = ui or self.agent._default_ui
        self.independent = Conversation(self, Settings(ui=checked_ui(ui)), records=False)
        self._agents_own = Conversation(self, Settings(system="", ui=ui))
        self.has_served_a_user = False
        self.closed = False
        self._registering = threading.Lock()

    def current(self) -> Conversation:
        """The conversation that a bare call joins."""
        return CONTEXTS.get().get(self, self.independent)

    def agent_conversation(self) -> Conversation:
        if self.current().settings.user is not None:
            raise ConfigError(
                "ai.agent has one history for everyone. For a user, use their context."
            )
        return self._agents_own

    def register(self, tool: Tool) -> None:
        with self._registering:
            self.tools = self.tools.with_tool(tool)

    def admit(self, user: str, current_user: str | None) -> None:
        """Check that a context for `user` can be kept apart from everyone else's."""
        if current_user not in (None, user):
            raise ConfigError("A nested context cannot change `user`. Open it outside this one.")
        if not self.agent._isolates:
            raise ConfigError(
                f"{self.agent.model} has only `send`, so it may keep a history that would pass from "
                "one user to the next. If it keeps none, give it `stateless = True`. Otherwise give "
                "it `reset`, or use Runtime(agent_factory=...)."
            )
        self.has_served_a_user = True

    async def aclose(self) -> None:
        self.closed = True
        await self.agent.aclose()
