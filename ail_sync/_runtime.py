"""`Runtime`, and the conversations that it opens. Every method forwards to the core."""

from collections.abc import Awaitable, Callable, Iterable
from contextvars import copy_context
from types import TracebackType
from typing import Any, Literal, Self, TypeVar, Unpack, cast, overload

from ail._blocks import context
from ail._blocks.context import ContextBlock, Options, Snapshot, open_conversation
from ail._blocks.frames.caller import Caller
from ail._blocks.map import Map
from ail._blocks.parallel import Parallel
from ail._blocks.retry import resume
from ail._blocks.verbs import Verbs
from ail._conversation import conversation as core
from ail._conversation import people as _people
from ail._data.errors import ValidationError
from ail._data.messages import Message
from ail._memory.api import AsyncMemory
from ail._operations.base import Operation
from ail._operations.run import run as run_operation
from ail._operations.stream import stream
from ail._runtime import skills as _skills
from ail._runtime.archive import AsyncArchive
from ail._runtime.base import BaseRuntime
from ail._runtime.engine import RuntimeEngine
from ail._runtime.inbox import AsyncInbox
from ail._text.prompts import OMITTED
from ail._tools.mcp import MCPServer
from ail_sync._archive import Archive
from ail_sync._feed import SyncFeed
from ail_sync._inbox import Inbox
from ail_sync._loop import run
from ail_sync._memory import Memory
from ail_sync._runs import Runs

T = TypeVar("T")
Item = TypeVar("Item")


class _Calls(Verbs):
    """What a runtime and a conversation can both be asked to do."""

    def _current(self) -> core.Conversation:
        raise NotImplementedError

    def _run(self, operation: Operation[T]) -> T:
        # In a copy of the scopes, so that Ctrl-C at no point can leave one of them set.
        return copy_context().run(run, run_operation(self._current(), operation))

    def _resume(self, error: ValidationError) -> None:
        run(resume(error, Caller()))

    @overload
    def stream(
        self, prompt: str = OMITTED, /, type: None = None, **values: object
    ) -> SyncFeed[str]: ...
    @overload
    def stream(
        self, prompt: str = OMITTED, /, *, type: object, **values: object
    ) -> SyncFeed[Any]: ...
    def stream(
        self, prompt: str = OMITTED, /, type: object = None, **values: object
    ) -> SyncFeed[Any]:
        """Like `ask`, yielding text as it arrives. With `type`, it yields a growing `Record` or
        list, and last of all the validated value.

        It keeps the scopes that it was made in, and is recorded only once it is read to its end.
        """
        return SyncFeed(stream(self._current(), prompt, type, values))

    @property
    def memory(self) -> Memory:
        """Facts that outlast a conversation."""
        return Memory(
            AsyncMemory(self._current, cast(RuntimeEngine, self._current().engine).memory)
        )

    @property
    def user(self) -> str | None:
        """The user being served, if any. The model cannot set it."""
        return self._current().settings.user

    def ask_user(self, prompt: object) -> str:
        """Ask the person a question and wait for the answer."""
        return run(_people.ask_user(self._current(), prompt))

    def confirm(self, message: object) -> bool:
        """Wait for the person's clear yes. Anything else raises `CancelError`."""
        return run(_people.confirm(self._current(), message))

    def show(self, message: object) -> None:
        """Tell the person something."""
        run(_people.show(self._current(), message))


class Conversation(_Calls):
    """A history that every verb called on this object reads and adds to."""

    def __init__(self, conversation: core.Conversation) -> None:
        self._conversation = conversation

    def _current(self) -> core.Conversation:
        return self._conversation

    @property
    def history(self) -> list[Message]:
        """The transcript as the model will next see it."""
        return context.history(self._current())

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The system text and the transcript as OpenAI-style messages, as `history=` takes them."""
        return context.messages(self._current())

    def remember(self, content: object) -> None:
        """Add background that is not a turn, and that `compact` keeps."""
        run(context.remember(self._current(), content))

    def reset(self) -> None:
        """Forget everything but the system text."""
        run(context.reset(self._current()))

    def save(self) -> Snapshot:
        """The history as it is now, for `restore`."""
        return run(context.save(self._current()))

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to a saved history."""
        run(context.restore(self._current(), snapshot))

    def compact(self) -> None:
        """Replace the turns with a summary of them."""
        run(context.compact(self._current()))


class AgentView(Conversation):
    """`ai.agent`: all six methods of an agent, over a conversation of its own."""

    def send(self, message: str) -> str:
        """Send a message after those sent before, and return the reply."""
        return self.ask(message)


class _Context:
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

    def context(self, system: str = "", model: str = "", **options: Unpack[Options]) -> _Context:
        """A block in which every `ai.*` call shares one history."""
        return _Context(ContextBlock(self._engine, system, model, options))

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
    ) -> SyncFeed[T]: ...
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
    ) -> SyncFeed[T | Exception]: ...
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
    ) -> SyncFeed[T]: ...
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
    ) -> SyncFeed[T | Exception]: ...
    def map(
        self,
        function: Callable[[Item], Any],
        items: Iterable[Item],
        limit: int = 8,
        *,
        return_exceptions: bool = False,
        progress: bool | None = None,
        job: str | None = None,
    ) -> SyncFeed[Any]:
        """Yield `function(item)` for each item, in order, running up to `limit` at a time.

        Args:
            return_exceptions: yield an item's exception in its place, instead of raising it.
            progress: show a bar. The default is to on a terminal and in a notebook.
            job: a name under which the store keeps the calls, to resume it or share it.
        """
        return SyncFeed(
            Map(self._current(), function, items, limit, return_exceptions, progress, job)
        )

    @property
    def questions(self) -> Inbox:
        """Lists and answers the questions that durable runs are waiting on."""
        return Inbox(AsyncInbox(self._engine))

    @property
    def runs(self) -> Runs:
        """Lists unfinished durable runs, and gives them up."""
        return Runs(_skills.AsyncRuns(self._engine))

    def resume(self) -> list[Any]:
        """Carry on every interrupted durable run. Returns their results or exceptions."""
        return run(_skills.resume(self._engine))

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
        return MCPServer(server, allow, confirm, prefix, run)

    def parallel(self) -> Parallel:
        """A block whose `p.*` calls run concurrently when it ends."""
        return Parallel(self._engine, run)

    def close(self) -> None:
        """Close the agent's connections and the store."""
        run(self._engine.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
