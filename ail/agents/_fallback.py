"""An agent that tries others in turn."""

from dataclasses import replace

from ail._data.errors import AgentError, ConfigError, UnsupportedFeatureError
from ail._data.messages import Reply, Request
from ail._scope import ScopeChange, scope
from ail.agents._base import ChatAgent, Emit, Feature, StreamingAgent, respond
from ail.agents._endings import ProviderError
from ail.agents._wrapping import wrap

_HINDRANCES: frozenset[Feature] = frozenset({"thinking", "no_text"})


class FallbackAgent(StreamingAgent):
    """Uses the first of `agents` that does not raise `AgentError`. They may be of any kind.

    Requests use only what all of them support. `context(model=...)` applies to the first, and a
    stream that has begun is never continued by another.
    """

    _drivable = True

    def __init__(self, *agents: object) -> None:
        if len(agents) < 2:
            raise ConfigError("FallbackAgent needs at least two agents.")
        self._agents = [wrap(agent) for agent in agents]
        self.model, self.provider = self._agents[0].model, self._agents[0].provider
        self._isolates = all(agent._isolates for agent in self._agents)
        self.features = self._features_for("")
        if "no_text" in self.features and "decisions" not in self.features:
            raise ConfigError(
                "One of these models only decides and another only writes, so no request suits "
                "both. Give each its own work with ai.context(agent=...)."
            )

    def _features_for(self, model: str) -> frozenset[Feature]:
        first = self._agents[0]._features_for(model)
        others = [agent._features_for("") | {"model"} for agent in self._agents[1:]]
        return first.intersection(*others) | _HINDRANCES.intersection(first.union(*others))

    def _identity(self) -> list[object]:
        return self._agents[0]._identity()

    def _makeup(self) -> object:
        parts = [(agent._makeup(), agent._identity()) for agent in self._agents]
        return None if any(makeup is None for makeup, _ in parts) else parts

    async def complete_streaming(self, request: Request, emit: Emit | None) -> Reply:
        began = False

        def pass_on(text: str) -> None:
            nonlocal began
            began = True
            if emit is not None:
                emit(text)

        failures: list[AgentError] = []
        # Each agent, and whether another would follow it. One that has a standby waits out no 429.
        line = [(agent, agent is not self._agents[-1]) for agent in self._agents]
        throttled: list[tuple[ChatAgent, bool]] = []
        for agent, has_standby in line:
            asked = request if agent is self._agents[0] else replace(request, model="")
            change = ScopeChange(has_standby=has_standby or scope().has_standby)
            try:
                reply = await respond(agent, asked, pass_on if emit else None)
            except AgentError as error:
                if began or isinstance(error, UnsupportedFeatureError):
                    raise
                failures.append(error)
                if error.status == 429 and has_standby and isinstance(error, ProviderError):
                    throttled += [(agent, False)] if error.retryable else []
                elif error.status != 429 and len(failures) == len(self._agents):
                    line += throttled[:1]  # the standbys are down, so it is worth the wait
            else:
                reply.model = reply.model or asked.model or agent.model
                return reply
            finally:
                change.undo()
                self.features = self._features_for("")
        for earlier in failures[:-1]:
            failures[-1].add_note(f"An earlier agent failed too: {earlier}")
        raise failures[-1]

    async def aclose(self) -> None:
        for agent in self._agents:
            await agent.aclose()
