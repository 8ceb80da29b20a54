"""Replaces a conversation's turns with a summary."""

from ail._conversation.attempt import current_attempt
from ail._conversation.conversation import Conversation
from ail._data.errors import ContextOverflowError, UnreadableError
from ail._data.fencing import fence
from ail._data.messages import Message, Reply, estimate_tokens
from ail._data.transcript import Change, State, digest
from ail._data.wording import say
from ail._operations.base import Operation, OperationContext
from ail._scope import next_path
from ail._text.prompts import sections
from ail._text.text import without_reasoning

SMALLEST_PART = 200


class Compact(Operation[str]):
    name = "compact"
    role = "compact_role"

    def __init__(self, entries: list[Message]) -> None:
        self.entries = entries

    async def perform(self, context: OperationContext) -> str:
        named = context.conversation.settings.frames.files_named
        lines = (
            f"{e.role}: {named(e.content) if e.attachments else e.content}" for e in self.entries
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


class Compaction:
    """Summaries of a conversation that take effect only with the work that they made room for."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._state = conversation.state
        self._changes: list[Change] = []

    @property
    def view(self) -> Conversation:
        """The conversation as it will be, to make requests from."""
        if not self._changes:
            return self._conversation
        view = self._conversation.branch()
        view.state = State(self._conversation.preface + self._state.entries)
        return view

    async def summarise(self, keep: int = 0) -> Conversation | None:
        """The view with all but the last `keep` entries summarised. None if there are no others.

        What was remembered stays as it is.
        """
        entries = self._state.entries[: len(self._state.entries) - keep]
        spoken = [entry for entry in entries if entry.role != "background"]
        if not spoken:
            return None
        aside = self._conversation.aside()
        summary = Message(
            "summary", await OperationContext(aside, Compact(spoken)).perform(next_path())
        )
        kept = (*(entry for entry in entries if entry.role == "background"), summary)
        self._changes.append(Change(kept, replaces=len(entries), digest=digest(entries)))
        self._state = self._changes[-1].apply(self._state)
        return self.view

    async def if_long(self) -> None:
        """Summarise once the turns pass `compact_at` tokens, keeping the latest word for word."""
        limit, entries = self._conversation.settings.compact_at, self._state.entries
        if limit is None:
            return
        sizes = [0 if e.role == "background" else estimate_tokens(e.content) for e in entries]
        if sum(sizes) <= limit or all(e.role in ("background", "summary") for e in entries):
            return
        keep, room = 0, limit // 4
        for count, (entry, size) in enumerate(zip(entries[::-1], sizes[::-1], strict=True), 1):
            room -= size
            if room < 0:
                break
            if entry.role != "assistant":
                keep = count
        await self.summarise(keep)

    async def commit(self, change: Change | None = None) -> None:
        """Record the summaries and `change`: all of them or, if the store fails, none."""
        changes = self._changes if change is None else [*self._changes, change]
        if len(changes) > 1 and current_attempt() is None:
            return await self._conversation.settle(changes)
        for each in changes:
            await self._conversation.commit(each)


async def summarise(conversation: Conversation) -> None:
    compaction = Compaction(conversation)
    await compaction.summarise()
    await compaction.commit()
