"""What one part of a text is asked for, and how the parts' values become one."""

import json
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

from ail._data.messages import JSONSchema
from ail._text.conform import Source, branches, resolve
from ail._text.schema import OutputSchema, invalid

_OF_THE_WHOLE = "minItems maxItems uniqueItems minProperties maxProperties required default".split()
ALIKE = 0.6


class PartSchema(OutputSchema):
    """What a part may hold of `whole`, as JSON data: any field may be absent, any list short."""

    def __init__(self, whole: OutputSchema, document: str) -> None:
        schema = _loosened(whole.schema, whole.schema, ())
        if "$ref" in json.dumps(schema):
            schema["$defs"] = whole.schema["$defs"]
        super().__init__(schema)
        self._whole, self._document = whole, document

    def build(self, data: Any, source: Source | None = None) -> Any:
        """Only the items of lists are validated. The rest must wait for the other parts."""
        from pydantic_core import ValidationError

        data, problems = _pruned(self.fitted(data, source or Source())), []
        with suppress(Exception):  # a validator of the whole may trip over what is absent
            try:
                self._whole.validate(json.dumps(data), context={"source": self._document})
            except ValidationError as error:
                problems = [p for p in error.errors() if int in map(type, p["loc"])]
        if problems:
            raise invalid(problems)
        return data


def _loosened(schema: Any, root: JSONSchema, within: tuple[JSONSchema, ...]) -> JSONSchema:
    own = resolve(schema, root)
    if own in within:
        return {"anyOf": [schema, {"type": "null"}]}
    options = []
    for each in branches(own, root):
        if "prefixItems" not in each:
            each = {k: v for k, v in each.items() if k not in (*_OF_THE_WHOLE, "$defs")}
        if "properties" in each:
            fields = each["properties"].items()
            each["properties"] = {n: _loosened(f, root, (*within, own)) for n, f in fields}
        options.append(each)
    if {"type": "null"} not in options:
        if len(options) == 1 and ("items" in own or (own.get("type") == "object" and not within)):
            return options[0]
        options.append({"type": "null"})
    notes = {key: each[key] for each in (own, schema) for key in each.keys() & {"description"}}
    return {
        "anyOf": [{k: v for k, v in o.items() if (k, v) not in notes.items()} for o in options]
    } | notes


def _pruned(data: Any) -> Any:
    if type(data) is not dict:
        return None if data == "" else data
    return {k: kept for k, v in data.items() if (kept := _pruned(v)) is not None} or None


def completed(data: Any, schema: Any, root: JSONSchema) -> Any:
    """The data with what no part had, where its type has a way to say so: null, or empty."""
    options = branches(resolve(schema, root), root)
    if data is None and {"type": "null"} not in options:
        data = {"array": [], "object": {}}.get(options[0].get("type", ""))
    records = [each for each in options if "properties" in each]
    if type(data) is dict and records:
        record = max(records, key=lambda each: len(each["properties"].keys() & data.keys()))
        for name, field in record["properties"].items():
            if name in data or name in record.get("required", ()):
                data[name] = completed(data.get(name), field, root)
    return data


class Sightings(list[tuple[Any, int]]):
    """The values that one field had, each with its part, in order and without repeats in a row."""


def merged(left: Any, seam: Any, right: Any, part: int) -> Any:
    """What was found so far, with the next part's value. `seam` is that of their overlap alone.

    Every value outside a list becomes `Sightings`.
    """
    if right is None:
        return left
    if type(right) is dict and (left is None or type(left) is dict):
        left, seam = left or {}, seam if type(seam) is dict else {}
        return left | {n: merged(left.get(n), seam.get(n), v, part) for n, v in right.items()}
    if type(right) is list and (left is None or type(left) is list):
        return _joined(left or [], seam if type(seam) is list else [], right)
    seen = left if type(left) is Sightings else Sightings([] if left is None else [(left, 0)])
    return seen if seen and seen[-1][0] == right else Sightings([*seen, (right, part)])


def shows_an_edge(left: Any, seam: Any, right: Any) -> bool:
    """Whether an item starts or ends in an overlap. If none does, a long one may lie across it."""
    if type(left) is type(seam) is type(right) is dict:
        return any(shows_an_edge(left.get(n), v, right.get(n)) for n, v in seam.items())
    if not (type(left) is type(seam) is type(right) is list):
        return False
    return len(seam) > 1 or (bool(seam) and left[-1:] == seam == right[:1])


def _joined(left: list[Any], seam: list[Any], right: list[Any]) -> list[Any]:
    """Both lists, less one copy of each item of their overlap. So equal items are all kept.

    The overlap's first and last item may be fragments, which only the part with the same cut has.
    """
    if not (left and seam and right):
        return left + right
    if len(seam) == 1 and type(seam[0]) is dict:
        with suppress(ValueError):
            return [*left[:-1], _continued(left[-1], seam[0], right[0]), *right[1:]]
    sides, last = (right, left[::-1]), len(seam) - 1
    doubles: tuple[set[int], set[int]] = (set(), set())
    for at, item in enumerate(seam):
        copies = [
            (sides[side][place] != item, abs(place - due), due, side, place)
            for side, due in enumerate((at, last - at))
            if (place := _copy(item, sides[side], due, doubles[side], seam)) is not None
        ]
        if len(copies) == 2 or (copies and copies[0][2] == 0):
            doubles[min(copies)[3]].add(min(copies)[4])
    after, before = (
        [v for n, v in enumerate(s) if n not in d] for s, d in zip(sides, doubles, strict=True)
    )
    return before[::-1] + after


def _copy(item: Any, items: list[Any], due: int, taken: set[int], seam: list[Any]) -> int | None:
    """Where `items` has the item: nearest to where it is due, or there in other words."""
    if due < len(items) and due not in taken and items[due] == item:
        return due
    if equal := [at for at, each in enumerate(items) if each == item and at not in taken]:
        return min(equal, key=lambda at: abs(at - due))
    if due < len(items) and due not in taken and items[due] not in seam:
        words = [str([*v.values()] if type(v) is dict else v)[:500] for v in (item, items[due])]
        return due if SequenceMatcher(None, words[0], words[1], False).ratio() >= ALIKE else None
    return None


def _continued(left: Any, seam: Any, right: Any) -> Any:
    """One item from its two halves. Raises ValueError if they disagree, and so are two."""
    if type(left) is type(seam) is type(right) is dict:
        return left | {n: _continued(left.get(n), seam.get(n), v) for n, v in right.items()}
    if type(left) is type(seam) is type(right) is list:
        return _joined(left, seam, right)
    if left is None or right is None or left == right:
        return right if left is None else left
    raise ValueError
