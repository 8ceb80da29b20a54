"""A conversation's state as an immutable value, and the changes that lead from one to the next."""

import hashlib
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from ail._data.messages import RE_ASK, Attachment, Checkpoint, Message, ToolCall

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

    @property
    def has_effects(self) -> bool:
        """Whether it tells of tools that have run, which must not be forgotten."""
        return not self.replaces and any(entry.role == "tool" for entry in self.entries)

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


def effects_in(entries: Iterable[Message]) -> tuple[Message, ...]:
    """The rounds of tool calls among these entries, each task's after the turn that set it."""
    kept: list[Message] = []
    task: list[Message] = []
    for entry in entries:
        if entry.tool_calls or entry.role == "tool":
            kept += [*task, entry]
            task = []
        elif entry.tool_call_id == RE_ASK:
            task.append(entry)
        elif entry.role == "user":
            task = [entry]
    return tuple(kept)


def digest(entries: tuple[Message, ...]) -> str:
    """A fingerprint of entries. Stored conversations hold it, so it must never change."""
    fingerprint = hashlib.sha256()
    for entry in entries:
        text = f"{entry.role}:{len(entry.content)}:{entry.content}"
        fingerprint.update(text.encode(errors="surrogatepass"))
    return fingerprint.hexdigest()


def entry_to_data(entry: Message) -> list[Any]:
    """The stored form: role, content, a pair for each file and, in a tool round, the rest."""
    files = ([file.media_type, file.data] for file in entry.attachments)
    rest = {
        "calls": [*map(list, entry.tool_calls)],
        "id": entry.tool_call_id,
        "native": entry.native,
    }
    rest = {name: value for name, value in rest.items() if value}
    return [entry.role, entry.content, *files, *([rest] if rest else ())]


def entry_from_data(data: list[Any]) -> Message:
    role, content, *files = data
    rest = files.pop() if files and isinstance(files[-1], dict) else {}
    attachments = tuple(Attachment(*file) for file in files)
    calls = tuple(ToolCall(*call) for call in rest.get("calls", ()))
    return Message(role, content, attachments, calls, rest.get("id", ""), rest.get("native"))
