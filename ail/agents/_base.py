"""The chat protocol: the one interface through which the SDK talks to any model."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, TypeVar

from ail._concurrency.execution import invoke
from ail._data.errors import AgentError, AIError, ConfigError, ContextOverflowError, ScriptError
from ail._data.messages import Generation, Reply, Request
from ail._data.patterns import regex
from ail._data.secrets import redact
from ail.agents._endings import finish_of
from ail.agents._makeup import makeup_of

T = TypeVar("T")
Feature = Literal[
    "model",
    "schema",
    "tools",
    "logprobs",
    "scoring",
    "decisions",
    "no_text",
    "thinking",
    "attachments",
    "usage",
    "temperature",
    "max_tokens",
    "effort",
]
Emit = Callable[[str], None]
OPTIONS: frozenset[Feature] = frozenset({"temperature", "max_tokens", "effort"})
_NO_OPTIONS = Generation()

# How servers name each option when they refuse it. An overflow may name the limit too.
_NAMED = {
    "temperature": regex("(?i)temperature"),
    "max_tokens": regex(r"(?is)^(?!.*context).*max_?(?:completion_|output_?|new_)?tokens"),
    "effort": regex(
        r"(?i)effort|reasoning (?:value|is mandatory)|(?:enable_|support )thinking"
        r"|thinking[._ ]?(?:level|budget|type)"
    ),
}


class ChatAgent:
    """A stateless model with real roles. Subclass it and write `complete`, blocking or async.

    `features` says which parts of a request it honours:

    - `model`: it can switch to `request.model`.
    - `schema`: it constrains its reply to `request.schema`.
    - `tools`: it offers `request.tools` natively.
    - `logprobs`: it reports how likely each of `request.choices` is to start the reply.
    - `scoring`: it scores whole choices after `request.prefill`, at no charge for a call. With
      `request.max_tokens` at 1, it scores only the first token of each.
    - `decisions`: it answers `request.questions`, or raises UnsupportedFeatureError to be asked in
      words. With `no_text`, that is all that it can do.
    - `thinking`: it reasons unless `effort` is "none", and until then `logprobs` is not used.
    - `attachments`: it sees images and PDFs.
    - `usage`: it counts tokens.
    - `temperature`, `max_tokens`, `effort`: it follows that option of `request.generation`.
    """

    features: frozenset[Feature] = frozenset()
    model = ""
    provider = "custom"

    # The options that it was made with.
    _generation = Generation()
    # True where `complete` waits only through `execution`, and so needs no event loop.
    _drivable = False
    # False where the agent may hide a history that the SDK cannot clear.
    _isolates = True
    # Replaces the terminal, so that a test with a scripted agent never waits for a keyboard.
    _default_ui: Any = None
    # What it has learnt of models other than its own, and what it takes an untried one to have.
    _by_model: Mapping[str, frozenset[Feature]] = {}
    _declared: frozenset[Feature] | None = None

    def __init_subclass__(cls) -> None:
        vouched_at = _depth(cls, "_drivable")
        if min(_depth(cls, "complete"), _depth(cls, "complete_streaming")) < vouched_at:
            cls._drivable = False

    def _features_for(self, model: str) -> frozenset[Feature]:
        if not model or model == self.model:
            return self.features
        return self._by_model[model] if model in self._by_model else self._expected_of(model)

    def _expected_of(self, model: str) -> frozenset[Feature]:
        """What it takes another model to have until that has been tried."""
        return self.features if self._declared is None else self._declared

    def _identity(self) -> list[Any]:
        """What, besides a request, decides its reply. Stored replies are known by it."""
        return [self.provider, self.model, *filter(None, [self._generation.chosen()])]

    def _makeup(self) -> object:
        """What else tells it from others that share a cache. None if it must see every call."""
        return makeup_of(self)

    def _generation_for(self, request: Request) -> Generation:
        """Its own options, under the context's, under what AIL needs of this one request."""
        options = self._generation
        if request.generation != _NO_OPTIONS:
            options = options._replace(**request.generation.chosen())
        if request.max_tokens is not None:
            options = options._replace(max_tokens=request.max_tokens)
        # At temperature 0 every vote is the same answer.
        is_greedy = request.sample and options.temperature == 0
        return options._replace(temperature=1) if is_greedy else options

    def _learnt_of(self, model: str) -> frozenset[Feature] | None:
        """A model's features, if they have turned out other than expected."""
        if model and model != self.model:
            return self._by_model.get(model)
        return None if self._declared is None else self.features

    def _learn(self, model: str, features: frozenset[Feature]) -> None:
        """Note what one model can do, which says nothing of any other."""
        if features == self._features_for(model):
            return
        if model and model != self.model:
            self._by_model = {**self._by_model, model: features}
        else:
            self._declared = self.features if self._declared is None else self._declared
            self.features = features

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


def _depth(kind: type, name: str) -> int:
    """How many classes up `name` is defined."""
    classes = kind.__mro__
    return next((n for n, each in enumerate(classes) if name in vars(each)), len(classes))


class StreamingAgent(ChatAgent):
    """An agent with one method, `complete_streaming`, whose `emit` is None for a plain call."""

    def complete(self, request: Request) -> Awaitable[Reply]:
        return self.complete_streaming(request, None)

    async def complete_streaming(self, request: Request, emit: Emit | None) -> Reply:
        raise NotImplementedError


def bypasses(agent: object, streaming: str, plain: str) -> bool:
    """Whether the `plain` method overrides anything that the `streaming` one knows of.

    It may redact or check what passes, so a stream must then go through it, and come in one piece.
    """
    own = getattr(agent, "__dict__", ())
    if streaming in own:
        return False
    return plain in own or _depth(type(agent), plain) < _depth(type(agent), streaming)


async def respond(agent: ChatAgent, request: Request, emit: Emit | None = None) -> Reply:
    """Get a reply from an agent. Whatever goes wrong in it is raised as an `AIError`."""
    method: Callable[..., Any] = agent.complete
    args: tuple[object, ...] = (request,)
    if emit and not bypasses(agent, "complete_streaming", "complete"):
        method, args = agent.complete_streaming, (request, emit)
    try:
        work = method(*args) if agent._drivable else invoke(method, *args, owner=agent)
        reply = await guarded(work)
    except AgentError as error:
        _blame_options(agent, request, error)
        raise
    if not isinstance(reply, Reply):
        raise AgentError(f"complete() must return a Reply, not {type(reply).__name__}.")
    if reply.finish not in ("stop", "length", "refusal"):
        reply.finish = finish_of(reply.finish and str(reply.finish))
    return reply


def _blame_options(agent: ChatAgent, request: Request, error: AgentError) -> None:
    """Raise ConfigError if the server refused an option that the user chose."""
    if error.status not in (400, 422) or isinstance(error, ContextOverflowError):
        return
    chosen = agent._generation.chosen() | request.generation.chosen()
    if named := [f"`{n}={value!r}`" for n, value in chosen.items() if _NAMED[n].search(str(error))]:
        model = request.model or agent.model or "The model"
        raise ConfigError(f"{model} does not take {' with '.join(named)}. {error}") from error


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
