"""`AsyncRuntime`, and the conversations that it opens."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from types import TracebackType
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    NoReturn,
    Self,
    TypeVar,
    TypeVarTuple,
    Unpack,
    cast,
    overload,
)

from ail._blocks import context
from ail._blocks.context import ContextBlock, Options, Snapshot, open_conversation
from ail._blocks.map import Map
from ail._blocks.verbs import AsyncVerbs
from ail._concurrency.iterators import AsyncStream
from ail._conversation import people as _people
from ail._conversation.conversation import Conversation
from ail._data.errors import ConfigError
from ail._data.messages import Message
from ail._data.record import Record
from ail._data.results import ToolFinished, ToolStarted
from ail._data.tracebacks import shorten, shortened
from ail._memory.api import AsyncMemory
from ail._operations.base import Operation
from ail._operations.run import run
from ail._operations.stream import stream
from ail._runtime import skills as _skills
from ail._runtime.base import BaseRuntime
from ail._runtime.engine import RuntimeEngine
from ail._runtime.stored import AsyncArchive, AsyncInbox
from ail._text.prompts import OMITTED

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from ail._learn.report import Learned
    from ail._measure.report import Report

T = TypeVar("T")
Args = TypeVarTuple("Args")
Item = TypeVar("Item")


class BaseCalls:
    """What the runtimes and conversations of both APIs have word for word."""

    def _current(self) -> Conversation:
        raise NotImplementedError

    @property
    def user(self) -> str | None:
        """The user being served, if any. The model cannot set it."""
        return self._current().settings.user


class BaseConversation(BaseCalls):
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation

    def _current(self) -> Conversation:
        return self._conversation

    @property
    def history(self) -> list[Message]:
        """The transcript as the model will next see it."""
        return context.history(self._current())

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The system text and the transcript as OpenAI-style messages, as `history=` takes them."""
        return context.messages(self._current())


class _AsyncCalls(BaseCalls, AsyncVerbs):
    """What a runtime and a conversation can both be asked to do."""

    async def _run(self, make: Callable[[*Args], Operation[T]], *args: *Args) -> T:
        try:
            return await run(self._current(), make(*args))
        except Exception as error:
            shorten(error)
            raise

    @overload
    def stream(  # type: ignore[overload-overlap]
        self, prompt: str = OMITTED, /, type: None = None, *, max_steps: int, **values: object
    ) -> AsyncStream[str | ToolStarted | ToolFinished]: ...
    @overload
    def stream(  # type: ignore[overload-overlap]
        self, prompt: str = OMITTED, /, *, type: "TypeForm[T]", max_steps: int, **values: object
    ) -> AsyncStream[T | Record | ToolStarted | ToolFinished]: ...
    @overload
    def stream(
        self, prompt: str = OMITTED, /, *, type: object, max_steps: int, **values: object
    ) -> AsyncStream[Any]: ...
    @overload
    def stream(
        self, prompt: str = OMITTED, /, type: None = None, **values: object
    ) -> AsyncStream[str]: ...
    @overload
    def stream(
        self, prompt: str = OMITTED, /, *, type: type[list[T]], **values: object
    ) -> AsyncStream[list[T | Record]]: ...
    @overload
    def stream(
        self, prompt: str = OMITTED, /, *, type: dict[str, Any], **values: object
    ) -> AsyncStream[Record]: ...
    @overload
    def stream(
        self, prompt: str = OMITTED, /, *, type: "TypeForm[T]", **values: object
    ) -> AsyncStream[T | Record]: ...
    @overload
    def stream(
        self, prompt: str = OMITTED, /, *, type: object, **values: object
    ) -> AsyncStream[Any]: ...
    def stream(
        self,
        prompt: str = OMITTED,
        /,
        type: object = None,
        *,
        max_steps: Any = None,
        **values: object,
    ) -> AsyncStream[Any]:
        """Like `ask`, yielding text as it arrives. With `type`, it yields a growing `Record` or
        list, and last of all the validated value. With `max_steps` it uses tools as `act` does,
        and also yields `ToolStarted` and `ToolFinished`.

        It keeps the scopes that it was made in, and is recorded only once it is read to its end.
        """
        try:
            return AsyncStream(stream(self._current(), prompt, type, max_steps, values))
        except Exception as error:
            shorten(error)
            raise

    @property
    def memory(self) -> AsyncMemory:
        """Facts that outlast a conversation."""
        return AsyncMemory(self._current, cast(RuntimeEngine, self._current().engine).memory)

    async def ask_user(self, prompt: object) -> str:
        """Ask the person a question and wait for the answer."""
        return await shortened(_people.ask_user(self._current(), prompt))

    async def confirm(self, message: object) -> bool:
        """Wait for the person's clear yes. Anything else raises `CancelError`."""
        return await shortened(_people.confirm(self._current(), message))

    async def show(self, message: object) -> None:
        """Tell the person something."""
        await shortened(_people.show(self._current(), message))


class AsyncConversation(BaseConversation, _AsyncCalls):
    """A history that every verb called on this object reads and adds to."""

    async def remember(self, content: object) -> None:
        """Add background that is not a turn, and that `compact` keeps."""
        await shortened(context.remember(self._current(), content))

    async def reset(self) -> None:
        """Forget everything but the system text."""
        await shortened(context.reset(self._current()))

    async def save(self) -> Snapshot:
        """The history as it is now, for `restore`."""
        return await shortened(context.save(self._current()))

    async def restore(self, snapshot: Snapshot) -> None:
        """Go back to a saved history."""
        await shortened(context.restore(self._current(), snapshot))

    async def compact(self) -> None:
        """Replace the turns with a summary of them."""
        await shortened(context.compact(self._current()))


class AsyncAgentView(AsyncConversation):
    """`ai.agent`: all six methods of an agent, over a conversation of its own."""

    async def send(self, message: str) -> str:
        """Send a message after those sent before, and return the reply."""
        return await self.ask(message)


class AsyncContext:
    """What `ai.context` returns. Entering it gives the conversation."""

    def __init__(self, block: ContextBlock) -> None:
        self._block = block

    async def __aenter__(self) -> AsyncConversation:
        return AsyncConversation(await shortened(self._block.enter()))

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._block.exit()

    def __enter__(self) -> NoReturn:
        raise ConfigError("With AsyncRuntime, write `async with ai.context():`.")

    def __exit__(self, *exception: object) -> None: ...


class AsyncRuntime(_AsyncCalls, BaseRuntime):
    """The async API. One runtime can serve a whole process, on asyncio or trio."""

    def _current(self) -> Conversation:
        return self._engine.current()

    @property
    def agent(self) -> AsyncAgentView:
        """The agent with `send`, `reset`, `remember`, `save`, `restore` and `compact`."""
        return AsyncAgentView(self._engine.agent_conversation())

    def context(
        self, system: str = "", model: str = "", **options: Unpack[Options]
    ) -> AsyncContext:
        """A block in which every `ai.*` call shares one history."""
        return AsyncContext(ContextBlock(self._engine, system, model, options))

    def conversation(
        self, system: str = "", model: str = "", **options: Unpack[Options]
    ) -> AsyncConversation:
        """Like `context`, as a plain object with every verb. It affects no other call."""
        return AsyncConversation(open_conversation(self._engine, system, model, options))

    @property
    def conversations(self) -> AsyncArchive:
        """Lists, reads and deletes stored conversations."""
        return AsyncArchive(self._engine)

    async def erase_user(self, user: str) -> None:
        """Delete all that the SDK keeps for a user."""
        await shortened(self._engine.erase_user(user))

    @overload
    def map(
        self,
        function: Callable[[Item], Awaitable[T]],
        items: Iterable[Item] | AsyncIterable[Item],
        limit: int = 8,
        *,
        return_exceptions: Literal[False] = False,
        progress: bool | None = None,
        job: str | None = None,
    ) -> AsyncStream[T]: ...
    @overload
    def map(
        self,
        function: Callable[[Item], Awaitable[T]],
        items: Iterable[Item] | AsyncIterable[Item],
        limit: int = 8,
        *,
        return_exceptions: bool,
        progress: bool | None = None,
        job: str | None = None,
    ) -> AsyncStream[T | Exception]: ...
    @overload
    def map(
        self,
        function: Callable[[Item], T],
        items: Iterable[Item] | AsyncIterable[Item],
        limit: int = 8,
        *,
        return_exceptions: Literal[False] = False,
        progress: bool | None = None,
        job: str | None = None,
    ) -> AsyncStream[T]: ...
    @overload
    def map(
        self,
        function: Callable[[Item], T],
        items: Iterable[Item] | AsyncIterable[Item],
        limit: int = 8,
        *,
        return_exceptions: bool,
        progress: bool | None = None,
        job: str | None = None,
    ) -> AsyncStream[T | Exception]: ...
    def map(
        self,
        function: Callable[[Item], Any],
        items: Iterable[Item] | AsyncIterable[Item],
        limit: int = 8,
        *,
        return_exceptions: bool = False,
        progress: bool | None = None,
        job: str | None = None,
    ) -> AsyncStream[Any]:
        """Yield `function(item)` for each item, in order, running up to `limit` at a time.

        The items of a pandas or polars frame are its rows. A missing value in one, or in a column,
        is None.

        Args:
            return_exceptions: yield an item's exception in its place, instead of raising it.
            progress: show a bar. The default is to on a terminal and in a notebook.
            job: a name under which the store keeps the calls, to resume it or share it.
        """
        return AsyncStream(
            Map(self._current(), function, items, limit, return_exceptions, progress, job)
        )

    async def learn(
        self,
        function: Callable[[Any], Any],
        inputs: Iterable[Any],
        labels: Iterable[Any] | None = None,
        *,
        agree: float | None = None,
        calls: int | None = None,
        limit: int = 8,
        progress: bool | None = None,
    ) -> "Learned":
        """Improve the questions that `function` asks, here and wherever `learned=` is the same.

        Args:
            labels: what it should return for each input. The most accurate method is chosen.
            agree: in place of labels, the share of answers that must stay the model's, while a
                classifier that learns from the model answers what it can.
            calls: the most questions put to the model: 200 to test methods, or 1,000 to teach.
        """
        options = (agree, calls, limit, progress)
        return await shortened(self._learn(function, inputs, labels, *options))

    async def measure(
        self,
        function: Callable[[Any], Any],
        inputs: Iterable[Any],
        labels: Iterable[Any],
        limit: int = 8,
        *,
        metric: Callable[[Any, Any], Any] | None = None,
        against: "Report | None" = None,
        progress: bool | None = None,
    ) -> "Report":
        """Run `function` on each input as `map` does, and report how often it gives the label.

        Args:
            metric: scores `(result, label)` with a bool or from 0 to 1, in place of equality.
            against: an earlier report, to list what was fixed and what broke since.
        """
        from ail._measure.run import measure

        options = (limit, metric, against, progress)
        return await shortened(measure(self._current(), function, inputs, labels, *options))

    @property
    def questions(self) -> AsyncInbox:
        """Lists and answers the questions that durable runs are waiting on."""
        return AsyncInbox(self._engine)

    @property
    def runs(self) -> _skills.AsyncRuns:
        """Lists unfinished durable runs, gives them up, and fetches their results."""
        return _skills.AsyncRuns(self._engine)

    async def resume(self) -> list[Any]:
        """Carry on every interrupted durable run. Returns their results or exceptions."""
        return await shortened(_skills.resume(self._engine))

    async def aclose(self) -> None:
        """Close the agent's connections and the store."""
        await shortened(self._engine.aclose())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
