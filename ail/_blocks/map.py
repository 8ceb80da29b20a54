"""`map`: one function over many items, in order and in constant memory."""

import functools
import math
import time
import weakref
from collections import deque
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Sized,
)
from contextlib import ExitStack
from typing import Any, NamedTuple

import anyio

from ail._blocks.progress import Progress, Tally, is_shown_by_default
from ail._blocks.rows import items_of
from ail._calls.tracing.spans import ActiveSpan
from ail._concurrency.deadline import check_deadline
from ail._concurrency.execution import current_portal, in_place, invoke, is_async
from ail._concurrency.iterators import END, BackgroundIterator, Channel
from ail._conversation.conversation import (
    Conversation,
)
from ail._conversation.delivery import Delivery, new_block
from ail._conversation.erasure import under_way
from ail._data.errors import ConfigError, ScriptError
from ail._data.tracebacks import shorten
from ail._scope import Place, ScopeChange, branch_position, next_order, next_path, scope
from ail._text.prompts import MISSING_ITEM
from ail._text.tables import is_missing

LOOKAHEAD = 4  # times `limit`: how far the work may run ahead of a slow item, or a slow reader
SOURCE_SECONDS = 0.01  # how long a slow source may hold back a result, beyond its current item


class Outcome(NamedTuple):
    value: Any = None
    error: BaseException | None = None


class Work:
    """Runs items, each in a branch of the conversation, and delivers their outcomes in order."""

    def __init__(
        self,
        conversation: Conversation,
        function: Callable[[Any], Any],
        limit: int,
        keeps_going: bool,
        shows: bool,
        total: int | None,
    ) -> None:
        self.conversation = conversation
        self.function = function
        self.name = str(
            getattr(getattr(function, "func", function), "__qualname__", type(function).__name__)
        )
        self.limit = self._max_threads = limit
        self.window = LOOKAHEAD * limit
        self.keeps_going = keeps_going
        self.inbox: Channel[Any] = Channel()
        self._awaits = is_async(function)
        self._shows, self._total = shows, total
        self._path, self._order = next_path(), next_order()
        self._start = conversation.branch() if conversation.is_loaded else None
        self._progress: Progress | None = None
        self._finished: dict[int, Outcome] = {}
        self._block = new_block() if conversation.engine.durable_skills else None
        self.deliveries: dict[int, Delivery] = {}
        self.delivered = 0
        self.first_failure = math.inf  # of those that will be raised

    async def produce(self, channel: Channel[Outcome]) -> None:
        self._channel = channel
        if self._start is None:
            await self.conversation.refresh()
        self.start = self._start or self.conversation.branch()
        with ExitStack() as stack:
            stack.enter_context(ActiveSpan("block", "map"))
            if self._shows:
                tally = Tally(self.conversation.settings)
                ScopeChange(budgets=(*scope().budgets, tally))
                self._progress = Progress(self.name, self._total, tally)
                stack.callback(self._progress.close)
            try:
                await self.run_all()
            except BaseException as error:
                self.abandon()
                if isinstance(error, BaseExceptionGroup):
                    raise error.exceptions[0] from error.exceptions[0].__cause__
                raise

    def abandon(self) -> None:
        """Leave the durable runs of the items that were not read, for the same calls to join."""
        for index in list(self.deliveries):
            if delivery := self.deliveries.pop(index, None):
                delivery.end(False)

    async def run_all(self) -> None:
        self.slots = slots = anyio.Semaphore(self.limit, fast_acquire=True)

        async def run(index: int, item: object) -> None:
            self.finish(index, await self.attempt(index, item))
            slots.release()

        async with anyio.create_task_group() as group:
            index = 0
            while (item := await self.inbox.get(timed=False)) is not END:
                await slots.acquire()
                if index > self.first_failure:
                    break
                group.start_soon(run, index, item)
                index += 1

    async def attempt(self, index: int, item: object) -> Outcome:
        delivery = self._block and self.deliveries.setdefault(index, Delivery(self._block))
        self.start.branch().make_current(
            position=branch_position(self._path, index),
            place=Place((*self._order, index), item, index),
            delivery=delivery or scope().delivery,
        )
        if is_missing(item):
            MISSING_ITEM.set(str(item))
        elif isinstance(item, dict) and any(map(is_missing, dict.values(item))):
            MISSING_ITEM.set("")
        try:
            check_deadline()
            with ActiveSpan("block", f"item {index}"):
                return Outcome(await self.call(index, item))
        except StopAsyncIteration as stop:  # the reader would take it for the end of the results
            failure = RuntimeError("The mapped function raised StopAsyncIteration.")
            failure.__cause__ = stop
            return Outcome(error=failure)
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as error:  # SystemExit too: in a task it would end the event loop
            return Outcome(error=error)

    def call(self, index: int, item: object) -> Awaitable[Any]:
        return invoke(self.function, item, owner=self, awaits=self._awaits)

    def finish(self, index: int, outcome: Outcome) -> None:
        if outcome.error is not None:
            shorten(outcome.error)
            outcome.error.add_note(f"Raised by item {index} of ai.map.")
            if not self.keeps_going:
                self.first_failure = min(self.first_failure, index)
        if self._progress is not None:
            self._progress.advance(outcome.error is not None)
        self._finished[index] = outcome
        while self.delivered in self._finished:
            self._channel.put(self._finished.pop(self.delivered))
            self.delivered += 1


class Map:
    """The reader's side. It takes the items, so a cursor or generator stays on its thread."""

    def __init__(
        self,
        conversation: Conversation,
        function: Callable[[Any], Any],
        items: Iterable[Any] | AsyncIterable[Any],
        limit: int,
        return_exceptions: bool,
        progress: bool | None,
        job: str | None,
    ) -> None:
        conversation.require_open()
        given, items = items, items_of(items)
        self.total = len(given) if isinstance(given, Sized) else None
        if (
            not callable(function)
            or isinstance(items, str)
            or not isinstance(items, Iterable | AsyncIterable)
        ):
            raise ConfigError("map takes a function, then a list or an iterator of items for it.")
        if type(limit) is not int or limit < 1:
            raise ConfigError(f"`limit` must be a whole number from 1 up, not {limit!r}.")
        shows = is_shown_by_default() if progress is None else progress
        kind: Callable[..., Work] = Work
        if job is not None:
            conversation.settings.require_known_user("a job")
            kind = functools.partial(conversation.engine.job, job)
        self._work = kind(conversation, function, limit, return_exceptions, shows, self.total)
        if conversation.engine.durable_skills:
            weakref.finalize(self, self._work.abandon).atexit = False
        with under_way():
            self._feed = BackgroundIterator(self._work.produce, timed=False)
        self._items: Iterator[Any] | AsyncIterator[Any] | None = (
            iter(items) if isinstance(items, Iterable) else aiter(items)
        )
        self._items_error: Exception | None = None
        self._outstanding = self._read = 0
        self.ready: deque[Any] = deque()

    @property
    def unread(self) -> int:
        return (self.total or 0) - self._read

    async def next(self) -> Any:
        try:
            await self._feed.start()
            await self._top_up()
            outcome = await self._feed.next()
        except BaseException:
            self.stop()
            raise
        if outcome is END:
            self._work.abandon()
            error, self._items_error = self._items_error, None
            if error is not None:
                raise error
            return END
        self._outstanding, self._read = self._outstanding - 1, self._read + 1
        delivery = self._work.deliveries.get(self._read - 1)
        if delivery is not None and (outcome.error is None or delivery.is_empty):
            self._work.deliveries.pop(self._read - 1, delivery).end(True)
        if outcome.error is None:
            return outcome.value
        if self._work.keeps_going and isinstance(outcome.error, Exception):
            if not isinstance(outcome.error, ScriptError):
                return outcome.error
        await self.close()
        raise outcome.error

    async def _top_up(self) -> None:
        # In a journal, the order of the source's calls and the reader's must not depend on timing.
        patience = math.inf if scope().journal else time.monotonic() + SOURCE_SECONDS
        while self._items is not None and self._outstanding < self._work.window:
            if self._feed.ready and time.monotonic() > patience:
                return
            try:
                item = await self._take(self._items)
            except Exception as error:  # raised once the items before it have their results
                item, self._items_error = END, error
            if item is END:
                self._items = None
                return self._work.inbox.end()
            self._work.inbox.put(item)
            self._outstanding += 1

    @staticmethod
    async def _take(items: Iterator[Any] | AsyncIterator[Any]) -> Any:
        if isinstance(items, Iterator):
            return in_place(next, items, END)
        if current_portal() is not None:
            raise ConfigError("An async iterator of items needs ail.AsyncRuntime.")
        return await anext(items, END)

    def stop(self, left: bool = False) -> None:
        self._items = self._items_error = None
        self._feed.stop(left)
        self._work.abandon()

    async def close(self) -> None:
        self.stop()
        await self._feed.close()
