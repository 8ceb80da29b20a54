"""`extract`: a typed value from text."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ail._data.fencing import fenced
from ail._data.proxy import resolved
from ail._data.wording import say
from ail._operations.base import Operation, OperationContext
from ail._operations.queries import Query, offer
from ail._operations.sort import Sort
from ail._text.phrases import NULL_TEXT
from ail._text.prompts import Text, data, instruction, render, sections
from ail._text.schema import OutputSchema, Sorted, target_of
from ail._text.typed import read_typed


def extraction(text: object, type: Any, hint: str, values: dict[str, object]) -> Operation[Any]:
    task = instruction("hint", hint, values, has_data=True)
    if not isinstance(type, Sorted):
        return Extract(text, type, task)
    source = resolved(text)
    if isinstance(source, Collection | Iterator) and not isinstance(source, str | bytes | Mapping):
        return Sort(source, task)
    return Extract(source, [type.item], task)


@dataclass(slots=True)
class Extraction(Query[Any]):
    """What value of the target type does the data hold? The instruction is the caller's hint."""

    target: OutputSchema


class Extract(Operation[Any]):
    name = "extract"
    role = "extract_role"
    prompt: str

    def __init__(self, text: object, type: Any, hint: Text) -> None:
        self.target = target_of(type)
        self.source = data(text, hint.attachments)
        self.hint = hint
        self.attachments = self.source.attachments
        self.prompt = f"{self.source.text}\0{hint.text}"

    def _inputs(self) -> str:
        task = self.hint.text or say("extract_task")
        return sections(source=self.source.text or '""', extraction=task)

    async def perform(self, context: OperationContext) -> Any:
        value = await self._value(context)
        if context.conversation.records:
            context.record_note(self._inputs(), fenced(render(value)))
        return value

    async def _value(self, context: OperationContext) -> Any:
        target, source, hint = self.target, self.source.text, self.hint.text
        query, features = Extraction(self.hint, source, target), context.features
        if answer := await offer(context, query):
            return answer.value
        constrained = "schema" in features
        frame = f"{self._inputs()}\n{output_sections(target, constrained)}"
        reply = await context.send(request := context.request(frame, schema=target.as_object))
        # An agent may have learnt only from that reply what its server can do.
        if context.features != features and (answer := await offer(context, query)):
            return answer.value
        first = iter([True])
        # The hint may name a value too, as in 'Write "N/A" if there is none'.
        said = f"{source}\n{hint}" if NULL_TEXT.search(hint) else source
        return await context.read(
            request,
            lambda r: read_typed(r.text, target, said, constrained, wary=next(first, False)),
            reply,
        )


def output_sections(target: OutputSchema, constrained: bool) -> str:
    """The end of the frame. A constrained reply is an object, so that schema is the one shown."""
    schema = target.object_text if constrained else target.text
    return sections(schema=schema, format=say("extract_format"))
