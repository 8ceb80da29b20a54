"""One run of a `retry` block: what it changed, what it wrote, and what it must be told."""

from typing import NamedTuple, Protocol

from ail._data.fencing import fenced
from ail._data.messages import Attachment, Message
from ail._data.transcript import Change, effects_in
from ail._data.wording import Frames
from ail._scope import Path, scope
from ail._text.prompts import render


class Revisable(Protocol):
    """A conversation, whose changes during an attempt are provisional."""

    def discard(self, changes: list[Change]) -> None: ...
    async def settle(self, changes: list[Change]) -> None: ...
    async def commit(self, change: Change) -> None: ...


class Draft(NamedTuple):
    """What one generating call wrote, and its place within the block."""

    place: Path
    prompt: str
    output: object


class Done(NamedTuple):
    """Turns of an `act` in which tools ran, and its place within the block."""

    place: Path
    prompt: str
    user: str | None
    turns: tuple[Message, ...]


class Feedback(NamedTuple):
    """Why an attempt was rejected. With no `authors`, every generating call is told."""

    rejected: str
    reason: str
    has_files: bool
    authors: list[Draft]
    other_prompts: frozenset[str]
    done: list[Done]  # in all the attempts so far
    repeats: int  # how many of those there have been

    def worded(self, frames: Frames) -> str:
        rejected = frames.files_named(self.rejected) if self.has_files else self.rejected
        text = frames.sections(rejected=fenced(rejected), rejection=fenced(self.reason))
        return f"{text}\n{frames.say('retry')}"

    def concerns(self, place: Path, prompt: str) -> bool:
        # The prompt finds a call that has moved, and the place one whose prompt has changed.
        return not self.authors or any(
            (
                prompt == author.prompt
                and (place == author.place or prompt not in self.other_prompts)
            )
            or (place == author.place and prompt not in self.other_prompts)
            for author in self.authors
        )


class Attempt:
    def __init__(self, path: Path, feedback: Feedback | None, can_wait: bool) -> None:
        self.outer = current_attempt()
        # Whether the outermost block can wait for a store when it makes the changes final.
        self.can_wait: bool = self.outer.can_wait if self.outer else can_wait
        self.path = path
        self.feedback = feedback
        self.repeats: int = feedback.repeats if feedback else 0
        self.drafts: list[Draft] = []
        self.done: list[Done] = list(feedback.done) if feedback else []
        self.changes: dict[Revisable, list[Change]] = {}
        self.rejected = False
        self.accepted = False

    def advice(self, path: Path, prompt: str) -> list[Feedback]:
        """What this and the enclosing blocks have to tell the call at `path`."""
        advice = self.outer.advice(path, prompt) if self.outer else []
        if self.feedback and self.feedback.concerns(path[len(self.path) :], prompt):
            advice.append(self.feedback)
        return advice

    def wrote(self, path: Path, prompt: str, output: object) -> None:
        self.drafts.append(Draft(path[len(self.path) :], prompt, output))
        if self.outer:
            self.outer.wrote(path, prompt, output)

    def did(self, path: Path, prompt: str, user: str | None, turns: tuple[Message, ...]) -> None:
        self.done.append(Done(path[len(self.path) :], prompt, user, turns))
        if self.outer:
            self.outer.did(path, prompt, user, turns)

    def done_before(self, path: Path, prompt: str, user: str | None) -> tuple[Message, ...]:
        """The rounds that the `act` at `path` had in rejected attempts of this or outer blocks."""
        earlier = self.feedback.done if self.feedback else ()
        own = [each for each in earlier if each.user == user]
        # The prompt finds a call that has moved, and the place one whose prompt has changed.
        here = [each for each in own if each.place == path[len(self.path) :]]
        alike = [each for each in own if each.prompt == prompt]
        found = alike if alike and all(each.prompt != prompt for each in here) else here
        outer = self.outer.done_before(path, prompt, user) if self.outer else ()
        return (*outer, *(turn for each in found for turn in each.turns))

    async def accept(self) -> None:
        """Make the changes final, or leave that to the enclosing block."""
        self.accepted = True
        outer = _undecided(self.outer)
        for conversation, changes in self.changes.items():
            if outer is None:
                await conversation.settle(changes)
            elif outer.rejected:
                conversation.discard(changes)
            else:
                outer.changes.setdefault(conversation, []).extend(changes)

    async def keep_effects(self) -> None:
        """After a rejection, put back the tools that ran, or the next attempt would repeat them."""
        for conversation, changes in self.changes.items():
            added = (entry for change in changes if not change.replaces for entry in change.entries)
            if effects := effects_in(added):
                await conversation.commit(Change(effects, began=min(c.began for c in changes)))

    def reject(self, error: BaseException) -> Feedback:
        """Undo the changes, and say what the next attempt should be told."""
        self.rejected = True
        for conversation, changes in self.changes.items():
            conversation.discard(changes)
        content = getattr(error, "content", None)
        files: list[Attachment] = []
        rejected = "" if content is None else render(content, files)
        authors = self._authors(rejected)
        others = frozenset(d.prompt for d in self.drafts if not any(d is a for a in authors))
        reason = str(error) or type(error).__name__
        return Feedback(rejected, reason, bool(files), authors, others, self.done, self.repeats + 1)

    def _authors(self, rejected: str) -> list[Draft]:
        rejected = rejected.strip()
        texts = [(draft, render(draft.output, []).strip()) for draft in self.drafts if rejected]
        return [draft for draft, text in texts if text == rejected] or [
            draft for draft, text in texts if text and (text in rejected or rejected in text)
        ]


def current_attempt() -> Attempt | None:
    """The attempt that a change made now belongs to. A stream may outlive an accepted one."""
    return _undecided(scope().attempt)


def _undecided(attempt: Attempt | None) -> Attempt | None:
    while attempt is not None and attempt.accepted:
        attempt = attempt.outer
    return attempt
