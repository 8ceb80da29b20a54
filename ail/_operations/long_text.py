"""`extract` from a text that is too long for one call: in parts, whose values are merged."""

import json
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from itertools import islice, pairwise
from typing import Any, TypeVar

from ail._concurrency.execution import gather
from ail._conversation.draft import Draft
from ail._data.errors import ContextOverflowError, ParseError, UnreadableError
from ail._data.messages import estimate_tokens
from ail._data.patterns import regex
from ail._data.wording import say
from ail._operations.base import OperationContext
from ail._operations.compact import size_of, summarise
from ail._operations.windows import WINDOW_CHARS, numbered
from ail._text.merging import PartSchema, Sightings, completed, merged, shows_an_edge
from ail._text.parts import Document, Span
from ail._text.quotes import quoted
from ail._text.schema import OutputSchema, target_of

T = TypeVar("T")
Ask = Callable[[str, OutputSchema, str], Awaitable[Any]]  # a passage, its target and a note

MOST_CHARS = 20_000_000
MOST_PARTS = 5_000
SMALLEST_PART = 200
AT_ONCE = 8
MOST_RIVALS = 12
_TOKENS = regex(r"(?<![\d,])(\d[\d,]{2,12})(?= (?:input )?tokens| maximum)")
_WRITTEN = regex(r'"([^"\\]*+)"(?!:)|"[^"]*+":|(\d{3,})')


class CutOffError(ParseError):
    """A list was longer than one reply may be."""


def smaller(passage: str, error: Exception) -> int:
    """The size to try next, from what a failure tells of the window or of how far a reply got."""
    size = most = min(len(passage) // 2, WINDOW_CHARS)
    if isinstance(error, CutOffError):
        last = [text or number for text, number in _WRITTEN.findall(error.raw)[-20:]]
        if (reach := max(map(passage.find, last), default=0)) > 0:
            size = max(reach * 2 // 3, most // 32)
    elif len(counts := [int(n.replace(",", "")) for n in _TOKENS.findall(str(error))[:2]]) == 2:
        size = len(passage) * min(counts) // max(*counts, 1) // 2  # the other half is the reply's
    if most < SMALLEST_PART:
        error.add_note("Even a short part of the text is too much, so splitting it cannot help.")
        raise error
    return max(min(size, most), SMALLEST_PART)


class LongText:
    """Parts are read in waves, so that which are made never depends on which finished first."""

    def __init__(self, context: OperationContext, text: str, ask: Ask, size: int) -> None:
        self.context, self.document, self.ask, self.size = context, Document(text), ask, size
        self._passages: list[Span] = []
        self._is_summarised = False

    async def value(self, whole: OutputSchema) -> Any:
        target = PartSchema(whole, self.document.text)
        found = await self._parts(target)
        seams: dict[Span, Any] = {}
        if whole.has_lists:
            await self._read_seams(target, found, seams)
            bridges = await _in_waves(
                partial(self._bridge, target, a, b)
                for a, b in pairwise(sorted(found))
                if not shows_an_edge(found[a], seams.get((b[0], a[1])), found[b])
            )
            found |= dict(filter(None, bridges))
            await self._read_seams(target, found, seams)
        self._passages = spans = sorted(found)
        overlaps = [seams.get((b[0], a[1])) for a, b in pairwise(spans)]
        data = None
        for part, (span, overlap) in enumerate(zip(spans, [None, *overlaps], strict=True)):
            data = merged(data, overlap, found[span], part)
        data = completed(await self._settled(data, ()), whole.schema, whole.schema)
        try:
            return whole.validated(data, self.document.text)
        except UnreadableError as error:
            raise ParseError(
                f"The text was read in {len(spans)} parts, and what they hold together does not "
                f"fit the type: {error}. It is in `.raw`. What may be absent needs `| None`.",
                json.dumps(data, ensure_ascii=False),
            ) from None

    async def _read(self, target: OutputSchema, span: Span) -> Any:
        return await self.ask(self.document.passage(span), target, say("part_task"))

    async def _read_seams(
        self, target: OutputSchema, found: dict[Span, Any], seams: dict[Span, Any]
    ) -> None:
        """Add to `seams` what each overlap of two parts holds when it is read alone."""
        spans = [(b[0], a[1]) for a, b in pairwise(sorted(found)) if found[b]]
        spans = [span for span in spans if span not in seams]
        values = await _in_waves(partial(self._read, target, span) for span in spans)
        seams.update(zip(spans, values, strict=True))

    async def _bridge(self, target: OutputSchema, a: Span, b: Span) -> tuple[Span, Any] | None:
        """One more part across the seam of two, if it holds anything."""
        size = self.size
        while span := self.document.across(a, b, size):
            try:
                value = await self._read(target, span)
            except (ContextOverflowError, CutOffError):
                size = size * 2 // 3
            else:
                return (span, value) if value else None
        return None

    async def _parts(self, target: OutputSchema) -> dict[Span, Any]:
        async def attempt(span: Span) -> Any:
            try:
                return await self._read(target, span)
            except (ContextOverflowError, CutOffError) as error:
                return error

        found: dict[Span, Any] = {}
        width = 1  # one part finds out whether a size fits, before the others are paid for
        while spans := list(islice(self.document.unread(found, self.size), width)):
            if len(self.document.text) > self.size * MOST_PARTS:
                raise ContextOverflowError(
                    f"This model reads about {self.size:,} characters at a time, so the text would "
                    f"make over {MOST_PARTS:,} parts. Divide it, or use a larger window."
                )
            results, width = await gather([partial(attempt, span) for span in spans]), AT_ONCE
            for span, result in zip(spans, results, strict=True):
                if not isinstance(result, Exception):
                    found[span] = result
                    continue
                passage, width = self.document.text[span[0] : span[1]], 1
                if isinstance(result, CutOffError) or not await self._shorten_history(passage):
                    self.size = min(self.size, smaller(passage, result))
        return found

    async def _shorten_history(self, passage: str) -> bool:
        """Show the parts a summary, if the history is what crowds them. It is never recorded."""
        context = self.context
        if self._is_summarised or size_of(context.history) <= estimate_tokens(passage):
            return False
        self._is_summarised = True
        await summarise(draft := Draft(context.conversation))
        context.history, context.checkpoint = draft.history, None
        return True

    async def _settled(self, data: Any, path: tuple[str, ...]) -> Any:
        if type(data) is dict:
            return {name: await self._settled(item, (*path, name)) for name, item in data.items()}
        if type(data) is not Sightings:
            return data
        if len(data) == 1:
            return data[0][0]
        field = f"`{'.'.join(path)}`" if path else say("whole_value")
        values = [json.dumps(value, ensure_ascii=False) for value, _ in data]
        if len(data) <= MOST_RIVALS:
            room = min(self.size // len(data) // 3, 500)
            passages = await _in_waves(partial(self._evidence, field, *each, room) for each in data)
            shown = numbered([f"{v}\n{p}" for v, p in zip(values, passages, strict=True)])
            number = await self.ask(shown, target_of(int | None), say("settle_task", field=field))
            if number in range(1, len(data) + 1) and passages[number - 1]:
                return data[number - 1][0]
        raise ParseError(
            f"Parts of the text disagree about {field}, and it does not settle which is right: "
            f"{', '.join(values)[:500]}. Say in the hint which counts, or ask for a list.",
            f"[{', '.join(values)}]",
        )

    async def _evidence(self, field: str, value: Any, part: int, room: int) -> str:
        """The words around a value. The model points them out, unless their place is plain."""
        passage, words = self.document.passage(self._passages[part]), str(value)
        if passage.count(words) != 1:
            note = say("evidence_task", field=field, value=json.dumps(value, ensure_ascii=False))
            words = await self.ask(passage, target_of(quoted(str) | None), note)
        at = passage.find(words) if words else -1
        return passage[max(at - room, 0) : at + min(len(words), room) + room] if at >= 0 else ""


async def _in_waves(jobs: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
    results: list[T] = []
    waiting = iter(jobs)
    while wave := list(islice(waiting, AT_ONCE)):
        results += await gather(wave)
    return results
