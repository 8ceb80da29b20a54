"""`with ai.trace() as t:`"""

import os
import time

from ail._calls.tracing.console import tree
from ail._calls.tracing.records import Span
from ail._calls.tracing.spans import ActiveSpan
from ail._scope import SharedBlock


class Trace(Span, SharedBlock):
    """All that happened in the block. Print it, show it in a notebook, or `save` it."""

    def __init__(self) -> None:
        super().__init__("trace", "trace")

    @property
    def calls(self) -> list[Span]:
        """The model calls."""
        return [span for span in self.walk() if span.kind == "model"]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a timeline as one self-contained HTML file."""
        from ail._calls.tracing.page import document

        with open(path, "w", encoding="utf-8", errors="replace") as file:
            file.write(document(self))

    def _repr_html_(self) -> str:
        from ail._calls.tracing.page import fragment

        return fragment(self)

    def __repr__(self) -> str:
        return "\n".join(line for child in self.children for line in tree(child))

    def _open(self) -> ActiveSpan:
        if not self.children:
            self.started = time.time()
        # Each entry has a span of its own, so an enclosing trace sees nothing of other tasks'.
        opened = ActiveSpan("trace", "trace").open()
        opened.trace = None if self._is_entered() else self
        return opened

    def _close(self, opened: ActiveSpan, error: BaseException | None) -> None:
        self.seconds = time.time() - self.started
        opened.close(error)
        self.error = (opened.span and opened.span.error) or self.error
