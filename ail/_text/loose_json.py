"""Finds the JSON in a reply. It forgives loose syntax, and never completes or repairs content."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ail._data.errors import UnreadableError
from ail._data.patterns import regex
from ail._text.text import ANY_TAG, after_opening_reasoning, folded, half_width, refuse_echo

MAX_CHARS = 16_000_000
MAX_LOOSE_CHARS = 100_000
MAX_DEPTH = 100
MAX_PIECES = 200  # of those that are not well-formed lines of JSON

_STRING = r""""(?:[^"\\]++|\\.)*+"?|(?<![\w'])'(?:[^'\\]++|\\.)*+'?|“[^”]*+”?"""
_COMMENT = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_STRUCTURE = regex(rf"{_STRING}|{_COMMENT}|[\[\]{{}}［］｛｝()]", re.DOTALL)
_TOKEN = regex(
    rf"(?P<string>{_STRING})|(?P<comment>{_COMMENT})|(?P<word>[^\W\d]\w*+)"
    r"|(?P<grouped>[:：] *+-?[1-9]\d{0,2}(?:,\d{3})++(?:\.\d++)?)"
    r"|(?P<number>[-+－]?(?:\d++[.．]?\d*+|\.\d++)(?:[eE][-+]?\d++)?)|(?P<mark>[:：，［］｛｝()])",
    re.DOTALL,
)
_PROSE_EVENT = regex(rf"{ANY_TAG.pattern}|(?P<bracket>[\[\]{{}}［］｛｝])")
_TUPLE = regex(
    r"""(?:^|[:：`是为]|\bis|\bare) ?(?P<bracket>\()(?=\s*+[-\d"'(\[{TF])""", re.MULTILINE
)
_KNOWN_ESCAPES = regex(r"""(?:[^\\]++|\\["'\\/bfnrtu])*+""")
_LOOKS_LIKE_DATA = regex(r"""["“:：,，]|\W'""")
_FROM_PYTHON = {"True": "true", "False": "false", "None": "null", "(": "[", ")": "]"}
_OPENERS, _CLOSERS = "[{［｛(", "]}］｝)"


class Number(float):
    """A number that remembers how it was written, for fields where 1.10 is not 1.1."""

    __slots__ = ("literal",)
    literal: str


def _number(literal: str) -> Number:
    number = Number(literal)
    if not math.isfinite(number):
        raise UnreadableError("why_not_finite", number=literal[:40])
    number.literal = literal
    return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) != len(pairs) and any(result[key] != value for key, value in pairs):
        raise UnreadableError("why_key_conflict")
    return result


_STRICT = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=_number, parse_constant=_number, strict=False
)


def find_json(reply: str) -> tuple[list[Any], str]:
    """The JSON values in a reply, outside its reasoning, and the prose that surrounds them."""
    values, gaps = split_json(reply)
    return values, "".join(gaps)


def split_json(reply: str) -> tuple[list[Any], list[str]]:
    """The JSON values in a reply, and the prose before each and after the last."""
    if len(reply) > MAX_CHARS:
        raise UnreadableError("why_too_long", most=MAX_CHARS)
    text = after_opening_reasoning(reply).strip().removeprefix("\ufeff")
    try:
        values, gaps = [_STRICT.decode(text)], ["", ""]
    except (ValueError, RecursionError):
        values, gaps = _search(text)
    if text.count("[") + text.count("{") > MAX_DEPTH:
        _check_depth(values)
    return values, gaps


def json_at(text: str, start: int) -> tuple[Any, int]:
    """The value whose bracket is at `start`, and where it ends."""
    value, end = _Scan(text).bracketed(start)
    if value is None:
        raise UnreadableError("why_bad_json")
    _check_depth([value])
    return value, end


def find_tuple(text: str) -> tuple[list[Any], list[str]] | None:
    """As `split_json`, for a reply whose first value is a Python tuple."""
    opening = _TUPLE.search(text)
    if opening and not _PROSE_EVENT.search(text, 0, start := opening.start("bracket")):
        with suppress(UnreadableError):
            value, end = json_at(text, start)
            if "," in half_width(text[start:end]):
                rest = text[end:]
                values, gaps = _search(rest)
                if not _TUPLE.search(rest):
                    return [value, *values], [text[:start], *gaps]
    return None


def sole_object(text: str) -> dict[str, Any] | None:
    """The fields, named in lower case, of a reply that is written as one JSON object."""
    if not text.removeprefix("```json").lstrip("`\r\n ").startswith("{"):
        return None
    values, prose = find_json(text)
    if len(values) != 1 or not isinstance(values[0], dict) or folded(prose):
        raise UnreadableError("why_many_answers")
    return {name.casefold(): value for name, value in values[0].items()}


def _search(text: str) -> tuple[list[Any], list[str]]:
    scan = _Scan(text)
    try:
        return scan.run(0)
    except UnreadableError:
        # The fault may lie in a draft, in reasoning of which only the closing tag shows.
        tag = ANY_TAG.search(text)
        if tag is None or not tag["closing"] or tag.start() < scan.position or scan.quotes(tag):
            raise
        scan.pieces = 0
        return scan.run(tag.end())


class _Scan:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = self.pieces = 0
        self.loose_left = MAX_LOOSE_CHARS

    def quotes(self, tag: re.Match[str]) -> bool:
        """Whether the tag may be part of a string, in JSON that was cut off or is malformed."""
        line_start = max(self.position, self.text.rfind("\n", 0, tag.start()))
        line = self.text[line_start : tag.start()].replace('\\"', "")
        return bool(line.count('"') % 2 or line.count("'") % 2)

    def run(self, start: int) -> tuple[list[Any], list[str]]:
        text, self.position = self.text, start
        values: list[Any] = []
        gaps = [""]
        thinking = False
        while self.pieces <= MAX_PIECES:
            event = _PROSE_EVENT.search(text, self.position)
            gaps[-1] += text[self.position : event.start() if event else None]
            if event is None:
                if thinking:
                    raise UnreadableError("why_endless_reasoning")
                refuse_echo("".join(gaps))
                return values, gaps
            self.position = event.start()
            if not event["bracket"]:
                self.position = event.end()
                self.pieces += 1
                if event["closing"] and values and not text[event.end() :].strip():
                    raise UnreadableError("why_only_reasoning")
                thinking = not event["closing"]
                if not thinking:
                    values, gaps = [], [""]
            elif event[0] in _CLOSERS:
                raise UnreadableError("why_brackets")
            else:
                value, self.position = self.bracketed(event.start())
                self.pieces += "\n" not in gaps[-1]
                if value is None:
                    gaps[-1] += text[event.start() : self.position]
                else:
                    values.append(value)
                    gaps.append("")
        raise UnreadableError("why_many_pieces")

    def bracketed(self, start: int) -> tuple[Any, int]:
        """What the brackets at `start` hold, or None if that is prose, and where they end."""
        try:
            return _STRICT.raw_decode(self.text, start)
        except (ValueError, RecursionError):
            self.pieces += 1
            end = self._closing(start)
        piece = self.text[start:end]
        try:
            return _loose(piece), end
        except ValueError:
            if _LOOKS_LIKE_DATA.search(piece):
                raise UnreadableError("why_bad_json") from None
            return None, end

    def _closing(self, start: int) -> int:
        depth = 0
        for token in _STRUCTURE.finditer(self.text, start, start + self.loose_left):
            if token[0] in "()" and self.text[start] != "(":
                continue  # in prose they need not match
            if token[0] in _OPENERS:
                depth += 1
                if depth > MAX_DEPTH:
                    raise UnreadableError("why_too_deep", most=MAX_DEPTH)
            elif token[0] in _CLOSERS:
                depth -= 1
                if depth == 0:
                    self.loose_left -= token.end() - start
                    return token.end()
        raise UnreadableError("why_broken_json")


def _loose(piece: str) -> Any:
    """Read JSON5, with Python's constants and full-width punctuation. ValueError if it is not.

    The parser would drop unknown escapes, repeated keys and trailing zeros without a word, so
    those are checked or carried past it.
    """
    import pyjson5

    numbers: list[str] = []
    colons = 0

    def tidy(token: re.Match[str]) -> str:
        nonlocal colons
        text = token[0]
        if token.lastgroup == "string":
            if not _KNOWN_ESCAPES.fullmatch(text):
                raise ValueError(text)
            if text[0] == "“":
                text = '"' + re.sub(r'(?<!\\)"', r'\\"', text[1:-1]) + '"'
            return text.replace("\n", "\\n").replace("\r", "\\r")
        if token.lastgroup == "comment":
            if "..." in text or "…" in text:
                raise UnreadableError("why_comment")
            return " "
        if token.lastgroup == "word":
            return _FROM_PYTHON.get(text, text)
        if token.lastgroup == "number":
            numbers.append(half_width(text))
            return " 0 "
        colons += text[0] in ":："
        if token.lastgroup == "grouped":  # whether it has one meaning depends on the field's type
            return f': "{text[1:].strip()}"'
        return _FROM_PYTHON.get(text) or half_width(text)

    def restored(value: Any, literals: Iterator[str]) -> Any:
        nonlocal colons
        if isinstance(value, dict):
            colons -= len(value)
            return {key: restored(item, literals) for key, item in value.items()}
        if isinstance(value, list):
            return [restored(item, literals) for item in value]
        return read_number(next(literals, "nan")) if type(value) in (int, float) else value

    try:
        parsed = pyjson5.decode(_TOKEN.sub(tidy, piece), maxdepth=MAX_DEPTH + 1)
    except pyjson5.Json5Exception as error:
        raise ValueError(piece) from error
    value = restored(parsed, iter(numbers))
    if colons:
        raise UnreadableError("why_key_twice")
    return value


def read_number(literal: str) -> int | Number:
    """A number as JSON would have it. ValueError for 007, which may be the end of 1,007."""
    if re.match(r"[-+]?0\d", literal):
        raise ValueError(literal)
    return int(literal) if literal.removeprefix("-").isdigit() else _number(literal)


def _check_depth(values: list[Any]) -> None:
    level = values
    for _ in range(MAX_DEPTH + 1):
        containers = [value for value in level if type(value) in (dict, list)]
        if not containers:
            return
        level = [item for c in containers for item in (c.values() if type(c) is dict else c)]
    raise UnreadableError("why_too_deep", most=MAX_DEPTH)
