"""Reads which of the numbered options a reply chose."""

import re
from collections.abc import Sequence

from ail._errors import UnreadableError
from ail._patterns import regex
from ail._reading import phrases
from ail._reading.loose_json import sole_object
from ail._reading.text import DOUBT, LEAD_IN, folded, sentences, short_answer

_LEAD = regex(
    rf"(?:i(?: would|'d| will)? (?:choose|pick|select|go with):? |我?(?:选择|选)了?:? ?)?{LEAD_IN}"
)
_NUMBERED = regex(
    r"(?:option|choice|number|no\.|选项|第|#)? ?"
    r"[(\[]?(\d{1,6}|[一二三四五六七八九十])[)\]]?(?:个|项|号)?"
    r"(?:$|[.。、:,)](?!\d) ?| - | (?=[(\"]|because\b)|(?<=[)\]]) ?| (?=(.)))"
)
_CHINESE_DIGITS = "一二三四五六七八九十"
_WRAPPING = " \"'“”「」()[].。!"


def read_choice(reply: str, labels: Sequence[str]) -> int:
    """The index of the chosen option. A number in range is its position, as the frame asks."""
    text = reply.strip()
    if text.isascii() and text.isdigit() and len(text) < 7 and 1 <= int(text) <= len(labels):
        return int(text) - 1
    if text not in labels:
        text = short_answer(reply)
    if text in labels and not text.isdigit():
        return labels.index(text)
    options = _Options(labels)
    chosen = options.stated(" ".join(folded(text).splitlines()), whole=True)
    if chosen is not None:
        return chosen
    lines = folded(_unpacked(text)).splitlines()
    answers, remarks = set(), []
    for line in lines:
        whole = options.stated(line, whole=True)
        if whole is not None:
            answers.add(whole)
            continue
        remarks.append(line)
        stated = map(options.stated, (line, *sentences(line)))
        answers.update(index for index in stated if index is not None)
    is_ruled_out = any(line.endswith(":") and phrases.REJECTION.search(line) for line in remarks)
    is_reasoning = len(lines) > 1 and any(map(options.opens_a_list, remarks))
    if len(answers) != 1 or is_ruled_out or is_reasoning or DOUBT.search("\n".join(remarks)):
        raise UnreadableError(f"it does not give one number from 1 to {len(labels)}")
    return answers.pop()


def _unpacked(text: str) -> str:
    fields = sole_object(text)
    if fields is None:
        return text
    chosen = [item for name, item in fields.items() if phrases.CHOICE_FIELDS.fullmatch(name)] or [
        item
        for name, item in fields.items()
        if type(item) is str and not re.search("reason|error|reject|exclu|^not", name)
    ]
    return "\n".join(map(str, chosen))


class _Options:
    def __init__(self, labels: Sequence[str]) -> None:
        self.names = [" ".join(folded(label).splitlines()).strip(_WRAPPING) for label in labels]

    def named(self, text: str) -> list[int]:
        text = text.strip(_WRAPPING)
        return [index for index, name in enumerate(self.names) if text and name == text]

    def opens_a_list(self, line: str) -> bool:
        """Whether a line is `1.` and words other than that option's, as reasoning would start."""
        return bool(re.match(r"1[.、)] ?\D", line)) and not _mentions(line, self.names[0])

    def stated(self, text: str, whole: bool = False) -> int | None:
        """The option that `text` starts by choosing; with `whole`, only if it says no more."""
        lead = _LEAD.match(text)
        for statement in (text, text[lead.end() if lead else 0 :]):
            numbered = _NUMBERED.match(statement.strip("\"'“”「」"))
            named = self.named(statement)
            if numbered and not (named and not statement.strip(_WRAPPING).isdigit()):
                chosen = self._by_number(numbered, named, whole)
                if chosen is not None:
                    return chosen
            elif len(named) == 1:
                return named[0]
        return None

    def _by_number(self, numbered: re.Match[str], named: list[int], whole: bool) -> int | None:
        digits, rest = numbered[1], numbered.string[numbered.end() :].strip(_WRAPPING)
        index = int(digits) - 1 if digits.isdigit() else _CHINESE_DIGITS.index(digits)
        if not 0 <= index < len(self.names):
            if len(named) == 1:
                return named[0]
            if numbered[2] is None and not whole:
                raise UnreadableError(f"there is no option {index + 1}")
            return None
        if not rest or rest == self.names[index]:
            return index
        if whole or numbered[2] is not None:
            return None
        own = self.names[index]
        first, second, *_ = *re.split(r"[,.;。:(]| - ", rest.removeprefix(own), maxsplit=2), ""
        explained = rest.startswith((own, "because")) and not self.named(rest)
        if (
            re.search(r"(?<![\w.])\d", first)
            or phrases.REJECTION.search(first)
            or (not first.strip() and phrases.DISMISSAL.match(second))
            or (not explained and any(_mentions(rest, name) for name in self.names if name != own))
            or any(
                _mentions(first, name)
                for name in self.names
                if name != own and rest[:7] != "because"
            )
            or self.named(rest)
        ):
            raise UnreadableError("its number and its text do not name the same option")
        return index


def _mentions(text: str, name: str) -> bool:
    return bool(name) and bool(re.search(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", text))
