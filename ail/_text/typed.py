"""Reads one value of a given type from a reply."""

import re
from contextlib import suppress
from typing import Any

from ail._data.errors import UnreadableError
from ail._data.messages import JSONSchema
from ail._data.patterns import regex
from ail._text import phrases, reasons
from ail._text.bare import Bare, check_remarks
from ail._text.conform import Source, branches, resolve
from ail._text.escapes import with_copied_backslashes
from ail._text.loose_json import MAX_LOOSE_CHARS, MAX_PIECES, find_json, find_tuple, split_json
from ail._text.schema import OutputSchema
from ail._text.text import (
    ANY_TAG,
    MAX_DECISION_CHARS,
    after_opening_reasoning,
    folded,
    half_width,
    short_answer,
)

_OPENS_WITH_JSON = regex(r"[\s\ufeff]*+(?:```\w*+\s*+)?[\[{｛［]")
_SEPARATOR = regex(r"(?:[\s,，]++|```\w*+)*+")
_LEADS_UP = regex(r"(?:[:=是为]|\b(?:is|are))\Z")
_NUMBERS = regex(r"[\[(][\d\s,.-]++[\])]")
_GROUPED_DIGITS = regex(r"(?<![\d,.])\d{1,3}(?:,\d{3})++(?!\d)")
_SCALAR_LINE = regex(r"""("(?:[^"\\]++|\\.)*+"|-?\d++(?:\.\d++)?|true|false),?""")
_BULLET_LINE = regex(r"(?:[-*•]|\d{1,3}[.)]) ++([^\[].*)")


def read_typed(
    reply: str,
    target: OutputSchema,
    said: str | Source = "",
    as_object: bool = False,
    wary: bool = False,
) -> Any:
    """The one value of the target's type in a reply.

    `said` is the text it was taken from. `as_object` says that `target.as_object` was asked for.
    If `wary`, a reply is refused for a doubt that asking once more may settle.
    """
    origin = Source(said) if isinstance(said, str) else said
    source, text = origin.text, after_opening_reasoning(reply)
    options = branches(resolve(target.schema, target.schema), target.schema)
    arrays = [each for each in options if each.get("type") == "array"]
    if not _OPENS_WITH_JSON.match(text) and not ANY_TAG.search(text):
        if arrays and (items := _listed(text, source)):
            return target.build(items, origin)
        # An answer that comes first is the answer, whatever brackets its reason holds.
        if len(text) <= MAX_DECISION_CHARS:
            if stated := Bare(target, origin).read(short_answer(text), wary, opens=True):
                _refuse_json_after(text, stated.value, target, origin)
                return stated.value
    escaped = with_copied_backslashes(text, source)
    values, gaps = (find_tuple(escaped) if arrays else None) or split_json(escaped)
    if not values:
        if stated := Bare(target, origin).read(short_answer(text), wary, opens=False):
            return stated.value
        raise UnreadableError("why_no_json")
    if as_object and target.is_wrapped:
        values = [v["value"] if type(v) is dict and list(v) == ["value"] else v for v in values]
    if arrays and _is_json_lines(values, gaps, arrays[0], target, origin, wary):
        values, gaps = [values], [gaps[0], gaps[-1]]
    value, result = _only_answer(values, gaps, target, origin, wary)
    _check_prose(gaps, value, result, target, wary)
    if type(value) is list:
        _check_list(value, text, source, wary or not as_object)
    return result


def _listed(text: str, source: str) -> list[Any]:
    """The items of a reply that has one on each line: JSON scalars, or bullets from the source."""
    lines = [line.strip() for line in text.splitlines() if line.strip()[:3] not in ("", "```")]
    if len(lines) > 1 and all(map(_SCALAR_LINE.fullmatch, lines)):
        array = "[" + ",".join(line.rstrip(",") for line in lines) + "]"
        items: list[Any] = find_json(with_copied_backslashes(array, source))[0][0]
        _check_list(items, "", source, False)
        return items
    if not 1 < len(lines) <= MAX_PIECES:
        return []
    bullets = [found[1] for found in map(_BULLET_LINE.fullmatch, lines) if found]
    return bullets if len(bullets) == len(lines) and all(b in source for b in bullets) else []


def _refuse_json_after(text: str, answer: Any, target: OutputSchema, source: Source) -> None:
    """A line of JSON after a bare answer may be a second answer."""
    for line in text.splitlines()[1:]:
        other = answer
        if _OPENS_WITH_JSON.match(line):
            with suppress(UnreadableError):
                values, prose = find_json(line)
                if values and not prose.strip() and line.strip() not in source.text:
                    other = _from_value(values[0], target, source)
        if other != answer:
            raise UnreadableError("why_many_answers")


def _is_json_lines(
    values: list[Any],
    gaps: list[str],
    array: JSONSchema,
    target: OutputSchema,
    source: Source,
    wary: bool,
) -> bool:
    """Whether the values are the items of the list, written one after another."""
    if len({type(v) for v in values}) > 1 or not all(map(_SEPARATOR.fullmatch, gaps[1:-1])):
        return False
    if type(values[0]) not in (dict, list) or not values[0] or _is_echo(values[0], target.schema):
        return False
    # One item alone may be only the first.
    has_fields = "properties" in resolve(array.get("items"), target.schema)
    if len(values) == 1 and (wary or not has_fields or type(values[0]) is list):
        return False
    try:
        _from_value(values[0], target, source)
    except UnreadableError:
        with suppress(UnreadableError):
            return target.build(values, source) is not None
    return False


def _only_answer(
    values: list[Any], gaps: list[str], target: OutputSchema, source: Source, wary: bool
) -> tuple[Any, Any]:
    """The value that is the answer, as JSON and as the type. Others may only be mentioned."""
    if len(values) > MAX_PIECES:
        raise UnreadableError("why_many_answers")
    answer: tuple[Any, Any] | None = None
    failures: list[tuple[Any, UnreadableError, bool]] = []
    is_settled = False
    for at, value in enumerate(values):
        before, after = half_width(gaps[at]).rstrip(" \t`*"), gaps[at + 1].lstrip(" \t\r`*.。,")
        starts_line = before.endswith("\n") or not before.strip(" ,")
        is_apart = starts_line and after[:1] in ("", "\n")
        if _is_echo(value, target.schema) or (answer and value == answer[0]):
            continue
        is_mark = _is_mark(value) and not is_apart
        if is_mark and (answer or not _LEADS_UP.search(before)):
            continue
        is_added = starts_line or bool(phrases.ADDS_A_VALUE.search(before[-60:].casefold()))
        try:
            result = _from_value(value, target, source)
        except UnreadableError as error:
            if is_added or not is_settled:
                failures.append((value, error, starts_line or type(value) is dict))
            continue
        if is_mark and isinstance(result, list) and any(isinstance(i, str) for i in result):
            continue
        if answer is None:
            answer, is_settled = (value, result), is_apart
        elif result != answer[1] and (
            wary or is_added or not is_settled or _LEADS_UP.search(before)
        ):
            raise UnreadableError("why_many_answers")
    if answer is None:
        raise failures[0][1] if failures else UnreadableError("why_no_json")
    if any(is_rival or type(value) is type(answer[0]) for value, _, is_rival in failures):
        raise UnreadableError("why_many_answers")
    return answer


def _is_mark(value: Any) -> bool:
    """Whether it may be punctuation, such as the citation [1] or the checkbox [ ]."""
    return type(value) in (list, dict) and all(type(i) is int and 0 <= i < 1000 for i in value)


def _check_prose(
    gaps: list[str], value: Any, result: Any, target: OutputSchema, wary: bool
) -> None:
    """Refuse JSON that the words around it take back, or call a guess or an example."""
    remarks = list(_remarks(value, target.schema).values())
    if not remarks and not any(gaps):
        return
    if sum(map(len, [*gaps, *remarks])) > MAX_LOOSE_CHARS:
        raise UnreadableError("why_remarks")
    prose = reasons.own_words(folded("\n".join([*gaps, *remarks])))
    afterwards = reasons.own_words(folded("\n".join(gaps[1:])))
    if (
        phrases.WITHDRAWAL.search(afterwards)
        or phrases.SECOND_THOUGHT.search(afterwards)
        or phrases.EXAMPLE.search(folded(gaps[0]))
        or (type(value) is list and phrases.ELISION.search(afterwards))
        or (not value and value is not None and phrases.INABILITY.search(prose))
    ):
        raise UnreadableError("why_remarks")
    # The repr shows a missing field at any depth, whatever the type is.
    check_remarks(prose, bool(re.search(r"\bNone\b", repr(result))), wary and bool(remarks))


def _check_list(items: list[Any], reply: str, source: str, wary: bool) -> None:
    if items[-1:] in (["..."], ["…"]) and items[-1] not in source:
        raise UnreadableError("why_ellipsis")
    has_comment = "//" in reply or "/*" in reply
    if has_comment and (note := phrases.ELIDING_COMMENT.search(reply)) and note[0] not in source:
        raise UnreadableError("why_comment")
    if items and type(items[0]) is not str and (numbers := _NUMBERS.search(reply)):
        grouped = _GROUPED_DIGITS.search(numbers[0])
        is_compact_json = numbers[0][0] == "[" and ", " not in numbers[0]
        if grouped and (not is_compact_json or (wary and grouped[0] in source)):
            raise UnreadableError("why_separators")


def _remarks(value: Any, schema: JSONSchema) -> dict[str, str]:
    """The reasons that a model added to an object unasked."""
    if type(value) is not dict or len(value) < 2:
        return {}
    options = branches(resolve(schema, schema), schema)
    if any(each.get("additionalProperties") or not each for each in options):
        return {}
    fields = {name for each in options for name in each.get("properties", ())}
    return {
        name: item
        for name, item in value.items()
        if name not in fields and type(item) is str and phrases.REASON_FIELDS.match(name)
    }


def _from_value(value: Any, target: OutputSchema, source: Source) -> Any:
    try:
        return target.build(value, source)
    except UnreadableError:
        inner = _unwrapped(value, target.schema, source.text)
        if inner is value:
            raise
    return target.build(inner, source)


def _unwrapped(value: Any, schema: JSONSchema, source: str) -> Any:
    """The content of `{"rating": 8.5}` or `[{...}]`, where a bare value was asked for."""
    fields = resolve(schema, schema).get("properties", {})
    if type(value) is list and len(value) == 1 and fields:
        return value[0]
    if type(value) is dict:
        names = [n for n, item in value.items() if n not in schema or schema[n] != item]
        if len(names) > 1:
            remarks = _remarks(value, schema)
            names = [name for name in names if name not in remarks]
        if len(names) == 1 and names[0] not in fields:
            text = str(inner := value[names[0]])
            if not phrases.NOT_AN_ANSWER.fullmatch(f"{names[0]}={text[:200]}") or text in source:
                return inner
    return value


def _is_echo(value: Any, schema: JSONSchema) -> bool:
    if type(value) is not dict or not value:
        return False
    shown = value.get("properties")
    if isinstance(shown, dict) and "properties" not in schema.get("properties", {}):
        described = all(isinstance(field, dict) for field in shown.values())
        if described and (shown.keys() == schema.get("properties", {"value": 0}).keys()):
            return True
    if value.keys() <= schema.get("properties", {}).keys():
        return False
    return all(name in schema and schema[name] == item for name, item in value.items())
