"""`timeout`: a deadline for every call in a block."""

import math
import time
from datetime import timedelta
from typing import Self

import anyio

from ail._calls.tracing.spans import ActiveSpan
from ail._concurrency.deadline import DEADLINE, Deadline
from ail._data.errors import ConfigError
from ail._data.patterns import regex
from ail._scope import SharedBlock, scope
from ail._text.text import half_width

Duration = str | float | timedelta

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = regex(r"(\d+\.?\d*|\.\d+) *(ms|s|m|h|d)?")


def seconds_of(duration: Duration) -> float:
    seconds = math.nan
    if isinstance(duration, timedelta):
        seconds = duration.total_seconds()
    elif isinstance(duration, str):
        if found := _DURATION.fullmatch(half_width(duration).strip().lower()):
            seconds = float(found[1]) * _UNITS[found[2] or "s"]
    elif isinstance(duration, int | float) and not isinstance(duration, bool):
        seconds = duration
    if not seconds >= 0:
        raise ConfigError(
            f"{duration!r} is not a duration. "
            'Use "500ms", "30s", "2m", "1h", seconds or a timedelta.'
        )
    return seconds


class Timeout(SharedBlock):
    """Each entry has its own deadline. With `async with`, it also cancels the block's awaits."""

    def __init__(self, duration: Duration) -> None:
        self._seconds = seconds_of(duration)

    def _open(self) -> "_Entry":
        return _Entry(self._seconds)

    def _close(self, opened: "_Entry", error: BaseException | None) -> None:
        opened.leave(error)

    async def __aenter__(self) -> Self:
        self.__enter__()
        entry: _Entry = scope().entered[-1][1]
        entry.scope = anyio.move_on_after(entry.in_force.remaining).__enter__()
        entry.in_force.blocks.append(entry.scope)
        return self


class _Entry:
    def __init__(self, seconds: float) -> None:
        self.outer = outer = DEADLINE.get()
        self.own = own = Deadline(time.monotonic() + seconds, seconds, outer=outer)
        self.in_force = own if outer is None or own.at < outer.at else outer
        self.scope: anyio.CancelScope | None = None
        self.span = ActiveSpan("block", f"timeout {seconds:g} s").open()
        DEADLINE.set(self.in_force)

    def leave(self, error: BaseException | None) -> None:
        DEADLINE.set(self.outer)
        self.span.close()
        if self.scope is not None:
            self.in_force.blocks.remove(self.scope)
            self.scope.__exit__(None if error is None else type(error), error, None)
            if self.scope.cancelled_caught:
                timeout = self.in_force.error()
                timeout.calls = getattr(error, "calls", ())
                raise timeout from None
        # A timeout that the block has caught and dealt with is not raised a second time.
        own = self.own
        if error is None and own is self.in_force and own.remaining <= 0 and not own.reported:
            raise own.error()
