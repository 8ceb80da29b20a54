"""`Runtime(rate=...)`: spaces calls evenly, and slows them all after a 429."""

import re
import time
from collections.abc import Sequence
from typing import Protocol

from ail._concurrency.after_fork import ProcessLock
from ail._concurrency.execution import sleep
from ail._concurrency.fair_lock import FairLock
from ail._data.errors import ConfigError
from ail._data.patterns import regex
from ail._scope import scope
from ail._text.text import half_width

CATCH_UP_SECONDS = 0.01  # a sleep overshoots, and this much of that is made up
SLOWEST = 16.0
RECOVERY = 0.97

_PERIODS = {
    "s": 1,
    "sec": 1,
    "second": 1,
    "m": 60,
    "min": 60,
    "minute": 60,
    "h": 3600,
    "hour": 3600,
    "d": 86400,
    "day": 86400,
}
_RATE = regex(r"(\d[\d_]*(?:\.\d+)?)(k|m)? *(calls?|requests?|tokens?)? */ *([a-z]+)")


class Timetable(Protocol):
    async def book(self, seconds: float, at_least: float = 0.0) -> float:
        """Take `seconds` of the schedule, no sooner than `at_least` from now. Returns the wait."""


class _LocalTimetable:
    def __init__(self) -> None:
        self._free_at = 0.0
        self._lock = ProcessLock()

    async def book(self, seconds: float, at_least: float = 0.0) -> float:
        with self._lock:
            now = time.monotonic()
            start = max(self._free_at, now + at_least - CATCH_UP_SECONDS)
            self._free_at = start + seconds
        return start - now


class RateLimiter:
    def __init__(self, rate: str | Sequence[str]) -> None:
        self._per_call = self._per_token = 0.0
        parts = re.split(r"[,;](?!\d{3}\b)", half_width(rate)) if isinstance(rate, str) else rate
        for part in parts if isinstance(parts, Sequence) and parts else [parts]:
            found = _RATE.fullmatch(half_width(str(part)).strip().lower().replace(",", ""))
            if not found or found[4] not in _PERIODS or not float(found[1]):
                raise ConfigError(
                    f'{part!r} is not a rate. Write "500/m", or "500/m, 200k tokens/m".'
                )
            interval = _PERIODS[found[4]] / (
                float(found[1]) * {"k": 1e3, "m": 1e6, None: 1}[found[2]]
            )
            if (found[3] or "").startswith("token"):
                self._per_token = max(self._per_token, interval)
            else:
                self._per_call = max(self._per_call, interval)
        self._local = _LocalTimetable()
        self._gate = FairLock()
        self._stretch = 1.0
        self._slowed_until = 0.0

    @property
    def _timetable(self) -> Timetable:
        return scope().timetable or self._local

    def _share(self, tokens: int) -> float:
        return max(self._per_call, tokens * self._per_token)

    async def take(self, tokens: int) -> None:
        """Wait for this call's turn. Only the first in line books, so a slowdown reaches all."""
        async with self._gate:
            timetable = self._timetable
            share = self._share(tokens) * self._stretch
            delay = await timetable.book(share)
            try:
                if delay > 0:
                    await sleep(delay)
                if (pause := self._slowed_until - time.monotonic()) > 0:
                    await sleep(pause)
            except BaseException:  # or calls that time out in line would push back all later ones
                await timetable.book(-share)
                raise

    async def settle(self, expected: int, used: int) -> None:
        """Account for a call that succeeded."""
        self._stretch = max(1.0, self._stretch * RECOVERY)
        if extra := self._share(used) - self._share(expected):
            await self._timetable.book(extra)

    async def slow_down(self, seconds: float) -> None:
        """Pause everyone and halve the rate, once for the many 429s of one moment."""
        now = time.monotonic()
        if now >= self._slowed_until:
            self._stretch = min(SLOWEST, self._stretch * 2)
        self._slowed_until = max(self._slowed_until, now + max(seconds, self._per_call))
        await self._timetable.book(0, at_least=seconds)
