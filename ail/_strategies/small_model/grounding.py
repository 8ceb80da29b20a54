"""Ties the fields of an extraction to its source, for a model that would fill every one."""

import operator
from collections import Counter
from decimal import Decimal
from typing import Any

from ail._data.errors import ParseError
from ail._data.messages import JSONSchema
from ail._text.conform import Source, branches, resolve
from ail._text.spans import Spans, spans_of
from ail.agents._strict import LLAMA_CPP

_NULL = {"type": "null"}
_BOUNDS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}


def choices_of(option: JSONSchema) -> list[str]:
    members = ["true", "false"] if option.get("type") == "boolean" else []
    return [str(each) for each in option.get("enum", members) if each is not None]


def kind_of(option: JSONSchema) -> str | None:
    """Which of the source's spans a value of this schema is taken from, if any."""
    if option.keys() & {"enum", "const"}:
        return None
    if option.get("type") in ("number", "integer"):
        return "number"
    return form if (form := option.get("format")) in ("date", "time", "date-time") else None


class Grounding:
    """Narrows a schema to what the source holds, and keeps of a reply what the source supports."""

    def __init__(self, root: JSONSchema, source: Source, guidance: str) -> None:
        self._root, self._source = root, source
        self._spans = spans_of(source.document, guidance)
        every = [pair for spans in self._spans.values() for pair in spans]
        self._as_written: dict[Any, str] = {min(values): span for span, values in every}

    def names(self, words: object) -> bool:
        """Whether the source has these words, or those of a name such as `due_date`."""
        return any(map(self._source.quotable.find, {str(words), str(words).replace("_", " ")}))

    def options(self, schema: Any) -> list[JSONSchema]:
        return [o for o in branches(resolve(schema, self._root), self._root) if o != _NULL]

    def spans(self, option: JSONSchema) -> Spans:
        """The candidates for a value."""
        found = self._spans.get(kind_of(option) or "", [])
        if kind_of(option) != "number":
            return found
        return [(s, fit) for s, each in found if (fit := {v for v in each if _fits(v, option)})]

    def asked(self, record: JSONSchema) -> JSONSchema:
        """The fields, without the optional ones that have no candidate."""
        return {
            name: field
            for name, field in record.get("properties", {}).items()
            if not self._is_optional(name, record)
            or any(self.spans(each) or not kind_of(each) for each in self.options(field))
        }

    def held(self, schema: Any) -> Any:
        """The schema for the grammar, in which a date, a time or a number is one of the spans."""
        if type(schema) is list:
            return list(map(self.held, schema))
        if type(schema) is not dict:
            return schema
        if spans := self._spellings(schema):
            return {"type": "string", "enum": list(spans)}
        inner = schema.keys() & {"anyOf", "oneOf", "items", "prefixItems", "additionalProperties"}
        result = schema | {key: self.held(schema[key]) for key in inner}
        if "$defs" in schema:
            result["$defs"] = {name: self.held(each) for name, each in schema["$defs"].items()}
        if "properties" in schema:
            fields = {name: self.held(field) for name, field in self.asked(schema).items()}
            for name, field in fields.items():
                # Offered null, such a model loses text that is there. What it invents is found out.
                if self._is_optional(name, schema):
                    rest = [each for each in field.get("anyOf", [field]) if each != _NULL]
                    is_text = self._is_text(schema["properties"][name])
                    fields[name] = self._bounded(rest[0]) if is_text else {"anyOf": [*rest, _NULL]}
            result |= {"properties": fields, "required": list(fields)}
        return result

    def _bounded(self, text: JSONSchema) -> JSONSchema:
        """No longer than the source, so that an invention cannot run on to the length limit."""
        size = len(self._source.document)
        is_free = not text.keys() & {"format", "pattern", "minLength", "maxLength"}
        return text | {"maxLength": size} if is_free and size <= LLAMA_CPP.longest else text

    def sifted(self, value: Any, again: Any, schema: Any) -> Any:
        """`value` with its spans read, and without the optional fields that lack evidence.

        `again` is the same part of a second reply, whose agreement is evidence for a choice.
        """
        for option in self.options(schema):
            if type(value) is str and (readings := sorted(self._spellings(option).get(value, ()))):
                if len(readings) > 1:
                    raise ParseError(
                        f"{value!r} in the text may mean {' or '.join(readings)}. Ask for a `str`, "
                        "or for a date name the order in the hint, as DD/MM/YYYY or MM/DD/YYYY.",
                        value,
                    )
                return readings[0]
            if _is_shaped(value, option):
                parts = {
                    key: self.sifted(item, _part(again, key), _schema_of(key, option))
                    for key, item in self._supported(value, again, option).items()
                }
                return parts if type(value) is dict else list(parts.values())
        return value

    def _supported(self, value: Any, again: Any, record: JSONSchema) -> dict[Any, Any]:
        """A value that the source holds once goes to one field: a required or a named one first."""
        kept = dict(value if type(value) is dict else enumerate(value))
        fields, claims = record.get("properties", {}), Counter[str]()
        for name in sorted(fields, key=lambda n: (self._is_optional(n, record), not self.names(n))):
            item, field = kept.get(name), fields[name]
            meaning, room = self._occurrences(item, field)
            if self._is_optional(name, record):
                if meaning and not self.names(item) and self._is_text(field):
                    item = kept[name] = self._as_written.get(item, item)
                    meaning, room = self._occurrences(item, field)
                elif type(item) is list:
                    item = kept[name] = self._stated_items(item, _part(again, name), field)
                if claims[meaning] >= room or not self._is_stated(item, _part(again, name), field):
                    kept[name] = None
                    if name not in record.get("required", ()):
                        del kept[name]
                    continue
            claims[meaning] += bool(meaning)
        return kept

    def _occurrences(self, value: Any, schema: Any) -> tuple[str, int]:
        """What a value means, and how many fields it can fill."""
        for option in self.options(schema) if type(value) is str else ():
            if readings := self._spellings(option).get(value):
                return min(readings), sum(readings == each for _, each in self.spans(option))
            if not choices_of(option):
                text = value.casefold()
                return text, self._source.document.casefold().count(text) or 1
        return "", 1

    def _stated_items(self, items: list[Any], again: Any, schema: Any) -> list[Any]:
        option = next((o for o in self.options(schema) if _is_shaped(items, o)), {})
        if "prefixItems" in option:
            return items
        others = again if type(again) is list else []
        return [
            item
            for item in items
            if self._is_stated(item, item if item in others else None, option.get("items"))
        ]

    def _is_stated(self, value: Any, again: Any, schema: Any) -> bool:
        for option in self.options(schema):
            if _is_shaped(value, option):
                parts = value.items() if type(value) is dict else enumerate(value)
                return any(
                    self._is_stated(v, _part(again, k), _schema_of(k, option)) for k, v in parts
                )
            if choices_of(option) and value is not None and value == again:
                return True
            if type(value) is str and value in self._spellings(option):
                return True
        return value is not None and self.names(value)

    def _spellings(self, option: JSONSchema) -> dict[str, set[str]]:
        """Each way to write a candidate, with its values. A number may be in plain digits too."""
        spans = dict(self.spans(option))
        plain = {min(each): each for each in spans.values() if len(each) == 1}
        return plain | spans if kind_of(option) == "number" else spans

    def _is_text(self, schema: Any) -> bool:
        kinds = [(o.get("type"), kind_of(o), choices_of(o)) for o in self.options(schema)]
        return kinds == [("string", None, [])]

    def _is_optional(self, name: str, record: JSONSchema) -> bool:
        options = branches(resolve(record["properties"][name], self._root), self._root)
        is_nullable = any(each == _NULL or None in each.get("enum", ()) for each in options)
        return is_nullable or name not in record.get("required", ())


def _fits(number: str, option: JSONSchema) -> bool:
    value = Decimal(number)
    is_within = all(test(float(value), option[k]) for k, test in _BOUNDS.items() if k in option)
    return is_within and (option["type"] == "number" or value == value.to_integral_value())


def _is_shaped(value: Any, option: JSONSchema) -> bool:
    """Whether `value` is a list or a record that was written for this alternative."""
    if type(value) is not dict or option.get("type") != "object":
        return type(value) is list and option.get("type") == "array"
    fields = option.get("properties", {})
    tags = (value.get(n) == field["const"] for n, field in fields.items() if "const" in field)
    return all(tags) and (not fields or value.keys() <= fields.keys())


def _schema_of(key: Any, option: JSONSchema) -> Any:
    known = option.get("properties") or dict(enumerate(option.get("prefixItems", ())))
    return known.get(key) or option.get("items") or option.get("additionalProperties")


def _part(whole: Any, key: Any) -> Any:
    parts = dict(enumerate(whole)) if type(whole) is list else whole
    return parts.get(key) if type(parts) is dict else None
