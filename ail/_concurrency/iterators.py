"""An iterator whose items are made by a task of its own, for `stream` and `map`."""

import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import copy_context
from typing import Any, Generic, Protocol, Self, TypeVar

from ail._concurrency.execution import adopt, settled, spawn, wait
from ail._concurrency.future import Future
from ail._data.errors import ConfigError
from ail._data.tracebacks import shorten

T = TypeVar("T")
END: Any = object()


class Channel(Generic[T]):
    """Carries items from a producer to one reader, between any threads or event loops."""

    def __init__(self) -> None:
        self.items: deque[T] = deque()
        self._lock = threading.Lock()
        self._reader: Future[None] | None = None
        self._producer: Future[None] | None = None
        self._ended = False

    def put(self, item: T) -> None:
        with self._lock:
            self.items.append(item)
            reader, self._reader = self._reader, None
        if reader is not None:
            reader.set_result(None)

    def end(self, _: object = None) -> None:
        with self._lock:
            self._ended = True
            reader, self._reader = self._reader, None
        if reader is not None:
            reader.set_result(None)

    async def drained(self) -> None:
        """Wait until the reader has taken everything and come back for more."""
        with self._lock:
            if self._reader is not None:
                return
            hunger = self._producer = Future()
        await settled(hunger)

    async def get(self, timed: bool) -> T:
        """The next item, or END. If `timed`, the deadline in force applies to the wait."""
        while not self.items:
            with self._lock:
                if self.items:
                    break
                if self._ended:
                    return END  # type: ignore[no-any-return]
                if self._reader is not None:
                    raise ConfigError("Two readers are waiting on one iterator. Give it to one.")
                arrival = self._reader = Future()
                producer, self._producer = self._producer, None
            if producer is not None:
                producer.set_result(None)
            await (wait if timed else settled)(arrival)
        return self.items.popleft()


class BackgroundIterator(Generic[T]):
    """Starts `produce` at the first read, in the scopes that were in force when it was made.

    The producer has one task for its whole life, so whoever reads, from wherever, its cancel scopes
    and connections are opened and closed in one place.
    """

    def __init__(
        self, produce: Callable[[Channel[T]], Awaitable[None]], timed: bool = True
    ) -> None:
        self.channel: Channel[T] = Channel()
        self.ready = self.channel.items
        self._timed = timed
        self._produce = produce
        self._scopes = copy_context()
        self._outcome: Future[None] | None = None
        self._cancel: Callable[[], None] | None = None
        self._closed = self._was_left = False

    async def next(self) -> T:
        """The next item, or END. The producer's failure is raised after the items before it."""
        if self._was_left:
            raise ConfigError(
                "An earlier loop left this iterator before its end, which stopped it. To read it "
                "in parts, keep one `iter(...)` or `aiter(...)` of it, and read that."
            )
        if self._closed:
            return END  # type: ignore[no-any-return]
        try:
            await self.start()
            item = await self.channel.get(self._timed)
        except BaseException:
            self.stop()
            raise
        if item is END and self._outcome is not None and not self._closed:
            self._closed, self._cancel = True, None
            self._outcome.result()
        return item

    async def start(self) -> None:
        if self._outcome is not None or self._closed:
            return
        scopes, produce, channel = self._scopes, self._produce, self.channel

        async def job() -> None:  # it must not hold `self`, or a dropped iterator would run on
            adopt(scopes)
            await produce(channel)

        self._outcome, self._cancel = await spawn(job)
        self._outcome.add_done_callback(channel.end)

    def stop(self, left: bool = False) -> None:
        """Cancel the producer, without waiting for it. `left` is for a loop that has ended."""
        self._was_left |= left and not self._closed
        self._closed = True
        self.channel.items.clear()
        cancel, self._cancel = self._cancel, None
        if cancel is not None:
            cancel()

    async def close(self) -> None:
        self.stop()
        if self._outcome is not None:
            await settled(self._outcome)

    __del__ = stop


class Source(Protocol[T]):
    """What the two APIs' iterators read. Items in `ready` may be taken without `next`."""

    ready: deque[T]

    async def next(self) -> T: ...
    def stop(self, left: bool = False) -> None: ...
    async def close(self) -> None: ...


class AsyncStream(AsyncIterator[T]):
    """What `stream` and `map` return. Leaving its loop, closing or dropping it stops its work."""

    def __init__(self, feed: Source[T]) -> None:
        self._feed = feed

    def __aiter__(self) -> AsyncIterator[T]:
        return _AsyncLoop(self._feed)

    async def __anext__(self) -> T:
        if items := self._feed.ready:
            return items.popleft()
        try:
            item = await self._feed.next()
        except Exception as error:
            shorten(error)
            raise
        if item is END:
            raise StopAsyncIteration
        return item

    async def aclose(self) -> None:
        await self._feed.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


class _AsyncLoop(AsyncStream[T]):
    """What one `async for` holds. Leaving the loop drops it, even if the feed has a name."""

    def __aiter__(self) -> Self:
        return self

    def __del__(self) -> None:
        self._feed.stop(left=True)
