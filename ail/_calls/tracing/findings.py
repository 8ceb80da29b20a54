"""What went wrong in a trace, and what was slow."""

from ail._calls.tracing.console import title
from ail._calls.tracing.records import Span

CALLS = ("model", "tool", "memory")  # a person may take any time
SETBACKS = {"http-retry": "HTTP retry", "re-ask": "re-ask"}


def is_cancelled(span: Span) -> bool:
    """Whether it was stopped from outside: by a timeout, a failure beside it, or its reader."""
    return span.error.partition(":")[0] in ("CancelledError", "Cancelled", "GeneratorExit")


def is_failure(span: Span) -> bool:
    """Whether an error began in this span, rather than passed through it."""
    if not span.error or is_cancelled(span):
        return False
    return not any(span.error == inner.error for child in span.children for inner in child.walk())


def problems(root: Span) -> list[list[Span]]:
    """Spans that went wrong in one way, in groups: what ended the run, failures, then setbacks."""
    groups: dict[tuple[str, str], list[Span]] = {}
    for span in root.walk():
        if span is not root and (is_failure(span) or span.kind in SETBACKS):
            where = "" if span.kind == "block" else title(span)  # a block's name has its number
            groups.setdefault((where, span.error or span.input), []).append(span)
    return sorted(
        groups.values(), key=lambda g: (g[0].kind in SETBACKS, g[0].error != root.error, -len(g))
    )


def slowest(root: Span, count: int) -> list[Span]:
    """The calls that took longest, and the tasks that made no call."""
    working = (
        span
        for span in root.walk()
        if span.kind in CALLS or (span.name.startswith("task ") and not span.children)
    )
    return sorted(working, key=lambda span: -span.seconds)[:count]
