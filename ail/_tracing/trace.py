"""`with ai.trace() as t:`"""

import os
import time
from typing import Self

from ail._tracing.console import tree
from ail._tracing.spans import Scope, Span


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
        from ail._tracing.page import document

        with open(path, "w", encoding="utf-8", errors="replace") as file:
            file.write(document(self))

    def _repr_html_(self) -> str:
        from ail._tracing.page import fragment

        return fragment(self)

    def __repr__(self) -> str:
        return "\n".join(line for child in self.children for line in tree(child))

    def __enter__(self) -> Self:
        self.started = time.time()
        self._scope = Scope("trace", "trace").open(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._scope.close(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._scope.close(error)
