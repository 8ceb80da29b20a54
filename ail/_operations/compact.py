"""Replaces a conversation's turns with a summary."""

from ail._conversation import Conversation, Settings
from ail._errors import ContextOverflowError, UnreadableError
from ail._fencing import fence
from ail._messages import Message, Reply, estimate_tokens
from ail._operations.base import Operation, Turn
from ail._position import next_path
from ail._prompts import sections
from ail._reading.text import without_reasoning
from ail._transcript import Change, digest

FORMAT = (
    "Summarise the conversation briefly, in its own language. Keep every name, number, decision "
    "and open question."
)
SMALLEST_PART = 200


class Compact(Operation[str]):
    name = "compact"
    role = "You are a careful note-taker."

    def __init__(self, entries: list[Message]) -> None:
        self.text = "\n".join(f"{entry.role}: {entry.content}" for entry in entries)

    async def perform(self, turn: Turn) -> str:
        return await self._summary(turn, self.text)

    async def _summary(self, turn: Turn, text: str) -> str:
        frame = sections(("Conversation", fence(text)), ("Output Format", FORMAT))
        try:
            return await turn.read(turn.request(frame), _read)
        except ContextOverflowError:
            if len(text) < SMALLEST_PART:
                raise
        middle = len(text) // 2
        middle = text.rfind("\n", middle // 2, middle) + 1 or middle
        return "\n".join(
            [await self._summary(turn, part) for part in (text[:middle], text[middle:])]
        )


def _read(reply: Reply) -> str:
    summary = without_reasoning(reply.text).strip()
    if not summary:
        raise UnreadableError("it is empty")
    return summary


async def summarise(conversation: Conversation, keep: int = 0) -> bool:
    """Summarise all but the last `keep` entries, and what was remembered. False if that is none."""
    entries = conversation.state.entries
    entries = entries[: len(entries) - keep]
    spoken = [entry for entry in entries if entry.role != "background"]
    if not spoken:
        return False
    settings = conversation.settings
    aside = Conversation(conversation.engine, Settings(model=settings.model, user=settings.user))
    operation = Compact(spoken)
    summary = Message("summary", await Turn(aside, operation).perform(next_path()))
    kept = (*(entry for entry in entries if entry.role == "background"), summary)
    await conversation.commit(Change(kept, replaces=len(entries), digest=digest(entries)))
    return True


async def compact_if_long(conversation: Conversation) -> None:
    """Summarise once the turns pass `compact_at` tokens, keeping the latest ones word for word."""
    limit = conversation.settings.compact_at
    if limit is None:
        return
    entries = conversation.state.entries
    sizes = [0 if e.role == "background" else estimate_tokens(e.content) for e in entries]
    if sum(sizes) <= limit or all(e.role in ("background", "summary") for e in entries):
        return
    keep, room = 0, limit // 4
    for count, (entry, size) in enumerate(zip(reversed(entries), reversed(sizes), strict=True), 1):
        room -= size
        if room < 0:
            break
        if entry.role != "assistant":
            keep = count
    await summarise(conversation, keep)
