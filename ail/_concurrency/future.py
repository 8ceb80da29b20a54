"""A result that one thread or task provides and others wait for."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Future(Generic[T]):
    """Like `concurrent.futures.Future`, but holding no lock that Ctrl-C could leave held.

    A Future interrupted at the wrong moment would hang the event loop that goes on to complete it.
    """

    __slots__ = ("_callbacks", "_outcome")

    def __init__(self) -> None:
        self._outcome: tuple[Any, BaseException | None] | None = None
        self._callbacks: deque[Callable[[Future[T]], object]] = deque()

    def done(self) -> bool:
        return self._outcome is not None

    def set_result(self, value: T) -> None:
        """Only the first outcome counts."""
        self._outcome = self._outcome or (value, None)
        self._notify()

    def set_exception(self, error: BaseException | None) -> None:
        self._outcome = self._outcome or (None, error)
        self._notify()

    def set_from(self, function: Callable[..., T], *args: Any) -> None:
        """Take the outcome of a call."""
        try:
            self.set_result(function(*args))
        except BaseException as error:
            self.set_exception(error)

    def add_done_callback(self, callback: Callable[["Future[T]"], object]) -> None:
        self._callbacks.append(callback)
        if self._outcome is not None:
            self._notify()

    def _notify(self) -> None:
        while self._callbacks:
            try:
                callback = self._callbacks.popleft()
            except IndexError:  # another thread took the last
                return
            callback(self)

    def exception(self, timeout: float = -1) -> BaseException | None:
        """Block until it is done, or for `timeout` seconds, and return its error if it has one."""
        if self._outcome is None:
            latch = threading.Lock()
            latch.acquire()
            self.add_done_callback(lambda _: latch.release())
            latch.acquire(timeout=timeout)
        return self._outcome[1] if self._outcome else None

    def result(self) -> T:
        """Block until it is done, and return its value or raise its error."""
        if (error := self.exception()) is not None:
            raise error
        assert self._outcome is not None
        value: T = self._outcome[0]
        return value
