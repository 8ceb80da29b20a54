"""Spans: what each block, operation and call did."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ail._data.errors import ConfigError
from ail._data.messages import Reply, Request, Usage
from ail._data.secrets import redact
from ail._text.prompts import render, without_iterators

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
