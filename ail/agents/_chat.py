"""The chat protocol: the one interface through which the SDK talks to any model."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal, TypeVar

from ail._errors import AgentError, AIError, ConfigError, ScriptError
from ail._execution import invoke
from ail._messages import Reply, Request
from ail._secrets import redact

T = TypeVar("T")
Feature = Literal["model", "schema", "tools", "logprobs", "scoring", "attachments", "usage"]
Emit = Callable[[str], None]


class ChatAgent:
    """A stateless model with real roles. Subclass it and write `complete`, blocking or async.

    `features` says which parts of a request it honours:

    - `model`: it can switch to `request.model`.
    - `schema`: it constrains its reply to `request.schema`.
    - `tools`: it offers `request.tools` natively.
    - `logprobs`: it reports how likely each of `request.choices` is to start the reply.
    - `scoring`: it scores whole choices after `request.prefill`, at no charge for a call.
    - `attachments`: it sees images and PDFs.
    - `usage`: it counts tokens.
    """

    features: frozenset[Feature] = frozenset()
    model = ""
    provider = "custom"

    # True where `complete` waits only through ail._execution, and so needs no event loop.
    _drivable = False
    # False where the agent may hide a history that the SDK cannot clear.
    _isolates = True
    # Replaces the terminal, so that a test with a scripted agent never waits for a keyboard.
    _default_ui: Any = None

    def __init_subclass__(cls) -> None:
        overrides = {"complete", "complete_streaming"} & vars(cls).keys()
        if overrides and "_drivable" not in vars(cls):
            cls._drivable = False

    def complete(self, request: Request) -> Reply | Awaitable[Reply]:
        """Answer one request. It may be called concurrently."""
        raise ConfigError(f"{type(self).__name__} must define complete(request).")

    def complete_streaming(self, request: Request, emit: Emit) -> Reply | Awaitable[Reply]:
        """Like `complete`, also passing the text to `emit` as it arrives."""
        return self.complete(request)

    async def aclose(self) -> None:
        """Release connections. The agent opens new ones if it is used again."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"


async def respond(agent: ChatAgent, request: Request, emit: Emit | None = None) -> Reply:
    """Get a reply from an agent. Whatever goes wrong in it is raised as an `AIError`."""
    method: Callable[..., Any] = agent.complete
    args: tuple[object, ...] = (request,)
    if emit and type(agent).complete_streaming is not ChatAgent.complete_streaming:
        method, args = agent.complete_streaming, (request, emit)
    reply = await guarded(method(*args) if agent._drivable else invoke(method, *args, owner=agent))
    if not isinstance(reply, Reply):
        raise AgentError(f"complete() must return a Reply, not {type(reply).__name__}.")
    return reply


async def guarded(work: Awaitable[T]) -> T:
    """Await an agent's work, turning its own exceptions into `AgentError`."""
    try:
        return await work
    except (AIError, ScriptError):
        raise
    except Exception as error:
        message = redact(f"The agent raised {type(error).__name__}: {error}")
        status = getattr(error, "status_code", None)  # as the providers' own clients name it
        raise AgentError(message, status if type(status) is int else None) from error
