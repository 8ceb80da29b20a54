"""Spans: what each block, operation and call did. None is made unless something is watching."""

import os
import sys
import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeVar

from ail._data.errors import ConfigError
from ail._data.messages import Reply, Request, Usage
from ail._data.secrets import redact
from ail._text.prompts import render, without_iterators

T = TypeVar("T")
Kind = Literal["trace", "block", "operation", "model", "tool", "ui", "memory", "re-ask"]


@dataclass(eq=False)
class Span:
    """`input` and `output` are text, without keys. A model call's input is all that it was sent."""

    kind: Kind
    name: str
    input: str = ""
    output: str = ""
    error: str = ""
    usage: Usage | None = None
    started: float = field(default_factory=time.time)
    seconds: float = 0.0
    children: list["Span"] = field(default_factory=list, repr=False)

    def walk(self) -> Iterator["Span"]:
        """This span and all beneath it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def tokens(self) -> int:
        return sum(s.usage.input_tokens + s.usage.output_tokens for s in self.walk() if s.usage)


_CURRENT: ContextVar["ActiveSpan | None"] = ContextVar("ail.span", default=None)


def _is_debugging() -> bool:
    return os.environ.get("AIL_DEBUG", "0").lower() not in ("", "0", "false", "no")


def _has_tracer() -> bool:
    """Whoever sets a tracer provider has imported OpenTelemetry, so this never needs to."""
    library = sys.modules.get("opentelemetry.trace")
    if library is None or not hasattr(library, "get_tracer_provider"):
        return False
    unset = (library.ProxyTracerProvider, library.NoOpTracerProvider)
    return not isinstance(library.get_tracer_provider(), unset)


def is_watched() -> bool:
    return _CURRENT.get() is not None or _is_debugging() or _has_tracer()


class ActiveSpan:
    """The life of one span, from `open` to `close`. It does nothing if nothing is watching."""

    span: Span | None = None
    trace: Span | None = None  # is given this span's children too

    def __init__(self, kind: Kind, name: str, inputs: object = None, provider: str = "") -> None:
        self.kind, self.name, self.inputs, self.provider = kind, name, inputs, provider
        self.result: object = None

    def open(self) -> Self:
        is_root = self.kind == "trace"
        if not is_root and not is_watched():
            return self
        self.outer = outer = _CURRENT.get()
        self.depth: int = outer.depth + 1 if outer else 0
        is_within_trace = outer is not None and outer.is_kept
        self.is_kept: bool = is_root or is_within_trace
        self._is_printed = _is_debugging()
        self.span = span = Span(self.kind, self.name)
        if self.is_kept or self._is_printed:
            span.input = describe(self.inputs)
        if outer is not None and outer.span is not None and is_within_trace:
            outer.span.children.append(span)
            if outer.trace is not None:
                outer.trace.children.append(span)
        _CURRENT.set(self)
        self._watchers: list[Any] = []
        if self._is_printed:
            from ail._calls.tracing.console import Printer

            self._watchers.append(Printer(span, self.depth))
        if not is_root and _has_tracer():
            from ail._calls.tracing.otel import Exporter

            self._watchers.append(Exporter(self))
        self._clock = time.perf_counter()
        return self

    def returning(self, result: T) -> T:
        self.result = result
        return result

    def close(self, error: BaseException | None = None) -> None:
        span = self.span
        if span is None:
            return
        span.seconds = time.perf_counter() - self._clock
        span.usage = self.result.usage if isinstance(self.result, Reply) else None
        if self.is_kept or self._is_printed:
            span.output = describe(self.result)
            span.error = redact(f"{type(error).__name__}: {error}") if error is not None else ""
        _CURRENT.set(self.outer)
        for watcher in self._watchers:
            watcher.close(error)

    __enter__ = open

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(error)


def describe(value: object) -> str:
    if isinstance(value, Request):
        lines = [
            f"{m.role}: {m.content}" + "".join(f"{c.name}({c.arguments})" for c in m.tool_calls)
            for m in value.messages
        ]
        if value.tools:
            lines.append(f"tools: {', '.join(tool.name for tool in value.tools)}")
        if value.choices:
            lines.append(f"choices: {' | '.join(value.choices)}")
        return redact("\n".join(lines))
    if isinstance(value, Reply):
        lines = [value.text, *(f"{call.name}({call.arguments})" for call in value.tool_calls)]
        if value.logprobs:
            lines.append(
                "log-probabilities: " + " | ".join(f"{each:.2f}" for each in value.logprobs)
            )
        elif value.finish != "stop":
            lines.append(f"(finish: {value.finish})")
        return redact("\n".join(filter(None, lines)))
    try:
        return "" if value is None else redact(render(without_iterators(value), []))
    except ConfigError:  # it could not go in a prompt, but watching must not fail a call
        return f"<{type(value).__name__}>"
