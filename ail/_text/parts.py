"""Cuts a long text into parts that overlap, each of which can be read alone."""

import bisect
from collections.abc import Iterable, Iterator
from operator import itemgetter

from ail._data.patterns import regex

Span = tuple[int, int]

OVERLAP_CHARS = 2_000
LEAD_LINE_CHARS = 1_000
# The best first: a heading, a paragraph, a line, a sentence or a JSON object, a clause, a word.
_BOUNDARIES = (
    regex(r"\n(?=#{1,6} )"),
    regex(r"\n[ \t\r]*+\n|\f"),
    regex(r"\n|\r(?!\n)"),
    regex(r"[.!?][\"'”’)]?\s|[。！？][”’」』）]?|[}\]], ?"),
    regex(r"[,;]\s|[，；、]"),
    regex(r"\s(?!\n)"),
)
# The number of the group is the level, for a heading that is not Markdown's.
_HEADING = regex(
    r"(#{1,6}) |(?:(第\w{1,6}[章篇]|Chapter \w)|(第\w{1,6}节|Section \d|[一二三四五六七八九十]+、))"
    r".{0,60}$"
)
_TABLE_RULE = regex(r"(?=.*\|)(?=.*-)[ |:-]+")
_QUOTED_CELL = regex(r'"[^"]*"')


class Document:
    def __init__(self, text: str) -> None:
        self.text = text
        self._leads = [(0, ""), *_leads(text)]

    def passage(self, span: Span) -> str:
        """That stretch of the text, after the headings and the table header that it is under."""
        _, lead = self._leads[bisect.bisect(self._leads, span[0], key=itemgetter(0)) - 1]
        return lead + self.text[span[0] : span[1]]

    def unread(self, read: Iterable[Span], size: int) -> Iterator[Span]:
        """Parts of at most `size` that, with those `read`, cover the text and every seam."""
        overlap, length, end = min(size // 6, OVERLAP_CHARS), len(self.text), 0
        for first, last in [*sorted(read), (length, length)]:
            while first and end < min(first + overlap, last):
                start = end and self._boundary(end - 2 * overlap, end - overlap)
                end = start + size
                end = last if end >= last else self._boundary(end - size // 4, end)
                yield start, end
            end = last

    def across(self, left: Span, right: Span, size: int) -> Span | None:
        """A part of at most `size` around the overlap of two, unless it would be little wider."""
        reach = (size - (left[1] - right[0])) // 2
        if reach < max(size // 8, 1):
            return None
        start = max(right[0] - reach, left[0] + 1)
        end = min(left[1] + reach, right[1])
        if end < right[1]:
            end = self._boundary(end - reach // 8, end)
        return self._boundary(start, min(start + reach // 8, right[0] - 1)), end

    def _boundary(self, earliest: int, latest: int) -> int:
        for kind in _BOUNDARIES:
            if ends := [found.end() for found in kind.finditer(self.text, earliest, latest)]:
                return ends[-1]
        return latest


def _leads(text: str) -> Iterator[tuple[int, str]]:
    """Each place from which on other headings, or another table header, are in force."""
    headings: dict[int, str] = {}
    at, row, previous, header, is_code = 0, 0, "", "", False
    for whole in text.splitlines(keepends=True):
        start, at, line = at, at + len(whole), whole.strip("\r\n\ufeff")[:LEAD_LINE_CHARS]
        is_code ^= line.lstrip().startswith(("```", "~~~"))
        row += 1
        if not is_code and (found := _HEADING.match(line)):
            level = len(found[1]) if found[1] else 6 + (found.lastindex or 0)
            headings = {n: heading for n, heading in headings.items() if n < level}
            yield start, "".join(headings.values())
            headings[level], header, row = f"{line}\n", "", 0
        elif not line.strip():
            header, row = "", 0
        elif "|" in previous and _TABLE_RULE.fullmatch(line):
            header = f"{previous}\n{line}\n"
        elif row == 2 and _are_rows(previous, line):
            header = f"{previous}\n"
            yield start, "".join(headings.values()) + header
        else:
            previous = line
            continue
        previous = line
        yield at, "".join(headings.values()) + header


def _are_rows(*lines: str) -> bool:
    first, second = (_QUOTED_CELL.sub("", line) for line in lines)
    is_short = len(lines[0]) < LEAD_LINE_CHARS and not first.endswith((".", "。"))
    return is_short and any(first.count(mark) == second.count(mark) > 0 for mark in "\t,;|")
