"""Brings parsed JSON into a schema's spelling, and refuses what pydantic would misread.

Left alone, pydantic takes `true` for 1 and 20240105 for a date in 1970, and fills in a default
where the model wrote `Name` for `name`.
"""

import re
from decimal import Decimal
from functools import cached_property
from typing import Any

from ail._data.errors import UnreadableError
from ail._data.messages import JSONSchema
from ail._data.patterns import regex
from ail._data.wording import say
from ail._text.loose_json import Number, find_json, find_tuple, read_number
from ail._text.phrases import BOOLEANS, CURRENCY, NULL_TEXT, NULL_WORDS
from ail._text.quotes import Quotable
from ail._text.text import half_width

NUMERAL = regex(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")
_PRICE = regex(rf"([-+]?)(?:({CURRENCY}) ?)?([-+]?[\d.,' \xa0\u202f]*?\d) ?({CURRENCY})?", re.I)
_GROUPED = regex(
    r"(?P<whole>[-+]?[1-9]\d{0,2}(?P<mark>[.,' \xa0\u202f])\d{3}(?P<more>(?:(?P=mark)\d{3})*))"
    r"(?:(?!(?P=mark))[.,](?P<fraction>\d+))?"
)
_POINT_GROUPED = regex(r"(?<![\d.,])([1-9]\d{0,2}\.\d{3})(?=,\d| ?€| EUR)")
_KINDS = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "integer",
    Number: "number",
    float: "number",
    type(None): "null",
}
_MOMENTS = ("date", "date-time", "time")


class MemberName(str):
    """In a schema's `enum`, the name of an Enum's member, whose value would tell a model little."""

    value: Any


class Source:
    """The text that a value was taken from, which settles what the reply alone leaves open.

    `document` is what quotations must come from and validators are given, if that is another text.
    """

    def __init__(self, text: str = "", document: str | None = None) -> None:
        self.text = text
        self.document = text if document is None else document

    @cached_property
    def quotable(self) -> Quotable:
        return Quotable(self.document)

    @cached_property
    def null_words(self) -> set[str]:
        return {word.casefold() for word in NULL_TEXT.findall(self.text)}

    @cached_property
    def thousands(self) -> set[str]:
        """The numbers, such as the 1.250 of `1.250,00`, whose point is no decimal point."""
        return set(_POINT_GROUPED.findall(self.text))


def resolve(schema: Any, root: JSONSchema) -> JSONSchema:
    """The schema that a local `$ref` points to. Anything unknown allows every value."""
    for _ in range(32):
        if not isinstance(schema, dict):
            break
        if "$ref" not in schema:
            return schema
        steps, schema = schema["$ref"].split("/")[1:], root
        for step in steps:
            schema = schema.get(step) if isinstance(schema, dict) else None
    return {}


def branches(schema: JSONSchema, root: JSONSchema) -> list[JSONSchema]:
    """The alternatives that a schema allows."""
    if union := schema.get("anyOf") or schema.get("oneOf"):
        return [leaf for each in union for leaf in branches(resolve(each, root), root)]
    if isinstance(schema.get("type"), list):
        return [{**schema, "type": kind} for kind in schema["type"]]
    return [schema]


def conform(value: Any, schema: Any, root: JSONSchema, source: Source, path: str) -> Any:
    schema = resolve(schema, root)
    kind = schema.get("type")
    if type(kind) is not str:
        options = branches(schema, root)
        if options != [schema]:
            return _one_of(value, options, root, source, path)
    if "enum" in schema or "const" in schema:
        return _member(value, schema.get("enum") or [schema.get("const")], path)
    if kind in ("object", "array") and type(value) is str:
        value = _decoded(value)
    if kind == "object" and type(value) is dict:
        return _fields(value, schema, root, source, path)
    if kind == "array" and type(value) is list:
        first, rest = schema.get("prefixItems", ()), schema.get("items")
        items = [
            conform(item, first[index] if index < len(first) else rest, root, source, path)
            for index, item in enumerate(value)
        ]
        return tuple(items) if first else items
    if schema.get("quoted") is True:
        value = _scalar(value, "string", None, source, path)
        if (words := source.quotable.find(value)) is None:
            raise UnreadableError("why_not_quoted", path=path, value=repr(value[:200]))
        return words
    return value if kind is None else _scalar(value, kind, schema.get("format"), source, path)


def _decoded(text: str) -> Any:
    """The list or object that was sent as a string, or else that string."""
    if text.lstrip()[:1] not in ("[", "{", "("):
        return text
    values, prose = find_tuple(text.strip()) or find_json(text)
    return values[0] if len(values) == 1 and not "".join(prose).strip() else text


def _ungrouped(text: str, kind: str, path: str) -> str:
    """A number without its currency and thousands separators, where they have one meaning."""
    price = _PRICE.fullmatch(text)
    if price is None:
        return text
    grouped = _GROUPED.fullmatch(number := price[1] + price[3])
    if grouped is None:
        return number
    mark, currency = grouped["mark"], (price[2] or price[4] or "€").casefold()
    if mark in ".," and not (grouped["more"] or grouped["fraction"]):
        if mark == "." and kind == "number" and not (price[2] or price[4]):
            return number
        if not (mark == "," and (kind == "integer" or not currency.startswith(("€", "eur")))):
            raise _ambiguous(text, path)
    return f"{grouped['whole'].replace(mark, '')}.{grouped['fraction'] or ''}".rstrip(".")


def _ambiguous(number: str, path: str) -> UnreadableError:
    return UnreadableError("why_grouped", path=path, number=number)


def _scalar(value: Any, kind: str, form: object, source: Source, path: str) -> Any:
    given = _KINDS[type(value)]
    if kind == "number" and given in ("number", "string"):
        if (written := _literal(value))[-4:-3] == "." and written.lstrip("-") in source.thousands:
            raise _ambiguous(written, path)
    if kind == "string" and form in _MOMENTS:
        if given == "string" and not NUMERAL.fullmatch(moment := half_width(value).strip()):
            return moment
        raise UnreadableError("why_not_iso", path=path, form=form)
    if given == kind and form != "decimal":
        return value
    text = _literal(value) if given in ("string", "integer", "number") else ""
    if kind == "string" and text:
        return text
    text = half_width(text).strip()
    if kind == "boolean" and text.casefold() in BOOLEANS:
        return BOOLEANS[text.casefold()]
    is_number = kind in ("number", "integer") and len(text) < 1000
    if is_number and NUMERAL.fullmatch(text := _ungrouped(text, kind, path)):
        exact = Decimal(text)
        if form == "decimal":
            return text
        if kind == "number":
            return read_number(str(exact))
        if exact == exact.to_integral_value():
            return int(exact)
    raise UnreadableError("why_type", path=path, type=kind, value=repr(str(value)[:60]))


def _literal(value: Any) -> str:
    return value.literal if type(value) is Number else str(value)


def _key(name: object) -> str:
    return re.sub(r"(?<=\w)[\s_-]+(?=[^\W\d])", "", half_width(_literal(name)).strip().casefold())


def _member(value: Any, allowed: list[Any], path: str) -> Any:
    members = [m.value if type(m) is MemberName else m for m in allowed]
    for member in members:
        if member == value and (type(member) is bool) == (type(value) is bool):
            return member
    if value in allowed and type(value) is str:
        return members[allowed.index(value)]
    if type(value) not in (list, dict, type(None)):
        alike = [at for at, m in enumerate(allowed) if m is not None and _key(m) == _key(value)]
        if len(alike) == 1:
            return members[alike[0]]
    raise UnreadableError("why_not_member", path=path, allowed=str(allowed)[:400])


def _fields(
    value: dict[str, Any], schema: JSONSchema, root: JSONSchema, source: Source, path: str
) -> Any:
    known, others = schema.get("properties", {}), schema.get("additionalProperties")
    required = schema.get("required", ())
    spellings: dict[str, str] | None = None
    result, given = {}, set()
    for name, item in value.items():
        if name not in known and not others:
            if spellings is None:
                spellings = {_key(field): field for field in known if field not in value}
            name = spellings.get(_key(name), name)
            if name in given:
                raise UnreadableError("why_field_twice", name=name)
        given.add(name)
        if name not in known:
            key = conform(name, schema.get("propertyNames"), root, source, say("each_key"))
            result[key] = conform(item, others, root, source, f"`{name[:60]}`")
        elif item is not None or name in required or _allows_null(known[name], root):
            result[name] = conform(item, known[name], root, source, f"`{name}`")
        # Otherwise it is left out: null is how a strict server says "use the default".
    for name in required:
        if name not in result:
            raise UnreadableError("why_field_missing", path=path, name=name)
    # What stands under an unknown name may belong to a field that would now take its default.
    if not others and (strays := given - known.keys()) and known.keys() - given:
        raise UnreadableError("why_no_such_field", name=min(strays)[:60], fields=list(known))
    return result


def _allows_null(schema: Any, root: JSONSchema) -> bool:
    return any(
        None in each["enum"] if "enum" in each else each.get("type", "null") == "null"
        for each in branches(resolve(schema, root), root)
    )


def _means_null(text: str, options: list[JSONSchema], root: JSONSchema, source: Source) -> bool:
    """Whether a string such as "null" stands for no value, where that is one of the options."""
    word = text.strip().casefold()
    is_placeholder = NULL_TEXT.fullmatch(text.strip())
    if not (is_placeholder or word in NULL_WORDS) or not _allows_null({"anyOf": options}, root):
        return False
    members = [
        m for each in options for m in each.get("enum", [each.get("const")]) if m is not None
    ]
    if any(_key(member) == _key(word) for member in members):
        return False
    takes_text = any(
        each.get("type", "string") == "string"
        and not each.keys() & {"enum", "const"}
        and each.get("format") not in _MOMENTS
        for each in options
    )
    return not takes_text or bool(is_placeholder and word not in source.null_words)


def _one_of(
    value: Any, options: list[JSONSchema], root: JSONSchema, source: Source, path: str
) -> Any:
    """Prefer the alternatives of the value's own kind. Of those, take the one it fits best."""
    given = _KINDS[type(value)]
    if given == "string" and _means_null(value, options, root, source):
        return None
    fits: list[tuple[bool, int, Any, list[str]]] = []
    problem = None
    for option in options:
        if given == "object" and len(options) > 2 and not _tags_agree(value, option):
            continue
        try:
            result = conform(value, option, root, source, path)
        except UnreadableError as error:
            problem = problem or error
            continue
        kind = option.get("type", given)
        fields = option.get("properties", {}) if given == "object" else {}
        shared = sum(name in result for name in fields)
        tags = [n for n, f in fields.items() if n not in result and "const" in resolve(f, root)]
        fits.append((kind == given or (kind, given) == ("number", "integer"), shared, result, tags))
    if not fits:
        raise problem or UnreadableError("why_no_type_fits", path=path)
    best = max(fits, key=lambda fit: fit[:2])
    tied = [fit for fit in fits if fit[:2] == best[:2]]
    if len(tied) > 1 and all(fit[3] for fit in tied):
        raise UnreadableError("why_tag_missing", path=path, name=best[3][0])
    return best[2]


def _tags_agree(value: dict[str, Any], option: JSONSchema) -> bool:
    """Rules out a tagged alternative before descending, which keeps recursive unions linear."""
    return all(
        _key(value[name]) == _key(field["const"])
        for name, field in option.get("properties", {}).items()
        if isinstance(field, dict) and "const" in field and name in value
    )
