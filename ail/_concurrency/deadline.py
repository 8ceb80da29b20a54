"""The deadline in force, and how a wait on the event loop honours it."""

import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import anyio

from ail._data.errors import TimeoutError

T = TypeVar("T")


@dataclass(slots=True)
class Deadline:
    """The end of one `timeout` block."""

    at: float
    seconds: float
    blocks: list[anyio.CancelScope] = field(default_factory=list)
    reported: bool = False
    outer: "Deadline | None" = None

    @property
    def remaining(self) -> float:
        return self.at - time.monotonic()

    def error(self) -> TimeoutError:
        self.reported = True
        return TimeoutError(f"The timeout of {self.seconds:g} s has passed.")


DEADLINE: ContextVar[Deadline | None] = ContextVar("ail.deadline", default=None)


def check_deadline() -> None:
    """Raise `TimeoutError` if the deadline in force has passed."""
    deadline = DEADLINE.get()
    if deadline is not None and deadline.remaining <= 0:
        raise deadline.error()


async def before_deadline(
    deadline: Deadline, function: Callable[..., Awaitable[T]], *args: Any
) -> T:
    """Await `function(*args)`, cancelling it and raising `TimeoutError` at the deadline."""
    try:
        with anyio.move_on_after(deadline.remaining):
            result = await function(*args)
            if deadline.remaining > 0:
                return result
    except anyio.get_cancelled_exc_class():
        # An async block is cancelled at the same moment. Its `except AIError` must still work.
        if not any(block.cancel_called for block in deadline.blocks):
            raise
    raise deadline.error()
