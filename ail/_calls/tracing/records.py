"""Spans: what each block, operation and call did."""

import json
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ail._data.messages import Message, Reply, Request, Usage
from ail._data.secrets import redact
from ail._text.prompts import render, without_iterators

Kind = Literal[
    "trace",
    "block",
    "operation",
    "model",
    "tool",
    "ui",
    "memory",
    "classifier",
    "re-ask",
    "http-retry",
]
Part = tuple[str, str]  # a label and a text


@dataclass(eq=False)
class Span:
    """`input` and `output` are text, without keys. A model call's input is all that it was sent.

    It also has that in labelled parts: `messages`, and the `schemas` of its tools and its reply.
    """

    kind: Kind
    name: str
    input: str = ""
    output: str = ""
    error: str = ""
    usage: Usage | None = None
    from_cache: bool = False
    started: float = field(default_factory=time.time)
    seconds: float = 0.0
    children: list["Span"] = field(default_factory=list, repr=False)
    messages: tuple[Part, ...] = field(default=(), repr=False)
    schemas: tuple[Part, ...] = field(default=(), repr=False)

    def walk(self) -> Iterator["Span"]:
        """This span and all beneath it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def tokens(self) -> int:
        return sum(s.usage.input_tokens + s.usage.output_tokens for s in self.walk() if s.usage)


def _said(message: Message) -> str:
    calls = (f"{call.name}({call.arguments})" for call in message.tool_calls)
    return "\n".join(filter(None, (message.content, *map(repr, message.attachments), *calls)))


def _messages(request: Request) -> tuple[Part, ...]:
    parts: list[Part] = [(message.role, redact(_said(message))) for message in request.messages]
    if request.choices:
        parts.append(("choices", redact(" | ".join(request.choices))))
    for each in request.questions:
        lines = filter(None, (each.text, each.subject, " | ".join(each.options)))
        parts.append(("question", redact("\n".join(lines))))
    return tuple(parts)


def _schemas(request: Request) -> tuple[Part, ...]:
    def text(schema: object, description: str = "") -> str:
        written = json.dumps(schema, ensure_ascii=False, default=str)
        return sys.intern(redact(f"{description}\n{written}".strip()))  # each call has the same

    parts = [(redact(t.name), text(t.parameters, t.description)) for t in request.tools]
    if request.schema:
        parts.append(("the reply's schema", text(request.schema)))
    return tuple(parts)


def note_inputs(span: Span, inputs: object) -> None:
    if not isinstance(inputs, Request):
        span.input = describe(inputs)
        return
    span.messages, span.schemas = _messages(inputs), _schemas(inputs)
    lines = [f"{label}: {text}" for label, text in span.messages]
    if inputs.tools:
        lines.append(redact(f"tools: {', '.join(tool.name for tool in inputs.tools)}"))
    span.input = "\n".join(lines)


def describe(value: object) -> str:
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
    except Exception:  # it could not go in a prompt, but watching must not fail a call
        return f"<{type(value).__name__}>"
