"""The blocking forms of what a runtime hands out: its iterators, memory and stored things."""

import functools
import sys
from collections.abc import Callable, Coroutine, Iterator, MappingView
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from ail._blocks.map import Map
from ail._concurrency.iterators import END, Source
from ail._memory.api import AsyncMemory
from ail._runtime.skills import AsyncRuns
from ail._runtime.stored import AsyncArchive, AsyncInbox
from ail._text.prompts import OMITTED
from ail_sync._loop import run

T = TypeVar("T")
P = ParamSpec("P")


def forward(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    """A blocking method that runs an async one on `self._async`, with its signature and text."""

    @functools.wraps(method)
    def blocking(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run(method(self._async, *args, **kwargs))

    return blocking


class _Blocking(Generic[T]):
    def __init__(self, counterpart: T) -> None:
        self._async = counterpart


class Memory(_Blocking[AsyncMemory]):
    """Facts that outlast a conversation. Under `context(user=...)` they are that user's alone."""

    save = forward(AsyncMemory.save)
    delete = forward(AsyncMemory.delete)
    search = forward(AsyncMemory.search)

    @overload
    def get(self, key: str) -> str: ...
    @overload
    def get(self, key: str, default: T) -> str | T: ...
    def get(self, key: str, default: Any = OMITTED) -> Any:
        """What was saved under `key`. Without `default`, a missing key raises a `KeyError`."""
        return run(self._async.get(key, default))


class Archive(_Blocking[AsyncArchive]):
    """The stored conversations of `user`, who is by default the current context's."""

    read = forward(AsyncArchive.read)
    delete = forward(AsyncArchive.delete)
    list = forward(AsyncArchive.list)


class Inbox(_Blocking[AsyncInbox]):
    """The questions that durable runs are waiting on, for `user`: by default the context's."""

    answer = forward(AsyncInbox.answer)
    list = forward(AsyncInbox.list)


class Runs(_Blocking[AsyncRuns]):
    """The durable runs of `user`, who is by default the current context's."""

    cancel = forward(AsyncRuns.cancel)
    result = forward(AsyncRuns.result)
    list = forward(AsyncRuns.list)


class Stream(Iterator[T]):
    """What `stream` and `map` return. Leaving its loop, closing or dropping it stops its work."""

    def __init__(self, feed: Source[T]) -> None:
        self._feed = feed

    def __iter__(self) -> Iterator[T]:
        try:
            while True:
                yield self.__next__()
        except StopIteration:
            return
        finally:
            self._feed.stop(left=True)

    def __next__(self) -> T:
        if items := self._feed.ready:
            return items.popleft()
        item = run(self._feed.next())
        if item is END:
            raise StopIteration
        return item

    def close(self) -> None:
        run(self._feed.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@MappingView.register  # of the things with a length, polars reads only these without indexing
class SizedStream(Stream[T]):
    """A map whose `len` is the number of results to come, which pandas asks of a new column."""

    _feed: Map

    def __len__(self) -> int:
        return self._feed.unread + len(self._feed.ready)

    @functools.cached_property
    def __array_struct__(self) -> object:
        """For `df.loc[...] =`, which would else put this object in each cell. With `__array__`,
        pandas would no longer make columns of records, nor find a column's type.
        """
        try:
            values = list(self)
        except AttributeError as error:  # numpy would take it to mean that this attribute is absent
            raise RuntimeError(f"The mapped function raised {error!r}.") from error
        self._feed.ready.extend(values)  # pandas may go on to iterate
        is_numbers = set(map(type, values)) in ({bool}, {int}, {float}, {int, float})
        numpy = sys.modules["numpy"]
        array = numpy.array(values) if is_numbers else numpy.fromiter(values, object)
        return array.__array_struct__
