"""`extract` for a small model, which would copy from a schema in its prompt, or invent."""

import re
from typing import Any

from ail._data.errors import UnreadableError
from ail._data.messages import JSONSchema, Reply
from ail._data.wording import say
from ail._operations.base import OperationContext
from ail._operations.extract import Extraction
from ail._operations.queries import Answer
from ail._strategies.calibration import FITTED
from ail._strategies.small_model.evidence import as_descriptions, is_small_model
from ail._text.conform import Source, branches, resolve
from ail._text.escapes import with_copied_backslashes
from ail._text.loose_json import find_json

OUTLINED_LEVELS = 3
_NULLABLE_TEXT = [{"type": "string"}, {"type": "null"}]


async def by_copying(context: OperationContext, query: Extraction) -> Answer[Any] | None:
    """The schema is left out of the prompt, so the agent must be able to enforce it."""
    if not (context.supports("schema") and await is_small_model(context)):
        return None
    source, hint, target = query.data, query.instruction.text, query.target
    # Held to a grammar, such a model starts an open dict badly, unless it lies inside an object.
    wrap = target.is_wrapped or "properties" not in target.as_object
    whole = target.rooted(wrap)
    optional = [n for n, f in whole["properties"].items() if f.get("anyOf") == _NULLABLE_TEXT]
    fields = (
        await OptionalFields.weighed(context, source, optional) if optional and not wrap else None
    )
    schema = fields.schema(whole) if fields else whole

    def read(reply: Reply) -> Any:
        values, _ = find_json(with_copied_backslashes(reply.text, source))
        if len(values) != 1 or not isinstance(values[0], dict):
            raise UnreadableError("why_not_one_object")
        data = fields.sifted(values[0]) if fields else values[0]
        if wrap and list(data) != ["value"]:
            raise UnreadableError("why_unwrapped")
        return target.build(data["value"] if wrap else data, Source(source, query.document))

    wanted = _outline({name: whole["properties"][name] for name in schema["properties"]}, whole)
    # Optional fields are kept only if they are found in the source, so they must be its own words.
    frame = say("small_copy" if fields else "small_extract", data=source, hint=hint, fields=wanted)
    request = context.request(frame.lstrip(), schema=schema)
    return Answer(await context.read(request, read, None if wanted else Reply("{}")))


def _outline(fields: JSONSchema, root: JSONSchema, levels: int = OUTLINED_LEVELS) -> str:
    """Such as `name; size (in cm); mood (good or bad); address (street; city)`."""
    entries = []
    for name, field in fields.items():
        notes = [field.get("description")]
        for option in branches(resolve(field, root), root):
            option = resolve(option.get("items", option), root)
            notes.append(say("small_or").join(map(str, option.get("enum", ()))))
            notes.append(option.get("quoted") and say("small_quoted"))
            if option.get("type") == "object" and "properties" not in option:
                notes.append(say("small_any_names"))
            if levels > 1:
                notes.append(_outline(option.get("properties", {}), root, levels - 1))
        entries.append(" ".join([name, *(f"({note})" for note in notes if note)]))
    return "; ".join(entries)


class OptionalFields:
    """Optional text fields, for a model too small to know when to write null.

    Such a model fills every field, with an invention or with its neighbour's value. So a field
    keeps its value only on evidence: that the source holds it, and that it is about the field.
    """

    def __init__(self, source: str, support: dict[str, float]) -> None:
        self._source = _plain(source)
        self._support = dict(sorted(support.items(), key=lambda pair: -pair[1]))

    @classmethod
    async def weighed(
        cls, context: OperationContext, source: str, names: list[str]
    ) -> "OptionalFields":
        statements = [say("small_mentions", field=name.replace("_", " ")) for name in names]
        scores = zip(names, await as_descriptions(context, statements, source), strict=True)
        return cls(source, {name: own - neutral for name, (own, neutral) in scores})

    def schema(self, whole: JSONSchema) -> JSONSchema:
        """The other fields, then those of these that may be present, the likeliest first."""
        others = {n: field for n, field in whole["properties"].items() if n not in self._support}
        likely = {
            n: {"type": "string"}
            for n, support in self._support.items()
            if support >= FITTED.possible
        }
        required = [name for name in whole.get("required", ()) if name in others]
        return whole | {"properties": others | likely, "required": [*required, *likely]}

    def sifted(self, data: dict[str, Any]) -> dict[str, Any]:
        kept: dict[str, Any] = dict.fromkeys(self._support)
        for name, support in self._support.items():
            value = _plain(str(data.get(name) or ""))
            is_part = value in self._source and len(value) < 0.8 * len(self._source)
            is_main = not any(kept.values()) and support >= FITTED.clear
            if value.strip() and (is_part or is_main):
                kept[name] = data[name]
        return data | kept


def _plain(text: str) -> str:
    """Words between spaces, so that `in` matches only whole ones."""
    words = re.findall(r"[a-z]+|\d+|\w", text.casefold())
    return f" {' '.join(words)} "
