"""What each entry of a block must undo. It belongs to the task, since tasks may share a block."""

from contextvars import ContextVar
from typing import Generic, TypeVar

T = TypeVar("T")


class Entries(Generic[T]):
    """The current task's open blocks of one kind, each with its state."""

    def __init__(self, kind: str) -> None:
        self._open: ContextVar[tuple[tuple[object, T], ...]]
        self._open = ContextVar(f"ail.entered_{kind}", default=())

    def __contains__(self, block: object) -> bool:
        return any(each is block for each, _ in self._open.get())

    def push(self, block: object, state: T) -> None:
        self._open.set((*self._open.get(), (block, state)))

    def pop(self, block: object) -> T | None:
        """The state of the latest entry. None where a generator ends in a task that had none."""
        entries = self._open.get()
        for at in reversed(range(len(entries))):
            if entries[at][0] is block:
                self._open.set(entries[:at] + entries[at + 1 :])
                return entries[at][1]
        return None
