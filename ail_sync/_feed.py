"""`stream` and `map` as plain iterators."""

from collections.abc import Iterator
from typing import Self, TypeVar

from ail._concurrency.iterators import END, Source
from ail_sync._loop import run

T = TypeVar("T")


class SyncFeed(Iterator[T]):
    """An iterator that stops its work when its loop is left, or it is closed or dropped."""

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
