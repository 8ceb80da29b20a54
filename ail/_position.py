"""Names each call by its place in the program, whatever order concurrent branches run in."""

import itertools
from contextvars import ContextVar

Path = tuple[int, ...]


class Position:
    """Numbers the calls and blocks of one sequential strand."""

    __slots__ = ("_count", "path")

    def __init__(self, path: Path = ()) -> None:
        self.path = path
        self._count = itertools.count()

    def next(self) -> Path:
        return (*self.path, next(self._count))


POSITION: ContextVar[Position | None] = ContextVar("ail.position", default=None)
"""Set only where a call must be recognised when it runs again."""


def next_path() -> Path | None:
    position = POSITION.get()
    return None if position is None else position.next()


def enter_branch(parent: Path | None, index: int) -> None:
    """Give the current task a strand of its own under `parent`."""
    if parent is not None:
        POSITION.set(Position((*parent, index)))
