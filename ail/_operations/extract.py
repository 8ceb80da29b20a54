"""`extract`: a typed value from text."""

from typing import Any

from ail._errors import UnreadableError
from ail._fencing import fenced
from ail._messages import Reply
from ail._operations.base import Operation, Turn
from ail._operations.evidence import needs_help
from ail._operations.optional_fields import OptionalFields, optional_text_fields
from ail._operations.sort import Sort
from ail._pending import resolved
from ail._prompts import Text, data, instruction, render, sections
from ail._reading.loose_json import find_json
from ail._reading.typed import read_typed
from ail._types import Sorted, Target, target_of

FORMAT = "Return only a valid JSON object matching the schema. Raw JSON, no markdown."
DEFAULT_TASK = "Extract the data that the schema describes."


def extraction(text: object, type: Any, hint: str, values: dict[str, object]) -> Operation[Any]:
    task = instruction("hint", hint, values)
    if not isinstance(type, Sorted):
        return Extract(text, type, task)
    source = resolved(text)
    if isinstance(source, list | tuple):
        return Sort(source, task)
    return Extract(source, [type.item], task)


class Extract(Operation[Any]):
    name = "extract"
    role = "You are a precise data extractor. Return valid JSON only."
    prompt: str

    def __init__(self, text: object, type: Any, hint: Text) -> None:
        self.target = target_of(type)
        self.source = data(text, hint.attachments)
        self.hint = hint.text
        self.attachments = self.source.attachments
        self.prompt = sections(
            ("Source Text", self.source.text or '""'),
            ("Extraction Task", hint.text or DEFAULT_TASK),
        )

    async def perform(self, turn: Turn) -> Any:
        optional = optional_text_fields(self.target.as_object) if turn.supports("scoring") else []
        if optional and not self.target.is_wrapped and await needs_help(turn):
            value = await self._with_evidence(turn, optional)
        else:
            target, constrained = self.target, turn.supports("schema")
            request = turn.request(
                f"{self.prompt}\n{output_sections(target, constrained)}", schema=target.as_object
            )
            value = await turn.read(
                request, lambda r: read_typed(r.text, target, self.source.text, constrained)
            )
        if turn.conversation.records:
            turn.record_note(self.prompt, fenced(render(value)))
        return value

    async def _with_evidence(self, turn: Turn, optional: list[str]) -> Any:
        fields = await OptionalFields.weighed(turn, self.source.text, optional)
        schema = fields.schema(self.target.as_object)

        def read(reply: Reply) -> Any:
            values, _ = find_json(reply.text)
            if len(values) != 1 or not isinstance(values[0], dict):
                raise UnreadableError("it is not one JSON object")
            return self.target.build(fields.sifted(values[0]))

        wanted = "; ".join(
            f"{name} ({field['description']})" if "description" in field else name
            for name in schema["properties"]
            for field in [self.target.as_object["properties"][name]]
        )
        task = f"Copy the words of the text that give these, as JSON: {wanted}"
        frame = f'Text: "{self.source.text}"\n\n{self.hint}\n{task}'
        return await turn.read(
            turn.request(frame, schema=schema), read, None if wanted else Reply("{}")
        )


def output_sections(target: Target, constrained: bool) -> str:
    """The end of the frame. A constrained reply is an object, so that schema is the one shown."""
    schema = target.object_text if constrained else target.text
    return f"[Target Schema]\n{schema}\n[Output Format]\n{FORMAT}"
