"""A conversation's state as an immutable value, and the changes that lead from one to the next."""

import hashlib
import math
from typing import NamedTuple

from ail._data.messages import Checkpoint, Message

EVERYTHING = -1


class State(NamedTuple):
    entries: tuple[Message, ...] = ()
    checkpoint: Checkpoint | None = None


EMPTY = State()


class Change(NamedTuple):
    """Appends `entries`, or puts them in place of the first `replaces` entries, or of EVERYTHING.

    A partial replacement names the `digest` of what it replaces. If that has changed meanwhile, as
    when two workers compact at once, it does nothing.
    """

    entries: tuple[Message, ...]
    checkpoint: Checkpoint | None = None
    replaces: int = 0
    digest: str = ""
    began: float = math.inf  # when the work that made it began, where a store needs to know

    def apply(self, state: State) -> State:
        if self.replaces == 0:
            entries = state.entries + self.entries
        elif self.replaces == EVERYTHING:
            return State(self.entries, self.checkpoint)
        elif digest(state.entries[: self.replaces]) == self.digest:
            return State(self.entries + state.entries[self.replaces :])
        else:
            return state
        if self.checkpoint is not None and self.checkpoint.fits(entries):
            return State(entries, self.checkpoint)
        return State(entries, state.checkpoint)


def digest(entries: tuple[Message, ...]) -> str:
    """A fingerprint of entries. Stored conversations hold it, so it must never change."""
    fingerprint = hashlib.sha256()
    for entry in entries:
        text = f"{entry.role}:{len(entry.content)}:{entry.content}"
        fingerprint.update(text.encode(errors="surrogatepass"))
    return fingerprint.hexdigest()
