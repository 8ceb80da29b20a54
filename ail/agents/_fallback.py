"""An agent that tries others in turn."""

from dataclasses import replace

from ail._errors import AgentError, ConfigError, UnsupportedFeatureError
from ail._messages import Reply, Request
from ail.agents._chat import ChatAgent, Emit, respond
from ail.agents._wrapping import wrap


class FallbackAgent(ChatAgent):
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
        self._update_features()

    def _update_features(self) -> None:
        first, *others = (agent.features for agent in self._agents)
        self.features = first.intersection(*(features | {"model"} for features in others))

    async def complete(self, request: Request) -> Reply:
        return await self.complete_streaming(request, None)

    async def complete_streaming(self, request: Request, emit: Emit | None) -> Reply:
        began = False

        def pass_on(text: str) -> None:
            nonlocal began
            began = True
            if emit is not None:
                emit(text)

        failures: list[AgentError] = []
        for agent in self._agents:
            try:
                reply = await respond(agent, request, pass_on if emit else None)
            except AgentError as error:
                if began or isinstance(error, UnsupportedFeatureError):
                    raise
                failures.append(error)
                request = replace(request, model="")
            else:
                reply.model = reply.model or request.model or agent.model
                return reply
            finally:
                self._update_features()
        for earlier in failures[:-1]:
            failures[-1].add_note(f"An earlier agent failed too: {earlier}")
        raise failures[-1]

    async def aclose(self) -> None:
        for agent in self._agents:
            await agent.aclose()
