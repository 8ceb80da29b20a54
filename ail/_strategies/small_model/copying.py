"""`extract` for a small model, which would copy from a schema in its prompt, or invent."""

from contextlib import suppress
from itertools import chain
from typing import Any

from ail._data.errors import UnreadableError
from ail._data.fencing import fenced
from ail._data.messages import JSONSchema, Reply
from ail._data.wording import say
from ail._operations.base import OperationContext
from ail._operations.borrowed import guarded
from ail._operations.extract import Extraction
from ail._operations.queries import Answer
from ail._strategies.small_model.evidence import is_small_model
from ail._strategies.small_model.grounding import Grounding, choices_of, kind_of
from ail._strategies.small_model.turns import after_turns
from ail._text.conform import Source
from ail._text.escapes import with_copied_backslashes
from ail._text.examples import in_object, left_out
from ail._text.loose_json import find_json
from ail._text.prompts import render

OUTLINED_LEVELS = 3
_KINDS: dict[str | None, str] = {
    "number": "small_number",
    "date": "small_date",
    "time": "small_time",
    "date-time": "small_moment",
}
_ISO = {"date": "YYYY-MM-DD", "time": "HH:MM:SS", "date-time": "YYYY-MM-DDTHH:MM:SS"}


async def by_copying(context: OperationContext, query: Extraction) -> Answer[Any] | None:
    """The schema is left out of the prompt, so the agent must be able to enforce it."""
    if not (context.supports("schema") and await is_small_model(context)):
        return None
    text, hint = query.data, query.instruction.text
    target = guarded(context, query.target, query.document, hint)
    # Held to a grammar, such a model starts an open dict badly, unless it lies inside an object.
    wrap = target.is_wrapped or "properties" not in target.as_object
    whole, source = target.rooted(wrap), Source(text, query.document)
    ground = Grounding(whole, source, f"{context.conversation.settings.system} {hint} {whole}")
    schema = ground.held(whole)

    def parsed(reply: Reply) -> Any:
        values, _ = find_json(with_copied_backslashes(reply.text, text))
        if len(values) != 1 or not isinstance(values[0], dict):
            raise UnreadableError("why_not_one_object")
        if wrap and schema["properties"] and list(values[0]) != ["value"]:
            raise UnreadableError("why_unwrapped")
        return values[0]

    def built(data: Any, again: Any) -> Any:
        data = ground.sifted(data, again, whole)
        return target.build(data["value"] if wrap else data, source)

    async def ask(step: int) -> tuple[Any, Any]:
        def read(reply: Reply) -> tuple[Any, Any]:
            return (data := parsed(reply)), built(data, data)

        fields = _outline(whole, ground, step)

        def frame(data: str) -> str:
            return say("small_extract", data=data, hint=hint, fields=fields).lstrip()

        turns = [
            (frame(fenced(render(given))), in_object(answer) if wrap else answer)
            for given, answer in context.fitting_examples()
        ]
        request = after_turns(context.request(frame(text), form=left_out, schema=schema), turns)
        return await context.read(request, read, None if fields else Reply("{}"))

    data, value = await ask(1)
    # With nothing to go on, such a model takes the first option. So a choice that the source does
    # not name counts only if it is made again with the options reversed.
    if ground.sifted(data, None, whole) != ground.sifted(data, data, whole):
        again, _ = await ask(-1)
        with suppress(UnreadableError):  # a validator may insist on the choice
            value = built(data, again)
    return Answer(value)


def _outline(
    record: JSONSchema, ground: Grounding, step: int, levels: int = OUTLINED_LEVELS
) -> str:
    """Such as `name; size (in cm) (a number); mood (good or bad); address (street; city)`."""
    entries = []
    for name, field in ground.asked(record).items():
        notes = [field.get("description")]
        options = (ground.options(each.get("items", each)) for each in ground.options(field))
        for option in chain.from_iterable(options):
            choices = sorted(choices_of(option), key=ground.names, reverse=True)[::step]
            notes.append(say("small_or").join(choices))
            notes.append(option.get("quoted") and say("small_quoted"))
            if (kind := kind_of(option)) == "number" or ground.spans(option):
                notes.append(say(_KINDS[kind]))
            else:
                notes.append(_ISO.get(form := option.get("format", ""), form))
            if option.get("type") == "object" and "properties" not in option:
                notes.append(say("small_any_names"))
            if levels > 1:
                notes.append(_outline(option, ground, step, levels - 1))
        entries.append(" ".join([name, *(f"({note})" for note in notes if note)]))
    return "; ".join(entries)
