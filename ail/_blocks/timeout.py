"""`timeout`: a deadline for every call in a block."""

import math
import time
from datetime import timedelta
from types import TracebackType

import anyio

from ail._deadline import DEADLINE, Deadline
from ail._errors import ConfigError
from ail._patterns import regex
from ail._reading.text import half_width
from ail._tracing.spans import Scope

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


class Timeout:
    """With `async with`, the deadline also cancels the block's other awaits."""

    def __init__(self, duration: Duration) -> None:
        self._seconds = seconds_of(duration)
        self._deadline: Deadline | None = None

    def __enter__(self) -> None:
        if self._deadline is not None:
            raise ConfigError("This timeout is in use. Call ai.timeout() once for each block.")
        self._outer = DEADLINE.get()
        deadline = Deadline(time.monotonic() + self._seconds, self._seconds)
        self._deadline = deadline
        self._span = Scope("block", f"timeout {self._seconds:g} s").open()
        if self._outer is None or deadline.at < self._outer.at:
            DEADLINE.set(deadline)

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        deadline = self._leave()
        # A timeout that the block has caught and dealt with is not raised a second time.
        handled = deadline.reported or (self._outer is not None and self._outer.at <= deadline.at)
        if error is None and deadline.remaining <= 0 and not handled:
            raise deadline.error()

    def _leave(self) -> Deadline:
        deadline, self._deadline = self._deadline, None
        assert deadline is not None
        DEADLINE.set(self._outer)
        self._span.close()
        return deadline

    async def __aenter__(self) -> None:
        self.__enter__()
        deadline = DEADLINE.get()
        assert deadline is not None
        self._scope = anyio.move_on_after(deadline.remaining)
        self._scope.__enter__()
        self._in_force = deadline
        deadline.blocks.append(self._scope)

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._in_force.blocks.remove(self._scope)
        try:
            self._scope.__exit__(kind, error, traceback)
        except BaseException:
            self._leave()
            raise
        if self._scope.cancelled_caught:
            self._leave()
            raise self._in_force.error() from None
        self.__exit__(kind, error, traceback)
