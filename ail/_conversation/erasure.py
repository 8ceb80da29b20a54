"""When the work in hand began. Nothing that began before its user was erased may be stored."""

import math
import time

from ail._data.errors import StoreError
from ail._scope import ScopeChange, scope


def began() -> float:
    """The start of the outermost call, block, run or job under way, on the monotonic clock."""
    return scope().began or time.monotonic()


def under_way(since: float = math.inf) -> ScopeChange:
    """A block of work that began now, at `since`, or with the work that it is part of."""
    return ScopeChange(began=min(began(), since))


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
