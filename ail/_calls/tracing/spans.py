"""Opens and closes spans. None is made unless something is watching."""

import sys
import time
from collections.abc import Callable
from typing import Any, Self, TypeVar

from ail._calls.tracing.console import Printer
from ail._calls.tracing.records import Kind, Span, describe, note_inputs
from ail._data.messages import Reply
from ail._data.secrets import redact
from ail._data.tracebacks import is_debugging
from ail._scope import ScopeChange, scope

T = TypeVar("T")


def _has_tracer() -> bool:
    """Whoever sets a tracer provider has imported OpenTelemetry, so this never needs to."""
    library = sys.modules.get("opentelemetry.trace")
    if library is None or not hasattr(library, "get_tracer_provider"):
        return False
    unset = (library.ProxyTracerProvider, library.NoOpTracerProvider)
    return not isinstance(library.get_tracer_provider(), unset)


def is_watched() -> bool:
    return scope().span is not None or is_debugging() or _has_tracer()


class ActiveSpan:
    """The life of one span, from `open` to `close`. It does nothing if nothing is watching."""

    span: Span | None = None
    trace: Span | None = None  # is given this span's children too

    def __init__(self, kind: Kind, name: str, inputs: object = None, provider: str = "") -> None:
        self.kind, self.name, self.inputs, self.provider = kind, name, inputs, provider
        self.result: object = None
        self._pieces: list[str] = []

    def open(self) -> Self:
        is_root = self.kind == "trace"
        if not is_root and not is_watched():
            return self
        outer = scope().span
        self.depth: int = outer.depth + 1 if outer else 0
        is_within_trace = outer is not None and outer.is_kept
        self.is_kept: bool = is_root or is_within_trace
        self._is_printed = is_debugging()
        self.span = span = Span(self.kind, self.name)
        if self.is_kept or self._is_printed:
            note_inputs(span, self.inputs)
        if outer is not None and outer.span is not None and is_within_trace:
            outer.span.children.append(span)
            if outer.trace is not None:
                outer.trace.children.append(span)
        self._change = ScopeChange(span=self)
        self._watchers: list[Any] = []
        if self._is_printed:
            self._watchers.append(Printer(span, self.depth))
        if not is_root and _has_tracer():
            from ail._calls.tracing.otel import Exporter

            self._watchers.append(Exporter(self.kind, self.name, self.inputs, self.provider))
        self._clock = time.perf_counter()
        return self

    def returning(self, result: T) -> T:
        self.result = result
        return result

    def overhearing(self, emit: Callable[[str], None]) -> Callable[[str], None]:
        """`emit`, also keeping the text, which is the span's output if the stream is cut."""

        def keep_and_emit(piece: str) -> None:
            self._pieces.append(piece)
            emit(piece)

        return keep_and_emit

    def http_retry(self, cause: BaseException) -> "ActiveSpan":
        """A span for the wait before a request is sent again. Agents reach it through the scope."""
        return ActiveSpan("http-retry", "", str(cause))

    def close(self, error: BaseException | None = None) -> None:
        span = self.span
        if span is None:
            return
        span.seconds = time.perf_counter() - self._clock
        if isinstance(self.result, Reply):
            span.usage, span.from_cache = self.result.usage, self.result.from_cache
        if self.is_kept or self._is_printed:
            span.output = describe(self.result) or redact("".join(self._pieces))
            span.error = redact(f"{type(error).__name__}: {error}") if error is not None else ""
        self._change.undo()
        for watcher in self._watchers:
            watcher.close(self.result, error)

    __enter__ = open

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(error)
