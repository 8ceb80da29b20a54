r"""Tells a backslash that a model copied, as in `C:\temp` or `\frac`, from a JSON escape."""

import json
import re

from ail._data.patterns import regex

_BETWEEN_QUOTES = regex(r'(?:[^"\\]++|\\.)++', re.DOTALL)
_RUN = regex(r"(\\++)([A-Za-z]++|[^\\]?)")
_DRIVE = regex(r"[CD]:\\[tnbfr]|[E-Z]:\\[tbf]")
_JSON_STRING = regex(r'(?:(?<=":)|(?<=",)|(?<=[\[{])) ?+"(?![A-Z]:\\[^\\])(?:[^"\\\n]++|\\.)*+"')


def with_copied_backslashes(reply: str, source: str) -> str:
    """`reply`, with each backslash escaped that stands for itself."""
    if "\\" not in reply:
        return reply
    known: set[tuple[str, str, str]] = set()
    if "\\" in source:
        # In a source that is JSON, `\n` is a line break there too.
        for run in _RUN.finditer(_JSON_STRING.sub(_decoded, source)):
            before, word, after = _in_context(run)
            known |= {(before, word, after), ("", word, after), (before, word, "")}

    def repaired(string: re.Match[str]) -> str:
        text = string[0]
        is_path = _DRIVE.match(text) and "\\\\" not in text and not re.search(r"\\[^tnbfr]", text)
        if is_path:
            return text.replace("\\", "\\\\")
        copied = [r for r in _RUN.finditer(text) if r[2] != '"' and _in_context(r) in known]
        # A string whose backslashes are all in pairs was escaped as it should be.
        if not any(len(run[1]) % 2 for run in copied):
            return text
        starts = {run.start() for run in copied}
        return _RUN.sub(lambda run: run[1] + run[0] if run.start() in starts else run[0], text)

    return _BETWEEN_QUOTES.sub(repaired, reply)


def _in_context(run: re.Match[str]) -> tuple[str, str, str]:
    r"""`\times` is known by itself, but a lone `\n` only by what stands on either side."""
    if len(run[2]) > 1 or run[2] not in "tnbfru/":
        return "", run[0], ""
    text, (start, end) = run.string, run.span()
    return text[max(start - 1, 0) : start], run[0], text[end : end + 1]


def _decoded(string: re.Match[str]) -> str:
    try:
        return f'"{json.loads(string[0])}"'
    except ValueError:
        return string[0]
