"""`parallel`: branches that start together when the block ends."""

import functools
import weakref
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context, copy_context
from types import TracebackType
from typing import Any, ParamSpec, Self, TypeVar, TypeVarTuple, overload

from ail._blocks.frames.caller import Caller
from ail._blocks.frames.replacement import Replacement
from ail._blocks.verbs import Verbs
from ail._calls.tracing.spans import ActiveSpan
from ail._concurrency.deadline import check_deadline
from ail._concurrency.execution import Driver, adopt, gather, invoke
from ail._conversation.conversation import Conversation, Engine
from ail._conversation.delivery import Delivery, new_block
from ail._conversation.draft import Draft
from ail._conversation.erasure import under_way
from ail._data.errors import ConfigError
from ail._data.messages import Message
from ail._data.proxy import ResultProxy, resolved
from ail._data.tracebacks import shortened
from ail._data.transcript import Change, effects_in
from ail._operations.base import Operation
from ail._operations.compact import summarise_if_long
from ail._operations.run import run
from ail._scope import Path, branch_position, next_order, next_path, scope

T = TypeVar("T")
Args = TypeVarTuple("Args")
P = ParamSpec("P")
Job = Callable[[Conversation], Awaitable[Any]]


class _Branch:
    def __init__(self, job: Job, parent: Conversation) -> None:
        self.job = job
        self.parent = parent
        self.scopes: Context = copy_context()
        self.cell: list[Any] = []
        self.conversation: Conversation | None = None
        self.delivery: Delivery | None = None

    async def run(self, view: Conversation, path: Path | None, order: Path, index: int) -> Any:
        adopt(self.scopes)  # a block may have been opened around this branch alone
        self.conversation = view.branch()
        self.start = len(self.conversation.history)
        self.conversation.make_current(
            position=branch_position(path, index),
            place=scope().place._replace(order=(*order, index)),
            delivery=self.delivery,
        )
        return await self.job(self.conversation)


class Parallel(Verbs):
    """Has every verb, and `task`. Their results can be read once the block has ended."""

    def __init__(self, engine: Engine, drive: Driver[Any] | None) -> None:
        self._engine = engine
        self._drive = drive
        self._branches: list[_Branch] = []
        self._handles: list[weakref.ref[ResultProxy]] = []
        self._caller: Caller | None = None
        self._unused = iter([True])  # taken in one step, so only one task or thread gets it

    @property
    def results(self) -> list[Any]:
        """Every branch's value, in the order written."""
        return [resolved(ResultProxy(branch.cell)) for branch in self._branches]

    @overload
    def task(
        self, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    @overload
    def task(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    def task(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Run any function, blocking or async, as a branch."""
        if not callable(function):
            raise ConfigError(
                "p.task takes the function, then its arguments: p.task(search, query)."
            )
        named = {name: resolved(value) for name, value in kwargs.items()}
        bound = functools.partial(function, *map(resolved, args), **named)
        name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        return self._add(lambda _: self._invoke(bound, name))

    async def _invoke(self, bound: Callable[[], Any], name: str) -> Any:
        check_deadline()
        with ActiveSpan("block", f"task {name}") as span:
            return span.returning(await invoke(bound, owner=self))

    def _run(self, make: Callable[[*Args], Operation[T]], *args: *Args) -> T:
        operation = make(*args)
        result: T = self._add(lambda conversation: run(conversation, operation))
        return result

    def _add(self, job: Job) -> Any:
        if self._caller is None:
            raise ConfigError("Add branches only inside the `parallel` block.")
        parent = self._engine.current()
        parent.require_open()
        branch = _Branch(job, parent)
        handle = ResultProxy(branch.cell)
        self._branches.append(branch)
        self._handles.append(weakref.ref(handle))
        return handle

    def __enter__(self) -> Self:
        if self._drive is None:
            raise ConfigError("With AsyncRuntime, write `async with ai.parallel() as p:`.")
        return self._open()

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._drive is not None
        self._drive(self._close(error))

    async def __aenter__(self) -> Self:
        return self._open()

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await shortened(self._close(error))

    def _open(self) -> Self:
        if not next(self._unused, False):
            raise ConfigError("This block has been used. Call ai.parallel() once for each block.")
        self._caller = Caller(through_contextlib=True)
        self._span = ActiveSpan("block", "parallel").open()
        return self

    async def _close(self, error: BaseException | None) -> None:
        caller, self._caller = self._caller, None
        try:
            if error is None and caller is not None and self._branches:
                with under_way():
                    await self._run_branches()
                Replacement(self._handles).starting_from(caller)
        except BaseException as failure:
            error = failure
            raise
        finally:
            self._span.close(error)
            for branch in self._branches:
                if branch.delivery is not None:
                    branch.delivery.end(has_arrived=bool(branch.cell))

    async def _run_branches(self) -> None:
        drafts: dict[Conversation, Draft] = {}
        for parent in dict.fromkeys(branch.parent for branch in self._branches):
            await parent.refresh()
            await summarise_if_long(drafts.setdefault(parent, Draft(parent)))
        path, order, block = next_path(), next_order(), new_block()
        for branch in self._branches if self._engine.durable_skills else ():
            branch.delivery = Delivery(block)
        jobs = [
            functools.partial(branch.run, drafts[branch.parent].view, path, order, index)
            for index, branch in enumerate(self._branches)
        ]
        try:
            values = await gather(jobs, isolated=True)
        except GeneratorExit:
            raise
        except BaseException:
            for parent in drafts:
                if effects := effects_in(self._turns_for(parent)):
                    with suppress(Exception):  # the first failure is the one to raise
                        await parent.commit(Change(effects))
            raise
        for parent, draft in drafts.items():
            await draft.commit(*self._turns_for(parent))
        for branch, value in zip(self._branches, values, strict=True):
            branch.cell.append(value)

    def _turns_for(self, parent: Conversation) -> list[Message]:
        own = [b for b in self._branches if b.parent is parent]
        return [e for b in own if b.conversation for e in b.conversation.history[b.start :]]
