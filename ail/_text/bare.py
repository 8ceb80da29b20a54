"""Reads a number, word or string that is not inside JSON brackets, and holds its reason to it."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from ail._data.errors import UnreadableError
from ail._data.patterns import regex
from ail._text import phrases, reasons
from ail._text.conform import Source, branches, resolve
from ail._text.escapes import with_copied_backslashes
from ail._text.loose_json import find_json
from ail._text.schema import OutputSchema
from ail._text.text import folded, half_width

_TEXT_FORMATS = (None, "path", "file-path", "directory-path", "password", "binary", "regex")
_QUOTED = regex(r"""[*`]*+("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|“[^”]*+”)[*`]*+""")
_JSON_WORD = regex(r"true|false|null|none|-?\d+(?:\.\d+)?", re.IGNORECASE)
_ONE_COMMA = regex(r"-?\d{1,3},\d{3}")
_BREAK = regex(
    rf"[.,;:](?!\S)|[。!(—–]|(?<!\d)[,;:]|[,;:](?!\d)| - | //"
    rf"|(?= ?(?:{phrases.REASON_OPENS}))"
)
_LABEL = regex(rf"(?:{phrases.CONNECTIVE}){{0,3}}(?:{phrases.ANSWER_LABEL})", re.IGNORECASE)
_TERSE = regex(rf"(?!{phrases.PLEASANTRY}$)(?:[ -~]{{1,16}}|.{{1,6}})(?<![:：])")
_FENCE_LINE = regex(r"^[ \t]*+```(?:\w*+[ \t\r]*+$)?|```[ \t\r]*+$", re.MULTILINE)
_WORD = regex(r"-?\d+(?:[.,:/-]\d+)*|[a-z][\w-]*", re.ASCII)


class Stated(NamedTuple):
    value: Any
    rest: str  # of its line


class Bare:
    def __init__(self, target: OutputSchema, source: Source) -> None:
        self.target, self.source = target, source
        self.options = branches(resolve(target.schema, target.schema), target.schema)
        self.strings = [
            each
            for each in self.options
            if each.get("type", "string") == "string" and not each.keys() & {"enum", "const"}
        ]
        self.has_parts = any(each.get("type") in ("array", "object") for each in self.options)
        self.is_number = any(each.get("type") in ("integer", "number") for each in self.options)
        self.is_text = any(each.get("format") in _TEXT_FORMATS for each in self.strings)

    def read(self, text: str, wary: bool, opens: bool) -> Stated | None:
        """The value that `text` opens with or, unless it `opens`, that some line of it states."""
        text = _FENCE_LINE.sub("", text).strip()
        copied, _, rest = text.replace("\r\n", "\n").partition("\n\n")
        if self._is_copied(text):
            return Stated(self.target.build(text, self.source), "")
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        if not lines:
            return None
        is_sentence = rest.endswith((".", "。")) and rest not in self.source.text
        if is_sentence and self._is_copied(copied.strip()):
            value = self.target.build(copied.strip(), self.source)
            return self._held(Stated(value, ""), [], rest.splitlines(), wary)
        if first := self._opening(lines[0]):
            return self._held(first, [], lines[1:], wary)
        if not opens and (first := self._introduced(lines[0])):
            self._refuse_like_statements(first, lines)
            return self._held(first, [], lines[1:], wary)
        word = _plain(lines[0])
        # Building it raises the error that says best what is wrong with it.
        if _JSON_WORD.fullmatch(word) or (self.is_number and _ONE_COMMA.fullmatch(word)):
            self.target.build(None if word.casefold() in ("null", "none") else word)
            raise UnreadableError("why_unquoted")
        # A terse first line is an answer that does not fit, and nothing after it may replace it.
        if opens or _TERSE.fullmatch(folded(lines[0])):
            return None
        for at, line in enumerate(lines):
            before = folded(lines[at - 1]) if at else ""
            if before.endswith(":") and phrases.NEGATION.search(before):
                return None
            if found := self._restated(line):
                return self._held(found, lines[:at], lines[at + 1 :], wary)
        return None

    def _is_copied(self, text: str) -> bool:
        is_json = text == "null" or _QUOTED.fullmatch(text)
        return bool(self.strings and text and not is_json and text in self.source.text)

    def _whole(self, text: str) -> Stated | None:
        """The value, if `text` is one and nothing else."""
        word = _plain(text)
        with suppress(UnreadableError):
            if quoted := _QUOTED.fullmatch(text.rstrip(".。")):
                values, _ = find_json(with_copied_backslashes(f"[{quoted[1]}]", self.source.text))
                return Stated(self.target.build(values[0][0], self.source), "") if values else None
            if word.casefold() in ("null", "none"):
                has_members = any("enum" in each for each in self.options)
                return Stated(self.target.build(word if has_members else None), "")
            if self.is_number:
                word = phrases.AGE_UNIT.sub("", word)
            if word and not self.is_text and (word[0] not in "([{" or not self.has_parts):
                return Stated(self.target.build(word, self.source), "")
        return None

    def _opening(self, line: str) -> Stated | None:
        """The value that a line starts with, before a break."""
        if whole := self._whole(line):
            return whole
        quoted = _QUOTED.match(line)
        cut = _BREAK.search(half_width(line), quoted.end() if quoted else 1)
        found = self._whole(line[: cut.start()].strip()) if cut else None
        if not cut or not found or re.match(r"1[.)] ", line):
            return None
        rest = folded(line[cut.end() :])
        second = _BREAK.split(rest or " ", maxsplit=1)[0].strip(" )")
        is_unsettled = phrases.QUALIFIER.match(rest) or phrases.UNSETTLES.match(rest)
        if is_unsettled or (self._whole(second) or found).value != found.value:
            raise UnreadableError("why_qualified")
        return Stated(found.value, rest)

    def _introduced(self, line: str) -> Stated | None:
        """The value in "The total is 8."."""
        line = line.replace("**", "")
        lead = _LABEL.match(half_width(line)) or phrases.LEADS_TO_VALUE.match(half_width(line))
        if not lead:
            return None
        words = folded(lead[0])
        doubts = (phrases.NEGATION, phrases.HEDGE, phrases.SUBORDINATE)
        if not _LABEL.fullmatch(lead[0]) and any(each.search(words) for each in doubts):
            return None
        found = self._opening(line[lead.end() :].strip())
        if found and type(found.value) is bool and not phrases.LEADS_TO_TRUTH.search(words):
            return None
        return None if found and self._differs(words, found.value) else found

    def _refuse_like_statements(self, first: Stated, lines: list[str]) -> None:
        """Of "The tax is 3. The total is 42.", nothing shows which is the answer."""
        if _LABEL.match(opening := folded(lines[0])):
            return
        for line in (first.rest, *map(half_width, lines[1:])):
            for sentence in reasons.sentences(line):
                is_alike = ":" in sentence or ":" not in opening
                other = self._introduced(sentence) if is_alike else None
                if other and str(other.value).casefold() != str(first.value).casefold():
                    raise UnreadableError("why_many_answers")

    def _restated(self, line: str) -> Stated | None:
        """A value that is alone on its line, or is called the answer."""
        line = line.replace("**", "")
        for label in _LABEL.finditer(half_width(line)):
            if (
                not line[: label.start()].strip("#> ")
                or line[: label.start()].rstrip()[-1] in ".。,，"
            ):
                return self._opening(line[label.end() :].strip())
        return self._whole(line)

    def _differs(self, words: str, value: Any) -> bool:
        """Whether any of the words, by itself, is another value of the type."""
        members = [str(m) for each in self.options for m in each.get("enum", ())]
        named = [member for member in members if not member.isascii() and member in words]
        found = filter(None, map(self._whole, [*_WORD.findall(words), *named]))
        return any(each.value not in (value, None) for each in found)

    def _held(self, found: Stated, before: list[str], after: list[str], wary: bool) -> Stated:
        for line in (*before, found.rest, *after):
            other = self._restated(line.strip())
            is_evidence = other and line is not found.rest and self._is_quotation(line)
            if other and other.value != found.value and not is_evidence:
                raise UnreadableError("why_many_answers")
        reason = reasons.own_words(folded("\n".join(["…", found.rest, *after])))
        for thought in phrases.SECOND_THOUGHT.finditer(reason):
            if self.is_text or self._differs(thought["rest"], found.value):
                raise UnreadableError("why_taken_back")
        if phrases.WITHDRAWAL.search(reason):
            raise UnreadableError("why_taken_back")
        check_remarks(f"{folded(' '.join(before))}\n{reason}", found.value is None, wary)
        return found

    def _is_quotation(self, line: str) -> bool:
        quoted = _QUOTED.fullmatch(line.strip())
        return bool(quoted and " " in quoted[1] and quoted[1][1:-1] in self.source.text)


def check_remarks(words: str, has_gap: bool, wary: bool) -> None:
    """Refuse a guess. Not knowing is a good reason for a value that `has_gap`, and no other."""
    reasons.refuse_guess(words)
    if phrases.MADE_UP.search(words):
        raise UnreadableError("why_beyond_text")
    if not has_gap:
        reasons.check_reason(words, wary)


def _plain(text: str) -> str:
    return text.strip("*` ").rstrip(".。!！").strip("*`")
