"""Decides how a user's agent can safely be used."""

from collections.abc import Callable

from ail._concurrency.after_fork import in_child
from ail._concurrency.execution import blocking, is_async
from ail._data.errors import ConfigError
from ail._data.messages import Reply, Request
from ail.agents._base import ChatAgent, Emit, Feature, StreamingAgent, respond
from ail.agents._plain import PlainAgent, has
from ail.agents._reuse import HandedOut
from ail.agents._stateful import LockedAgent, SnapshotAgent


def wrap(agent: object) -> ChatAgent:
    """The chat protocol over any agent. The agent itself is not modified."""
    if isinstance(agent, ChatAgent):
        return agent
    _require_send(agent)
    if getattr(agent, "stateless", False) is True:
        return PlainAgent(agent)
    if has(agent, "save", "restore"):
        return SnapshotAgent(agent)
    if has(agent, "reset"):
        return LockedAgent(agent)
    return _UnvouchedAgent(agent)


def _require_send(agent: object) -> None:
    if isinstance(agent, type):
        raise ConfigError(f"Pass an agent, not its class: agent={agent.__name__}().")
    if not has(agent, "send"):
        raise ConfigError(
            f"An agent needs a method send(message) -> str, and {type(agent).__name__} has none. "
            "For a function, use ail.agents.FunctionAgent(function); for a model's name, "
            "ail.agents.OpenAIAgent(name)."
        )


class _UnvouchedAgent(PlainAgent):
    """Has only `send`, and has not said that it is stateless."""

    _isolates = False


class FactoryAgent(StreamingAgent):
    """Makes a fresh agent for each call."""

    _drivable = True

    def __init__(self, factory: Callable[[], object]) -> None:
        if not callable(factory) or is_async(factory):
            raise ConfigError(
                "agent_factory must be a plain function or class that makes an agent."
            )
        self._factory = factory
        self._handed_out = HandedOut()
        self._serves_users = False
        first = self._make()  # shows at once what the agents can do; it serves the first call
        self._unused = [first]
        in_child(self, lambda factory: factory._unused.clear())
        self.features, self.model, self.provider = first.features, first.model, first.provider
        self._generation, self._first = first._generation, first
        self._made = (
            [first._identity(), makeup] if (makeup := first._makeup()) is not None else None
        )

    def _makeup(self) -> object:
        return self._made

    def _expected_of(self, model: str) -> frozenset[Feature]:
        return self._first._features_for(model)

    def _make(self) -> ChatAgent:
        agent = self._factory()
        if not isinstance(agent, ChatAgent):
            _require_send(agent)
        reused = self._handed_out.again(agent)
        if reused and (self._serves_users or reused[0] is agent):
            name = getattr(reused[0], "__name__", type(reused[0]).__name__)
            raise ConfigError(
                f"agent_factory handed out the same object twice ({name}), so its history could "
                "pass from one user to the next. Make a new one each time or, if it keeps no "
                "history, give it or its wrapper `stateless = True`."
            )
        return agent if isinstance(agent, ChatAgent) else _FreshAgent(agent)

    async def complete_streaming(self, request: Request, emit: Emit | None) -> Reply:
        self._serves_users = self._serves_users or request.has_user
        try:
            agent = self._unused.pop()
        except IndexError:
            agent = await blocking(self._make, owner=self)
        try:
            return await respond(agent, request, emit)
        finally:
            self._learn(request.model, agent._features_for(request.model))
            if agent._drivable:  # a built-in one, whose connections nothing else will close
                await agent.aclose()


class _FreshAgent(PlainAgent):
    async def answer(self, request: Request, emit: Emit | None) -> Reply:
        return await self.replay(request.system, request.history, request, emit)
