"""Keeps data from passing for the structure of a prompt, or from driving a terminal."""

import re

from ail._data.patterns import regex

_BREAKS = "\n\r\v\f\x85\u2028\u2029"
_INDENT = r"[ \t\u3000\ufeff\u200b#*]{0,16}+"
_ROLE = (
    r"(?:system|user|assistant|tool|developer|human|系统|用户|助手)[ \t*]{0,8}[:：]|<\|\w{1,32}\|>"
)
_HEADER = rf"[\[［【][^\W\d_][\w ]{{1,48}}[\]］】][ \t:：*]{{0,8}}(?:[{_BREAKS}]|$)"
_ROLE_LINE = regex(rf"[{_BREAKS}]{_INDENT}(?:{_ROLE})", re.IGNORECASE)
_STRUCTURE_LINE = regex(rf"[{_BREAKS}]{_INDENT}(?:{_ROLE}|{_HEADER})", re.IGNORECASE)
_CONTROLS = regex(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_BACKTICKS = regex("`{3,}")


def fence(text: str) -> str:
    """Put `text`, unaltered, in a fence that nothing inside it can close."""
    bar = "`" * (max(map(len, _BACKTICKS.findall(text)), default=2) + 1)
    return f"{bar}\n{text}\n{bar}"


def has_structure(text: str) -> bool:
    """Whether a line of `text` looks like a role or a section header."""
    return _STRUCTURE_LINE.search("\n" + text) is not None


def is_header(line: str) -> bool:
    """Whether `has_structure` would know `line` for a section header."""
    return re.fullmatch(_HEADER, line) is not None


def has_role(text: str) -> bool:
    """Whether a line of `text` looks like the start of a turn."""
    return _ROLE_LINE.search("\n" + text) is not None


def fenced(text: str) -> str:
    """`text`, in a fence if it could be taken for part of the prompt."""
    return fence(text) if has_structure(text) else text


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that it cannot drive a terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
