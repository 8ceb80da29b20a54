"""Rewrites a JSON schema to the rules of providers' strict modes."""

import math
from typing import Any, NamedTuple

from ail._data.messages import JSONSchema

MAX_DEPTH = 10
MAX_PROPERTIES = 5_000
MAX_ENUM_VALUES = 1_000
# What is dropped here is still checked when the reply is read.
_KEPT = frozenset({"type", "description", "enum", "const"})
_BOUNDS = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems"}
)
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")


class Rules(NamedTuple):
    keywords: frozenset[str]
    all_required: bool = True  # so an optional field becomes nullable
    recursion: bool = True
    longest: int = -1  # a `maxLength` up to this is kept


OPENAI = Rules(_KEPT | _BOUNDS)
ANTHROPIC = Rules(_KEPT, all_required=False, recursion=False)
LLAMA_CPP = OPENAI._replace(longest=1_000)  # it spells a bound out, and refuses a large one
GRAMMAR = Rules(_KEPT | _BOUNDS | {"pattern", "minLength", "maxLength", "multipleOf"})


class _NotStrictError(Exception):
    pass


def strict_schema(schema: JSONSchema, rules: Rules) -> JSONSchema | None:
    """The schema with closed objects, or None if it cannot be strict (an open dict, a tuple)."""
    rewrite = _Rewrite(schema.get("$defs", {}), rules)
    try:
        result = rewrite.node(schema, 0)
    except _NotStrictError:
        return None
    if (
        result.get("type") != "object"
        or rewrite.properties > MAX_PROPERTIES
        or rewrite.members > MAX_ENUM_VALUES
    ):
        return None
    return {**result, "$defs": rewrite.done} if rewrite.done else result


class _Rewrite:
    def __init__(self, definitions: JSONSchema, rules: Rules) -> None:
        self.definitions = definitions
        self.rules = rules
        self.done: dict[str, JSONSchema] = {}
        self.properties = self.members = 0

    def node(self, schema: Any, depth: int) -> JSONSchema:
        if (
            not isinstance(schema, dict)
            or depth > MAX_DEPTH
            or schema.keys() & {"allOf", "not", "if", "prefixItems"}
        ):
            raise _NotStrictError
        if "$ref" in schema:
            self._define(schema["$ref"].rpartition("/")[2], depth)
            return {"$ref": schema["$ref"]}
        result = {key: value for key, value in schema.items() if key in self.rules.keywords}
        if schema.get("maxLength", math.inf) <= self.rules.longest:
            result["maxLength"] = schema["maxLength"]
        self.members += len(schema.get("enum", ()))
        if schema.get("format") in _FORMATS:
            result["format"] = schema["format"]
        if union := schema.get("anyOf") or schema.get("oneOf"):
            result["anyOf"] = [self.node(each, depth) for each in union]
        elif schema.get("type") == "array":
            result["items"] = self.node(schema.get("items"), depth + 1)
        elif schema.get("type") == "object":
            result |= self._fields(schema, depth)
        elif "type" not in schema:
            raise _NotStrictError
        return result

    def _define(self, name: str, depth: int) -> None:
        if name not in self.done:
            self.done[name] = {}
            self.done[name] = self.node(self.definitions.get(name), depth)
        elif not self.done[name] and not self.rules.recursion:
            raise _NotStrictError

    def _fields(self, schema: JSONSchema, depth: int) -> JSONSchema:
        if "properties" not in schema or schema.get("additionalProperties"):
            raise _NotStrictError
        required = schema.get("required", [])
        fields = {name: self.node(field, depth + 1) for name, field in schema["properties"].items()}
        self.properties += len(fields)
        if self.rules.all_required:
            null = {"type": "null"}
            for name, field in fields.items():
                if not (name in required or "const" in field or null in field.get("anyOf", ())):
                    fields[name] = {"anyOf": [*field.get("anyOf", [field]), null]}
            required = list(fields)
        return {"properties": fields, "required": required, "additionalProperties": False}
