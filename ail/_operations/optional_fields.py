"""Optional text fields, for a model too small to know when to write null.

Such a model fills every field, with an invention or with its neighbour's value. So a field keeps
its value only on evidence: that the source holds the value, and that it is about the field.
"""

import re
from typing import Any

from ail._messages import JSONSchema
from ail._operations.base import Turn
from ail._operations.evidence import as_descriptions

# In nats of support for "The text mentions the <field>."
POSSIBLE = 0.5
CLEAR = 4.0


def optional_text_fields(schema: JSONSchema) -> list[str]:
    nullable_text = [{"type": "string"}, {"type": "null"}]
    return [
        name
        for name, field in schema.get("properties", {}).items()
        if field.get("anyOf") == nullable_text
    ]


class OptionalFields:
    def __init__(self, source: str, support: dict[str, float]) -> None:
        self._source = _plain(source)
        self._support = dict(sorted(support.items(), key=lambda pair: -pair[1]))

    @classmethod
    async def weighed(cls, turn: Turn, source: str, names: list[str]) -> "OptionalFields":
        statements = [f"The text mentions the {name.replace('_', ' ')}." for name in names]
        scores = zip(names, await as_descriptions(turn, statements, source), strict=True)
        return cls(source, {name: own - neutral for name, (own, neutral) in scores})

    def schema(self, whole: JSONSchema) -> JSONSchema:
        """The other fields, then those of these that may be present, the likeliest first."""
        others = {n: field for n, field in whole["properties"].items() if n not in self._support}
        likely = {
            n: {"type": "string"} for n, support in self._support.items() if support >= POSSIBLE
        }
        required = [name for name in whole.get("required", ()) if name in others]
        return whole | {"properties": others | likely, "required": [*required, *likely]}

    def sifted(self, data: dict[str, Any]) -> dict[str, Any]:
        kept: dict[str, Any] = dict.fromkeys(self._support)
        taken: list[str] = []
        for name, support in self._support.items():
            value = _plain(str(data.get(name) or ""))
            is_part = value in self._source and len(value) < 0.8 * len(self._source)
            is_main = not taken and support >= CLEAR
            is_new = not any(value in other or other in value for other in taken)
            if value.strip() and is_new and (is_part or is_main):
                kept[name] = data[name]
                taken.append(value)
        return data | kept


def _plain(text: str) -> str:
    """Words between spaces, so that `in` matches only whole ones."""
    words = re.findall(r"[a-z]+|\d+|\w", text.casefold())
    return f" {' '.join(words)} "
