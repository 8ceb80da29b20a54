"""`extract`: a typed value from text."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from ail._data.errors import ConfigError, ContextOverflowError
from ail._data.fencing import fenced
from ail._data.messages import Reply, estimate_tokens
from ail._data.proxy import resolved
from ail._data.wording import say
from ail._operations.base import Operation, OperationContext
from ail._operations.borrowed import guarded
from ail._operations.compact import size_of
from ail._operations.long_text import MOST_CHARS, SMALLEST_PART, CutOffError, LongText, smaller
from ail._operations.queries import Query, offer
from ail._operations.sort import Sort
from ail._text.conform import Source
from ail._text.examples import as_json, in_object
from ail._text.merging import PartSchema
from ail._text.phrases import NULL_TEXT
from ail._text.prompts import Text, instruction, render, sections, unfenced_data
from ail._text.schema import OutputSchema, Sorted, target_of
from ail._text.typed import read_typed

NOTED_CHARS = 4_000


def extraction(text: object, type: Any, hint: str, values: dict[str, object]) -> Operation[Any]:
    task = instruction("hint", hint, values, has_data=True)
    if not isinstance(type, Sorted):
        return Extract(text, target_of(type), task)
    source = resolved(text)
    if isinstance(source, Collection | Iterator) and not isinstance(source, str | bytes | Mapping):
        return Sort(source, task)
    return Extract(source, target_of([type.item]), task, sorts=True)


@dataclass(slots=True)
class Extraction(Query[Any]):
    """What value of the target type does the data hold? The instruction is the caller's hint."""

    target: OutputSchema
    document: str  # the data as it was given, with no fence


class Extract(Operation[Any]):
    name = "extract"
    role = "extract_role"
    prompt: str
    is_part = False

    def __init__(self, text: object, target: OutputSchema, hint: Text, sorts: bool = False) -> None:
        files = list(hint.attachments)
        self.document = unfenced_data(text, files)
        if len(self.document) > MOST_CHARS:
            raise ContextOverflowError(
                f"extract reads up to {MOST_CHARS:,} characters, and this text has "
                f"{len(self.document):,}. Divide it, and use ai.map."
            )
        self.can_split = len(files) == len(hint.attachments)
        if target.has_quotes and not self.can_split:
            raise ConfigError("ail.quoted cannot be checked in an image or a PDF. Pass its text.")
        self.source, self.attachments = fenced(self.document), tuple(files)
        self.target, self.hint, self.sorts = target, hint, sorts
        self.prompt = f"{self.source}\0{hint.text}"

    def _inputs(self, source: str) -> str:
        return sections(source=source or '""', extraction=self.hint.text or say("extract_task"))

    def example_answer(self, given: object, answer: object) -> str | None:
        return as_json(answer, self.target, given)

    def check_cut_off(self, reply: Reply) -> None:
        # Told to be briefer, a model would leave items out.
        is_long_list = self.target.has_lists and "[" in reply.text
        is_long_text = self.is_part or len(self.document) >= 2 * SMALLEST_PART
        if is_long_list and is_long_text and self.can_split:
            raise CutOffError("The list was cut off at the length limit.", reply.text)

    async def perform(self, context: OperationContext) -> Any:
        if context.make_room and self.can_split:
            if estimate_tokens(self.source) > size_of(context.history):
                context.make_room = None  # the history is not what would make it overflow
        try:
            value = await self._value(context)
        except (ContextOverflowError, CutOffError) as error:
            if not self.can_split:
                raise
            size = smaller(self.document, error)
        else:
            if context.conversation.records:
                context.record_note(self._inputs(self.source), fenced(render(value)))
            return value
        text = LongText(context, self.document, partial(self._ask, context), size)
        value = await text.value(self.target)
        if self.sorts:
            sort = Sort(value, self.hint)
            value = await sort.perform(context.on_behalf_of(sort))
        if context.conversation.records:
            room = min(text.size // 2, NOTED_CHARS)
            source, result = _clipped(self.document, room // 4), _clipped(render(value), room)
            context.record_note(self._inputs(source), result)
        return value

    async def _ask(
        self, context: OperationContext, passage: str, target: OutputSchema, note: str
    ) -> Any:
        task = f"{self.hint.text or say('extract_task')}\n{note}"
        step = Extract(passage, target, Text(task, self.hint.attachments))
        own = context.on_behalf_of(step)
        own.advice, step.is_part = context.advice, True
        if isinstance(target, PartSchema):  # the other steps ask for something else
            own.examples = [each for each in context.examples if self.example_answer(*each)]
        return await step._value(own, self.hint.text)

    async def _value(self, context: OperationContext, hint: str | None = None) -> Any:
        target, source, hint = self.target, self.source, self.hint.text if hint is None else hint
        query, features = Extraction(self.hint, source, target, self.document), context.features
        if answer := await offer(context, query):
            return answer.value
        constrained = "schema" in features
        frame = f"{self._inputs(source)}\n{output_sections(target, constrained)}"
        form = in_object if constrained and target.is_wrapped else str
        request = context.request(frame, form=form, schema=target.as_object)
        target = guarded(context, target, self.document, hint)
        reply = await context.send(request)
        # An agent may have learnt only from that reply what its server can do.
        if context.features != features and (answer := await offer(context, query)):
            return answer.value
        first = iter([True])
        # The hint may name a value too, as in 'Write "N/A" if there is none'.
        said = Source(f"{source}\n{hint}" if NULL_TEXT.search(hint) else source, self.document)
        return await context.read(
            request,
            lambda r: read_typed(r.text, target, said, constrained, wary=next(first, False)),
            reply,
        )


def _clipped(text: str, room: int) -> str:
    left_out = len(text) - room
    return fenced(say("clipped", start=text[:room], count=left_out) if left_out > 0 else text)


def output_sections(target: OutputSchema, constrained: bool) -> str:
    """The end of the frame. A constrained reply is an object, so that schema is the one shown."""
    schema = target.object_text if constrained else target.text
    quoting = f"\n{say('quote_format')}" if target.has_quotes else ""
    return sections(schema=schema, format=say("extract_format") + quoting)
