"""`Runtime`, and the conversations that it opens. Every method forwards to the core."""

from collections.abc import Awaitable, Callable, Iterable
from contextvars import copy_context
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, TypeVarTuple, Unpack, cast, overload

from ail._blocks.context import ContextBlock, Options, open_conversation
from ail._blocks.frames.caller import Caller
from ail._blocks.map import Map
from ail._blocks.retry import resume
from ail._blocks.verbs import Verbs
from ail._conversation import conversation as core
from ail._data.errors import ValidationError
from ail._data.record import Record
from ail._data.results import ToolFinished, ToolStarted
from ail._data.tracebacks import shorten
from ail._memory.api import AsyncMemory
from ail._operations.base import Operation
from ail._operations.run import run as run_operation
from ail._operations.stream import stream
from ail._runtime import skills as _skills
from ail._runtime.api import AsyncConversation, BaseCalls, BaseConversation
from ail._runtime.base import BaseRuntime
from ail._runtime.engine import RuntimeEngine
from ail._runtime.stored import AsyncArchive, AsyncInbox
from ail._text.prompts import OMITTED
from ail_sync._loop import run
from ail_sync._parts import Archive, Inbox, Memory, Runs, SizedStream, Stream, forward

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from ail._learn.report import Learned
    from ail._measure.report import Report

T = TypeVar("T")
Args = TypeVarTuple("Args")
Item = TypeVar("Item")


class _Calls(BaseCalls, Verbs):
    """What a runtime and a conversation can both be asked to do."""

    @property
    def _async(self) -> AsyncConversation:
        return AsyncConversation(self._current())

    def _run(self, make: Callable[[*Args], Operation[T]], *args: *Args) -> T:
        # In a copy of the scopes, so that Ctrl-C at no point can leave one of them set.
        try:
            return copy_context().run(run, run_operation(self._current(), make(*args)))
        except Exception as error:
            shorten(error)
            raise

    def _resume(self, error: ValidationError) -> None:
        try:
            run(resume(error, Caller()))
        except Exception as last:
            shorten(last)
            raise

    @overload
    def stream(  # type: ignore[overload-overlap]
        self, prompt: str = OMITTED, /, type: None = None, *, max_steps: int, **values: object
    ) -> Stream[str | ToolStarted | ToolFinished]: ...
    @overload
    def stream(  # type: ignore[overload-overlap]
        self, prompt: str = OMITTED, /, *, type: "TypeForm[T]", max_steps: int, **values: object
    ) -> Stream[T | Record | ToolStarted | ToolFinished]: ...
    @overload
    def stream(
        self, prompt: str = OMITTED, /, *, type: object, max_steps: int, **values: object
    ) -> Stream[Any]: ...
    @overload
    def stream(
        self, prompt: str = OMITTED, /, type: None = None, **values: object
    ) -> Stream[str]: ...
    @overload
    def stream(
        self, prompt: str = OMITTED, /, *, type: type[list[T]], **values: object
    ) -> Stream[list[T | Record]]: ...
    @overload
    def stream(
        self, prompt: str = OMITTED, /, *, type: dict[str, Any], **values: object
    ) -> Stream[Record]: ...
    @overload
    def stream(
        self, prompt: str = OMITTED, /, *, type: "TypeForm[T]", **values: object
    ) -> Stream[T | Record]: ...
    @overload
    def stream(
        self, prompt: str = OMITTED, /, *, type: object, **values: object
    ) -> Stream[Any]: ...
    def stream(
        self,
        prompt: str = OMITTED,
        /,
        type: object = None,
        *,
        max_steps: Any = None,
        **values: object,
    ) -> Stream[Any]:
        """Like `ask`, yielding text as it arrives. With `type`, it yields a growing `Record` or
        list, and last of all the validated value. With `max_steps` it uses tools as `act` does,
        and also yields `ToolStarted` and `ToolFinished`.

        It keeps the scopes that it was made in, and is recorded only once it is read to its end.
        """
        try:
            return Stream(stream(self._current(), prompt, type, max_steps, values))
        except Exception as error:
            shorten(error)
            raise

    @property
    def memory(self) -> Memory:
        """Facts that outlast a conversation."""
        return Memory(
            AsyncMemory(self._current, cast(RuntimeEngine, self._current().engine).memory)
        )

    ask_user = forward(AsyncConversation.ask_user)
    confirm = forward(AsyncConversation.confirm)
    show = forward(AsyncConversation.show)


class Conversation(BaseConversation, _Calls):
    """A history that every verb called on this object reads and adds to."""

    remember = forward(AsyncConversation.remember)
    reset = forward(AsyncConversation.reset)
    save = forward(AsyncConversation.save)
    restore = forward(AsyncConversation.restore)
    compact = forward(AsyncConversation.compact)


class AgentView(Conversation):
    """`ai.agent`: all six methods of an agent, over a conversation of its own."""

    def send(self, message: str) -> str:
        """Send a message after those sent before, and return the reply."""
        return self.ask(message)


class Context:
    """What `ai.context` returns. Entering it gives the conversation."""

    def __init__(self, block: ContextBlock) -> None:
        self._block = block

    def __enter__(self) -> Conversation:
        return Conversation(run(self._block.enter()))

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._block.exit()


class Runtime(_Calls, BaseRuntime):
    """The synchronous API. It works from any thread, and inside a running event loop."""

    _may_block = True
    _drive = staticmethod(run)

    def _current(self) -> core.Conversation:
        return self._engine.current()

    @property
    def agent(self) -> AgentView:
        """The agent with `send`, `reset`, `remember`, `save`, `restore` and `compact`."""
        return AgentView(self._engine.agent_conversation())

    def context(self, system: str = "", model: str = "", **options: Unpack[Options]) -> Context:
        """A block in which every `ai.*` call shares one history."""
        return Context(ContextBlock(self._engine, system, model, options))

    def conversation(
        self, system: str = "", model: str = "", **options: Unpack[Options]
    ) -> Conversation:
        """Like `context`, as a plain object with every verb. It affects no other call."""
        conversation = open_conversation(self._engine, system, model, options)
        run(conversation.refresh())
        return Conversation(conversation)

    @property
    def conversations(self) -> Archive:
        """Lists, reads and deletes stored conversations."""
        return Archive(AsyncArchive(self._engine))

    def erase_user(self, user: str) -> None:
        """Delete all that the SDK keeps for a user."""
        run(self._engine.erase_user(user))

    @overload
    def map(
        self,
        function: Callable[[Item], Awaitable[T]],
        items: Iterable[Item],
        limit: int = 8,
        *,
        return_exceptions: Literal[False] = False,
        progress: bool | None = None,
        job: str | None = None,
    ) -> Stream[T]: ...
    @overload
    def map(
        self,
        function: Callable[[Item], Awaitable[T]],
        items: Iterable[Item],
        limit: int = 8,
        *,
        return_exceptions: bool,
        progress: bool | None = None,
        job: str | None = None,
    ) -> Stream[T | Exception]: ...
    @overload
    def map(
        self,
        function: Callable[[Item], T],
        items: Iterable[Item],
        limit: int = 8,
        *,
        return_exceptions: Literal[False] = False,
        progress: bool | None = None,
        job: str | None = None,
    ) -> Stream[T]: ...
    @overload
    def map(
        self,
        function: Callable[[Item], T],
        items: Iterable[Item],
        limit: int = 8,
        *,
        return_exceptions: bool,
        progress: bool | None = None,
        job: str | None = None,
    ) -> Stream[T | Exception]: ...
    def map(
        self,
        function: Callable[[Item], Any],
        items: Iterable[Item],
        limit: int = 8,
        *,
        return_exceptions: bool = False,
        progress: bool | None = None,
        job: str | None = None,
    ) -> Stream[Any]:
        """Yield `function(item)` for each item, in order, running up to `limit` at a time.

        The items of a pandas or polars frame are its rows. A missing value in one, or in a column,
        is None.

        Args:
            return_exceptions: yield an item's exception in its place, instead of raising it.
            progress: show a bar. The default is to on a terminal and in a notebook.
            job: a name under which the store keeps the calls, to resume it or share it.
        """
        feed = Map(self._current(), function, items, limit, return_exceptions, progress, job)
        return Stream(feed) if feed.total is None else SizedStream(feed)

    def learn(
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
        return run(self._learn(function, inputs, labels, *options))

    def measure(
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
        return run(measure(self._current(), function, inputs, labels, *options))

    @property
    def questions(self) -> Inbox:
        """Lists and answers the questions that durable runs are waiting on."""
        return Inbox(AsyncInbox(self._engine))

    @property
    def runs(self) -> Runs:
        """Lists unfinished durable runs, gives them up, and fetches their results."""
        return Runs(_skills.AsyncRuns(self._engine))

    def resume(self) -> list[Any]:
        """Carry on every interrupted durable run. Returns their results or exceptions."""
        return run(_skills.resume(self._engine))

    def close(self) -> None:
        """Close the agent's connections and the store."""
        run(self._engine.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
