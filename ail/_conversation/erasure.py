"""When the work in hand began. Nothing that began before its user was erased may be stored."""

import math
import time
from contextvars import ContextVar

from ail._data.errors import StoreError

BEGAN: ContextVar[float | None] = ContextVar("ail.began", default=None)


def began() -> float:
    """The start of the outermost call, block, run or job under way, on the monotonic clock."""
    return BEGAN.get() or time.monotonic()


class UnderWay:
    """Makes a block one piece of work, which began now or at `since`, unless it is part of one."""

    def __init__(self, since: float = math.inf) -> None:
        self._since = since

    def __enter__(self) -> None:
        self._outer = BEGAN.get()
        BEGAN.set(min(began(), self._since))

    def __exit__(self, *exception: object) -> None:
        BEGAN.set(self._outer)


def erased_error() -> StoreError:
    return StoreError(
        "The user was erased after this work began, so what it made has been deleted with them. "
        "To serve them again, open a new context."
    )


class Erasures:
    """The users that were erased in this process, for what is kept outside any store."""

    def __init__(self) -> None:
        self._times: dict[str | None, float] = {}

    def note(self, user: str) -> None:
        self._times[user] = time.monotonic()

    def overtook(self, user: str | None) -> bool:
        """Whether the user was erased after the work in hand began."""
        return self._times.get(user, -math.inf) > began()
