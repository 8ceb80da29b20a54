"""Reads which of the numbered options a reply chose."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ail._data.errors import UnreadableError
from ail._data.patterns import regex
from ail._text import phrases, reasons
from ail._text.loose_json import sole_object
from ail._text.text import folded, short_answer

_LEAD = regex(
    rf"(?:[#>]+ )?(?:{phrases.CONNECTIVE}){{0,3}}"
    rf"(?P<choosing>{phrases.ANSWER_LABEL}(?:{phrases.CHOOSING})?|{phrases.CHOOSING})?"
)
_NUMBERED = regex(
    r"""["'“「]?(?:option|choice|number|no\.|选项|第)? ?#?[(\[【]?"""
    r"(\d{1,6}(?![.,:]?\d)|[一二三四五六七八九十])[)\]】]? ?(?:个选项|个|项|号)?"
)
_BREAK = regex(
    rf"""["'”」]?(?:$|[.。、:,;!] ?| ?[–—] ?| ?- | ?(?=[("“「]|{phrases.BECAUSE})|(?<=[)\]】 ]))"""
)
_PREFERRED = regex(rf"""["'”」]?{phrases.PREFERRED}(?=[.。,;!]|$| ?{phrases.BECAUSE})""")
_CHINESE_DIGITS = "一二三四五六七八九十"
_WRAPPING = " \"'“”「」()[].。!"


class _Mention(NamedTuple):
    """An option at the start of a clause. It is `chosen` if it is not merely being discussed."""

    option: int
    chosen: bool
    rest: str


def read_choice(reply: str, wary: bool, labels: Sequence[str]) -> int:
    """The index of the chosen option. A number in range is its position, as the frame asks."""
    text = reply.strip()
    if text.isascii() and text.isdigit() and len(text) < 7 and 1 <= int(text) <= len(labels):
        return int(text) - 1
    if text not in labels:
        text = short_answer(reply)
    if text in labels and not text.isdigit():
        return labels.index(text)
    options = _Options(labels)
    whole = options.opening(" ".join(folded(text).splitlines()))
    if whole and whole.option >= 0 and not whole.rest:
        return whole.option
    text = folded(_unpacked(text))
    index = options.choice(text)
    own = options.names[index]
    remarks = reasons.own_words(re.sub(_as_word(own), "…", text) if own else text)
    reasons.check_reason(remarks, wary)
    if phrases.NONE_FITS.search(remarks) and not phrases.CLOSEST.search(remarks):
        raise UnreadableError("why_none_fits")
    if wary and any(each.option != index for each in options.mentions(text)):
        raise reasons.doubt()
    return index


def _unpacked(text: str) -> str:
    fields = sole_object(text)
    if fields is None:
        return text
    named = {name: phrases.ANSWER_FIELDS.fullmatch(name.lower()) for name in fields}
    chosen = [fields[n] for n, found in named.items() if found and not found["verdict"]] or [
        item
        for name, item in fields.items()
        if type(item) is str and not re.search("reason|error|reject|exclu|^not", name)
    ]
    if not chosen or None in chosen or chosen == [phrases.UNKNOWN]:
        raise UnreadableError("why_no_choice")
    return "\n".join([*map(str, chosen), *reasons.given_in(fields)])


class _Options:
    def __init__(self, labels: Sequence[str]) -> None:
        self.names = [" ".join(folded(label).splitlines()).strip(_WRAPPING) for label in labels]

    def choice(self, text: str) -> int:
        """The option that the text chooses, and does not take back."""
        mentions = list(self.mentions(text))
        dismissed = {each.option for each in mentions if phrases.DISMISSAL.match(each.rest)}
        discussed = {each.option for each in mentions if not each.chosen}
        chosen = {each.option for each in mentions if each.chosen}
        lines = text.splitlines()
        first = self.opening(lines[0]) if lines else None
        # A reply that opens with one option and its reason has chosen it, unless it goes on to
        # weigh the others or `1.` is the start of its reasoning.
        if first and discussed - dismissed <= {first.option} and not self._is_point(lines):
            chosen |= {first.option} - dismissed
        elif not (chosen or first) and not any(map(self._is_point, zip(lines, lines, strict=True))):
            chosen = discussed - dismissed
        kept = reasons.standing(text)
        if (
            len(chosen) != 1
            or chosen & dismissed
            or -1 in chosen
            or any(
                each.option in chosen and phrases.QUALIFIER.match(each.rest) for each in mentions
            )
            or (kept != text and {each.option for each in self.mentions(kept)} != chosen)
        ):
            raise UnreadableError("why_not_one_number", most=len(self.names))
        return chosen.pop()

    def _is_point(self, lines: Sequence[str]) -> bool:
        """Whether the first of several lines is `1.` and words other than that option's."""
        is_numbered = len(lines) > 1 and re.match(r"1[.、)] ?\D", lines[0])
        return bool(is_numbered) and not re.search(_as_word(self.names[0]), lines[0])

    def mentions(self, text: str) -> Iterator[_Mention]:
        is_ruled_out = False
        for line in text.splitlines():
            first = self.opening(line)
            if first and not is_ruled_out:
                yield first
                # "1. Hammer" and "1, 2" name two options.
                if (second := self.opening(first.rest)) and second.option >= 0:
                    yield second._replace(chosen=second.chosen or line == text)
            if not first:
                is_ruled_out = line.endswith(":") and bool(phrases.REJECTION.search(line))
            if not (first and (is_ruled_out or not first.rest)):
                yield from self._within(reasons.own_words(first.rest if first else line))

    def _within(self, line: str) -> Iterator[_Mention]:
        sentences = reasons.sentences(line)
        for sentence in sentences:
            for clause in reasons.clauses(sentence):
                found = self.opening(clause, alone=clause is sentences[-1])
                if found and (found.chosen or (clause is sentence and found.option >= 0)):
                    yield found

    def opening(self, text: str, alone: bool = True) -> _Mention | None:
        """The option that `text` starts with: -1 for a number that is none.

        Without `alone`, the text is part of a sentence, where a bare name is no choice.
        """
        lead = _LEAD.match(text)
        for start in dict.fromkeys((0, lead.end() if lead else 0)):
            index, rest = self._reference(text[start:])
            if index is None:
                continue
            if preferred := _PREFERRED.match(rest):
                return _Mention(index, True, rest[preferred.end() :].strip(_WRAPPING))
            if phrases.DISMISSAL.match(rest):
                return _Mention(index, False, rest)
            if found := _BREAK.match(rest):
                rest = rest[found.end() :].strip(_WRAPPING)
                is_led = bool(start and lead and lead["choosing"])
                is_bare = not rest and (alone or bool(start and not re.match("and|or|或", text)))
                return _Mention(index, is_led or is_bare, rest)
        return None

    def _reference(self, text: str) -> tuple[int | None, str]:
        """The option whose number, name or both the text starts with, and what follows."""
        bare = text.lstrip(_WRAPPING)
        named = [i for i, name in enumerate(self.names) if name and _starts_with(bare, name)]
        longest = max((self.names[i] for i in named), key=len, default="")
        named = [i for i in named if self.names[i] == longest]
        numbered = _NUMBERED.match(text)
        if numbered and (longest.isdigit() or len(longest) < len(numbered[0].strip(_WRAPPING))):
            digits, rest = numbered[1], text[numbered.end() :]
            index = int(digits) - 1 if digits.isdigit() else _CHINESE_DIGITS.index(digits)
            if 0 <= index < len(self.names):
                return index, self._after_own_name(index, rest, numbered[0])
            if not named:
                return -1, rest
        return (named[0], bare[len(longest) :]) if len(named) == 1 else (None, "")

    def _after_own_name(self, index: int, rest: str, number: str) -> str:
        bare, own = rest.lstrip(f"{_WRAPPING}、:,-–—"), self.names[index]
        if own and _starts_with(bare, own):
            if not any(len(name) > len(own) and _starts_with(bare, name) for name in self.names):
                return bare[len(own) :].lstrip(")]】")
        if number.endswith((")", "]", "】", ") ", "] ")):
            return f". {rest}"
        return f" {rest}" if number.endswith(" ") else rest


def _as_word(name: str) -> str:
    return rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])"


def _starts_with(text: str, name: str) -> bool:
    following = text[len(name) : len(name) + 1]
    return text.startswith(name) and not (following.isascii() and following.isalnum())
