"""Replaces a conversation's turns with a summary."""

from collections.abc import Callable, Iterable

from ail._conversation.conversation import Conversation
from ail._conversation.draft import Draft
from ail._data.errors import ContextOverflowError, UnreadableError
from ail._data.fencing import fence, fenced
from ail._data.messages import Message, Reply, estimate_tokens
from ail._data.results import ToolUse
from ail._data.transcript import Change, digest
from ail._data.wording import say
from ail._operations.base import Operation, OperationContext
from ail._scope import next_path
from ail._text.prompts import render, sections
from ail._text.text import without_reasoning

SMALLEST_PART = 200
LISTED_CHARS = 100


class Compact(Operation[str]):
    name = "compact"
    role = "compact_role"

    def __init__(self, entries: list[Message]) -> None:
        self.entries = entries

    async def perform(self, context: OperationContext) -> str:
        named = context.conversation.settings.frames.files_named
        lines = (
            f"{e.role}: {named(e.content) if e.attachments else e.content}"
            + "".join(f" {call.name}({call.arguments})" for call in e.tool_calls)
            for e in self.entries
        )
        return await self._summary(context, "\n".join(lines))

    async def _summary(self, context: OperationContext, text: str) -> str:
        frame = sections(conversation=fence(text), format=say("compact_format"))
        try:
            return await context.read(context.request(frame), _read)
        except ContextOverflowError:
            if len(text) < SMALLEST_PART:
                raise
        middle = len(text) // 2
        middle = text.rfind("\n", middle // 2, middle) + 1 or middle
        return "\n".join(
            [await self._summary(context, part) for part in (text[:middle], text[middle:])]
        )


def _read(reply: Reply) -> str:
    summary = without_reasoning(reply.text).strip()
    if not summary:
        raise UnreadableError("why_empty")
    return summary


def size_of(entries: Iterable[Message]) -> int:
    """The estimated tokens of all that a summary could replace."""
    return sum(
        estimate_tokens(entry.content + "".join(call.arguments for call in entry.tool_calls))
        for entry in entries
        if entry.role != "background"
    )


async def summarise(draft: Draft, keep: int = 0) -> Conversation | None:
    """The view with all but the last `keep` entries summarised. None if there are no others."""
    entries = draft.state.entries[: len(draft.state.entries) - keep]
    if all(entry.role == "background" for entry in entries):
        return None
    await _replace(draft, entries, entries)
    return draft.view


async def _replace(
    draft: Draft, old: tuple[Message, ...], told: Iterable[Message], *after: Message
) -> None:
    """Put a summary of `told`, and `after`, in place of `old`. What was remembered stays."""
    operation = Compact([entry for entry in told if entry.role != "background"])
    text = await OperationContext(draft.conversation.aside(), operation).perform(next_path())
    kept = (*(entry for entry in old if entry.role == "background"), Message("summary", text))
    draft.add(Change(kept + after, replaces=len(old), digest=digest(old)))


async def summarise_if_long(draft: Draft) -> None:
    """Summarise once the turns pass `compact_at` tokens, keeping the latest word for word."""
    limit, entries = draft.conversation.settings.compact_at, draft.state.entries
    if limit is None or size_of(entries) <= limit:
        return
    if not all(entry.role in ("background", "summary") for entry in entries):
        await summarise(
            draft, _latest(entries, limit, lambda e: e.role not in ("assistant", "tool"))
        )


def _latest(entries: tuple[Message, ...], limit: int, can_start: Callable[[Message], bool]) -> int:
    """How many of the last entries fit in a quarter of `limit`."""
    keep, room = 0, limit // 4
    for count, entry in enumerate(reversed(entries), 1):
        room -= size_of([entry])
        if room < 0:
            break
        keep = count if can_start(entry) else keep
    return keep


async def summarise_task(draft: Draft, length: int, limit: int, uses: list[ToolUse]) -> int | None:
    """Summarise all but the goal and the latest rounds of a task that has had `length` turns.

    Returns how many of those are left, or None if nothing could be summarised. The calls are listed
    beside the summary, since a model may leave out that a refund has been made.
    """
    entries = draft.state.entries
    goal_at = len(entries) - length - 1
    rounds = entries[goal_at + 1 :]
    last = next((count for count, turn in enumerate(rounds[::-1], 1) if turn.tool_calls), 0)
    keep = max(last, _latest(rounds, limit, lambda turn: bool(turn.tool_calls)))
    old, earlier = entries[: len(entries) - keep], entries[:goal_at]
    roles = {entry.role for entry in earlier} - {"background"}
    if keep == length and (not roles or ("summary" in roles and roles <= {"summary", "note"})):
        return None
    lines: list[str] = []
    room = limit // 8
    for use in reversed(uses):
        outcome = (
            render(use.result, []) if use.error is None else say("tool_error", error=use.error)
        )
        call = f"{use.name}({render(use.args)[:LISTED_CHARS]})"
        line = fenced(say("tool_returned", call=call, output=outcome[:LISTED_CHARS]))
        if (room := room - estimate_tokens(line)) < 0:
            break
        lines.append(line)
    notes = [Message("note", sections(tool_calls="\n".join(lines[::-1])))] if lines else []
    await _replace(draft, old, earlier if keep == length else old, *notes, entries[goal_at])
    return keep
