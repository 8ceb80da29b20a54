"""Spans as an indented tree, printed live under AIL_DEBUG=1."""

import itertools
import sys
from collections.abc import Iterator

from ail._calls.tracing.records import Span
from ail._data.fencing import printable

SHOWN_CHARS = 1_500
_numbers = itertools.count(1)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def figures(span: Span) -> str:
    time, usage = duration(span.seconds), span.usage
    if span.from_cache:
        return f"{time}, from the cache"
    if usage is None or not any(usage):
        return f"{time}, tokens not reported" if span.kind == "model" else time
    cached = f" ({usage.cached_tokens} cached)" if usage.cached_tokens else ""
    return f"{time}, {usage.input_tokens}{cached} → {usage.output_tokens} tokens"


def title(span: Span) -> str:
    if span.kind == "http-retry":
        return "HTTP retry"
    return (
        span.name
        if span.kind in ("block", "operation", "trace")
        else f"{span.kind} {span.name}".strip()
    )


def _quoted(mark: str, text: str, depth: int) -> Iterator[str]:
    if len(text) > SHOWN_CHARS:
        half = SHOWN_CHARS // 2
        text = f"{text[:half]}\n… {len(text) - 2 * half} more characters …\n{text[-half:]}"
    for line in printable(text).splitlines():
        yield f"{'│ ' * (depth + 1)}{mark} {line}"


def opening(span: Span, depth: int, label: str = "") -> list[str]:
    return [f"{'│ ' * depth}┌ {printable(title(span))}{label}", *_quoted(">", span.input, depth)]


def closing(span: Span, depth: int, label: str = "") -> list[str]:
    lines = [*_quoted("<", span.output, depth), *_quoted("!", span.error, depth)]
    return [*lines, f"{'│ ' * depth}└ {figures(span)}{label}"]


def tree(span: Span, depth: int = 0) -> list[str]:
    inner = [line for child in span.children for line in tree(child, depth + 1)]
    return [*opening(span, depth), *inner, *closing(span, depth)]


class Printer:
    """The number pairs the two ends of a span, which concurrent spans may come between."""

    def __init__(self, span: Span, depth: int) -> None:
        self._span, self._depth, self._label = span, depth, f"  #{next(_numbers)}"
        self._write(opening(span, depth, self._label))

    def close(self, result: object, error: BaseException | None) -> None:
        self._write(closing(self._span, self._depth, self._label))

    @staticmethod
    def _write(lines: list[str]) -> None:
        print("\n".join(lines) + "\n", end="", file=sys.stderr, flush=True)
