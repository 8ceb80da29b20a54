"""What the two runtimes share word for word: construction, decorators and the plain blocks."""

import builtins
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeVar, dataclass_transform, overload

from ail._blocks.frames.caller import Caller
from ail._blocks.parallel import Parallel
from ail._blocks.retry import Errors, Retry
from ail._blocks.timeout import Duration, Timeout
from ail._calls.budget import Budget
from ail._calls.cache.layer import Cache, Uncached
from ail._calls.direct_calls import journalled
from ail._calls.hooks import Around, Hook
from ail._calls.journal import idempotency_key
from ail._calls.prices import Prices
from ail._calls.rate import RateLimiter
from ail._calls.settings import UI, Settings, checked_frames
from ail._calls.tracing.trace import Trace
from ail._concurrency.execution import drive
from ail._conversation.people import checked_ui
from ail._data.errors import ConfigError, ValidationError, require
from ail._memory.search import Embedder
from ail._operations.events import Decisions
from ail._operations.queries import Query, Strategy
from ail._runtime.engine import RuntimeEngine
from ail._runtime.skills import durable_skill
from ail._strategies.defaults import STRATEGIES
from ail._text.schema import register
from ail._tools.mcp import MCPServer
from ail._tools.tools import Tool, make_plugin, mark_tool
from ail.agents._wrapping import FactoryAgent, wrap

if TYPE_CHECKING:
    from ail._learn.report import Learned

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def _no_loop(_: object) -> NoReturn:
    raise ConfigError("With AsyncRuntime, enter this block with `async with`.")


def _tutor(folder: str | os.PathLike[str], embedder: Embedder | None) -> Any:
    require("learn", "numpy", "scipy")
    from ail._learn.tutor import Tutor

    return Tutor(folder, embedder)


class BaseRuntime:
    _may_block: ClassVar[bool] = False

    def __init__(
        self,
        agent: object = None,
        *,
        agent_factory: Callable[[], object] | None = None,
        ui: UI | None = None,
        store: str | os.PathLike[str] | None = None,
        cache: str | os.PathLike[str] | None = None,
        embedder: Embedder | None = None,
        learned: str | os.PathLike[str] | None = None,
        rate: str | Sequence[str] | None = None,
        budget: Budget | None = None,
        around: Sequence[Around] = (),
        frames: Mapping[str, str] | None = None,
    ) -> None:
        """
        Args:
            agent: any object with `send(message) -> str`, blocking or async, or a `ChatAgent`.
            agent_factory: in place of `agent`, makes a fresh one for each call.
            ui: where `ask_user`, `confirm` and `show` go. The default is the terminal.
            store: a SQLite path or a PostgreSQL URL, for `context(id=...)` and for memory.
            cache: a file in which replies are kept, so that an equal request is paid for once.
            embedder: lets `memory.search` compare meanings without calling the agent.
            learned: a folder in which `learn` keeps what it finds, and from which that is used.
            rate: a limit on model calls, such as "500/m" or "500/m, 200k tokens/m".
            budget: an `ail.Budget` that every call of this runtime counts against, in any thread.
            around: functions that every model and tool call goes through, as with `ai.around`.
            frames: words to say to a model in place of those of the same names in `ail.FRAMES`.
        """
        if agent is not None and agent_factory is not None:
            raise ConfigError("Give a runtime either agent= or agent_factory=, not both.")
        if not isinstance(budget, Budget | None):
            raise ConfigError("`budget` must be an ail.Budget, as in ail.Budget(calls=100).")
        if cache is not None and store is not None and os.fspath(cache) == os.fspath(store):
            raise ConfigError("The cache may be deleted at any time, so it needs its own file.")
        wrapped = wrap(agent) if agent_factory is None else FactoryAgent(agent_factory)
        self._tutor = None if learned is None else _tutor(learned, embedder)
        settings = Settings(
            wrapped,
            ui=checked_ui(ui or wrapped._default_ui),
            strategies=(Strategy(Query, self._tutor.answer), *STRATEGIES)
            if self._tutor
            else STRATEGIES,
            cache=None if cache is None else Cache(cache),
            limiter=None if rate is None else RateLimiter(rate),
            budgets=() if budget is None else (budget.held_to(wrapped),),
            hooks=tuple(map(Hook, [around] if callable(around) else around)),
            frames=checked_frames({} if frames is None else frames),
        )
        self._engine = RuntimeEngine(settings, agent, store, embedder)

    @staticmethod
    def _drive(coroutine: Coroutine[Any, Any, T]) -> T:
        return drive(coroutine, _no_loop)

    def _learn(self, *arguments: Any) -> "Coroutine[Any, Any, Learned]":
        if self._tutor is None:
            raise ConfigError('learn needs a folder. Make the runtime with learned="learned/".')
        from ail._learn.run import learn

        return learn(self._engine.current(), self._tutor, *arguments)

    def retry(self, max: int = 3, on: Errors = ValidationError) -> Retry:
        """Run a block up to `max` times, rolling the conversation back after each `on` error.

        Use it as `with ai.retry():`, as `@ai.retry()`, or as `for attempt in ai.retry():` with
        `with attempt:` inside. Side effects of the block are repeated too.
        """
        return Retry(max, on, self._drive, self._may_block)

    def mcp(
        self,
        server: object,
        *,
        allow: Iterable[str] | None = None,
        confirm: bool | Iterable[str] = False,
        prefix: str = "",
    ) -> MCPServer:
        """A block that connects to an MCP server, and gives its tools for `context(tools=[...])`.

        Args:
            server: a URL, a command as a list of words, or whatever the `mcp` client takes.
            allow: the names of the only tools to offer.
            confirm: True, or the names of the tools, for which the person must approve each call.
            prefix: put before each name, to keep two servers' tools apart.
        """
        return MCPServer(server, allow, confirm, prefix, self._drive if self._may_block else None)

    def parallel(self) -> Parallel:
        """A block whose `p.*` calls run concurrently when it ends."""
        return Parallel(self._engine, self._drive if self._may_block else None)

    def timeout(self, duration: Duration) -> Timeout:
        """A block whose calls raise `ail.TimeoutError` once `duration`, such as "30s", is up."""
        return Timeout(duration)

    def budget(
        self,
        calls: int | None = None,
        tokens: int | None = None,
        cost: float | None = None,
        prices: Prices | None = None,
    ) -> Budget:
        """A block that tallies its model calls, and raises `BudgetError` once a cap is spent.

        `prices` is (input, output) per million tokens, or a dict of those by model. Without it,
        `cost` is in US dollars at published prices.
        """
        settings = self._engine.settings()
        return Budget(calls, tokens, cost, prices).held_to(settings.agent, settings.model)

    def around(self, function: Around) -> Hook:
        """A block whose model and tool calls go through `function(call, proceed)`.

        It is blocking or async. It may change the `ail.Call`, answer it itself, or raise.
        """
        return Hook(function)

    def uncached(self) -> Uncached:
        """A block whose model calls neither read the runtime's cache nor write to it."""
        return Uncached()

    def trace(self) -> Trace:
        """A block that records every block, prompt, reply, re-ask and tool call in it."""
        return Trace()

    @property
    def idempotency_key(self) -> str | None:
        """In a durable run, a key for the current tool call. A repeat of the call has the same."""
        return idempotency_key()

    def decisions(self) -> Decisions:
        """A block that lists each judge, pick and validate made in it, with its probability."""
        return Decisions()

    @overload
    def tool(self, function: F, /, *, confirm: bool = False) -> F: ...
    @overload
    def tool(self, /, *, confirm: bool = False) -> Callable[[F], F]: ...
    def tool(self, function: F | None = None, /, *, confirm: bool = False) -> F | Callable[[F], F]:
        """Offer a function to `act`. With `confirm`, the person must approve a model's calls."""

        def decorate(function: F) -> F:
            tool = Tool(function, confirm=confirm, scope=Caller().local_types())
            if self._engine.has_store:
                function = tool.function = journalled(self._engine.settings, function, tool.name)
            self._engine.register(tool)
            mark_tool(tool)
            return function

        return decorate if function is None else decorate(function)

    @overload
    def skill(self, function: F, /, *, durable: bool = False) -> F: ...
    @overload
    def skill(self, /, *, durable: bool = False) -> Callable[[F], F]: ...
    def skill(self, function: F | None = None, /, *, durable: bool = False) -> F | Callable[[F], F]:
        """Mark a function made of `ai.*` calls. `act` sees it only in `context(tools=[...])`.

        A `durable` skill journals its steps in the store. Until its caller has the result, the
        same call, or `ai.resume()`, carries on from there.
        """

        def decorate(function: F) -> F:
            if durable:
                function = durable_skill(
                    self._engine, function, self._drive if self._may_block else None
                )
            mark_tool(Tool(function, scope=Caller().local_types())).is_skill = True
            return function

        return decorate if function is None else decorate(function)

    def plugin(self, cls: builtins.type[T], /) -> T:
        """Replace a class with its one instance, whose methods `context(tools=[...])` can offer."""
        journal = partial(journalled, self._engine.settings) if self._engine.has_store else None
        instance: T = make_plugin(cls, journal)
        return instance

    @dataclass_transform()
    def type(self, cls: builtins.type[T], /) -> builtins.type[T]:
        """Make a class a dataclass, for `extract` and `eval`."""
        return register(cls, Caller().local_types())
