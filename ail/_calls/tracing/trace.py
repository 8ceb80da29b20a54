"""`with ai.trace() as t:`"""

import os
import time
from typing import Self

from ail._calls.tracing.console import tree
from ail._calls.tracing.spans import ActiveSpan, Span
from ail._entries import Entries

_ENTRIES: Entries[ActiveSpan] = Entries("trace")


class Trace(Span):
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

    def __enter__(self) -> Self:
        if not self.children:
            self.started = time.time()
        # Each entry has a span of its own, so an enclosing trace sees nothing of other tasks'.
        scope = ActiveSpan("trace", "trace").open()
        scope.trace = None if self in _ENTRIES else self
        _ENTRIES.push(self, scope)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.seconds = time.time() - self.started
        if (scope := _ENTRIES.pop(self)) and scope.span:
            scope.close(error)
            self.error = scope.span.error or self.error

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)
