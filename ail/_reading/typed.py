"""Reads one value of a given type from a reply."""

import re
from typing import Any

from ail._errors import UnreadableError
from ail._messages import JSONSchema
from ail._patterns import regex
from ail._reading.conform import NUMERAL, branches, resolve
from ail._reading.loose_json import find_json
from ail._reading.text import DOUBT, RETRACTION, folded, half_width, short_answer
from ail._types import Target

_NOT_AN_ANSWER = regex(
    r"(?:errors?(?:.?code|.?message)?|refusal|exception|confidence|错误)=.*"
    r"|(?:status|code|status.?code)=[45]\d\d"
    r"|(?:message|msg|detail)=.*(?:sorry|cannot|can't|unable|limit|error|抱歉|无法).*",
    re.IGNORECASE | re.DOTALL,
)
_NEGATION = regex(r"\b(?:not|no|never|than|least|most|if)\b|n't|[不没无非]")
_INTRODUCTION = regex(r"[^\d]{0,120}?(?:\b(?:is|was|are)\b:?|[:=是为])\s*", re.DOTALL)
_FENCE = regex(r"```(?:\w*[ \t\r]*\n)?(.*?)```", re.DOTALL)
_INABILITY = regex(r"\b(?:cannot|can't|could not|couldn't|unable)\b(?! (?:to )?find)|无法")
_EXAMPLE = regex(r"(?m)(?:^|[.。,] ?)(?:(?:for )?example(?: output| json)?|示例|例如) ?:")
_SET_APART = regex(
    r"^[ \t`*]*+[\[{][\d\s,]*+[\]}][ \t\r`*.。]*+$|(?:[:=是为]|\b(?:is|are))[ \t`*]*+[\[{]",
    re.MULTILINE,
)
_GROUPED_DIGITS = regex(r"\[(?=[^\]]*, )[\d\s,.-]*\d,\d{3}\b")
_TEXT_FORMATS = (None, "path", "file-path", "directory-path", "password", "binary", "regex")


def read_typed(reply: str, target: Target, source: str = "", as_object: bool = False) -> Any:
    """The one value of the target's type in a reply.

    `source` is the text it was taken from. `as_object` says that `target.as_object` was asked for.
    """
    values, prose = find_json(reply)
    if as_object and target.is_wrapped:
        values = [v["value"] if type(v) is dict and list(v) == ["value"] else v for v in values]
    if not values:
        return _from_value(_bare(prose, target, source), target, source)
    results: list[tuple[Any, Any]] = []
    failures: list[tuple[Any, UnreadableError]] = []
    for value in values:
        if _is_echo(value, target.schema) or any(value == seen for seen, _ in results):
            continue
        try:
            results.append((value, _from_value(value, target, source)))
        except UnreadableError as error:
            failures.append((value, error))
    if not results:
        raise failures[0][1] if failures else UnreadableError("it repeats the schema")
    value, result = results[0]
    rivals = [other for other, _ in failures if type(other) is type(value)]
    if rivals or any(other != result for _, other in results[1:]):
        raise UnreadableError("it gives more than one answer")
    if prose:
        _check_prose(folded(prose), reply, value, result)
    if type(value) is list and value[-1:] in (["..."], ["…"]) and value[-1] not in source:
        raise UnreadableError("an ellipsis stands in for items that it left out")
    if type(value) is list and _GROUPED_DIGITS.match(reply.lstrip("`json \r\n")):
        raise UnreadableError("numbers must be written without thousands separators")
    return result


def _check_prose(prose: str, reply: str, value: Any, result: Any) -> None:
    """Refuse JSON that the words around it take back, or that is only their punctuation."""
    if (
        RETRACTION.search(prose)
        or _EXAMPLE.search(prose)
        or (not value and _INABILITY.search(prose))
    ):
        raise UnreadableError("it must be the JSON alone, with no remarks")
    # Such as the citation [1], or the checkbox [ ].
    if all(type(item) is int and 0 <= item < 1000 for item in value):
        is_text = isinstance(result, list) and any(isinstance(item, str) for item in result)
        if prose and (is_text or not _SET_APART.search(half_width(reply))):
            raise UnreadableError("it is not JSON")


def _from_value(value: Any, target: Target, source: str) -> Any:
    try:
        return target.build(value)
    except UnreadableError:
        inner = _unwrapped(value, target.schema, source)
        if inner is value:
            raise
    return target.build(inner)


def _unwrapped(value: Any, schema: JSONSchema, source: str) -> Any:
    """The content of `{"rating": 8.5}` or `[{...}]`, where a bare value was asked for."""
    fields = resolve(schema, schema).get("properties", {})
    if type(value) is list and len(value) == 1 and fields:
        return value[0]
    if type(value) is dict:
        names = [n for n, item in value.items() if n not in schema or schema[n] != item]
        if len(names) == 1 and names[0] not in fields:
            text = str(inner := value[names[0]])
            if not _NOT_AN_ANSWER.fullmatch(f"{names[0]}={text[:200]}") or text in source:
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


def _bare(prose: str, target: Target, source: str) -> Any:
    """A number, word or string that stands alone, or after a few words of introduction."""
    text = short_answer(prose)
    if fenced := _FENCE.findall(text):
        text = fenced[0].strip() if len(set(fenced)) == 1 else ""
    options = branches(resolve(target.schema, target.schema), target.schema)
    strings = [
        each
        for each in options
        if each.get("type", "string") == "string" and not each.keys() & {"enum", "const"}
    ]
    is_text = any(each.get("format") in _TEXT_FORMATS for each in strings)
    if strings and text and text != "null" and text in source:
        return text
    lead = _INTRODUCTION.match(half_width(text))
    for start in (0, lead.end()) if lead else (0,):
        introduction, rest = folded(text[:start]), text[start:].strip()
        if _NEGATION.search(introduction) or DOUBT.search(introduction):
            break
        if len(rest) > 1 and rest[0] + rest.rstrip(".。")[-1:] in ('""', "''", "“”"):
            quoted, _ = find_json(f"[{rest.rstrip('.。')}]")
            if len(quoted) == 1 and len(quoted[0]) == 1:
                return quoted[0][0]
        word = rest.strip("*`").rstrip(".。!！").strip("*`")
        if word.casefold() in ("null", "none") and not any("enum" in each for each in options):
            return None
        if word and not is_text and (start or not lead or NUMERAL.match(half_width(word))):
            return word
    raise UnreadableError("it holds no JSON value")
