"""Spans in OpenTelemetry, by its GenAI conventions."""

import json
import os
from typing import Any

from opentelemetry import context, trace

from ail._calls.tracing.records import describe
from ail._data.messages import Message, Reply, Request
from ail._data.secrets import redact

CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_PROVIDERS = {"azure": "azure.ai.openai", "gemini": "gcp.gemini"}


def _messages(messages: list[Message], **extra: str) -> str:
    listed = [
        {"role": m.role, "parts": [{"type": "text", "content": redact(m.content)}], **extra}
        for m in messages
    ]
    return json.dumps(listed, ensure_ascii=False)


class Exporter:
    """One span. It holds no prompt, reply or error message unless those are asked for."""

    def __init__(self, kind: str, subject: str, inputs: object, provider: str) -> None:
        self._kind, self._subject = kind, subject
        self._with_content = os.environ.get(CONTENT_VARIABLE, "").lower() in (
            "true",
            "1",
            "span_only",
            "span_and_event",
        )
        name, role = f"ail.{kind} {subject}".strip(), trace.SpanKind.INTERNAL
        attributes: dict[str, Any] = {}
        if isinstance(request := inputs, Request):
            name, role = f"chat {subject}".strip(), trace.SpanKind.CLIENT
            attributes = {
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
                "gen_ai.request.model": subject,
            }
            if self._with_content:
                attributes["gen_ai.input.messages"] = _messages(request.messages)
        elif kind == "tool":
            name = f"execute_tool {subject}"
            attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": subject}
            if self._with_content:
                attributes["gen_ai.tool.call.arguments"] = describe(inputs)
        elif kind == "operation":
            operation = "invoke_agent" if subject == "act" else "invoke_workflow"
            name = f"{operation} {subject}"
            attributes = {
                "gen_ai.operation.name": operation,
                "gen_ai.provider.name": provider,
            }
        self._span = trace.get_tracer("ail").start_span(name, kind=role, attributes=attributes)
        self._outer = context.get_current()
        context.attach(trace.set_span_in_context(self._span))

    def close(self, result: object, error: BaseException | None) -> None:
        span = self._span
        if isinstance(result, Reply):
            finish = "tool_calls" if result.tool_calls else result.finish
            span.set_attribute("gen_ai.response.finish_reasons", [finish])
            span.set_attribute("gen_ai.response.model", result.model or self._subject)
            if result.from_cache:
                span.set_attribute("ail.from_cache", True)
            for name, count in zip(
                (
                    "input_tokens",
                    "output_tokens",
                    "cache_read.input_tokens",
                    "cache_creation.input_tokens",
                ),
                result.usage or (),
                strict=False,
            ):
                span.set_attribute(f"gen_ai.usage.{name}", count)
            if self._with_content:
                said = Message("assistant", describe(result))
                span.set_attribute(
                    "gen_ai.output.messages", _messages([said], finish_reason=finish)
                )
        elif self._with_content and self._kind == "tool":
            span.set_attribute("gen_ai.tool.call.result", describe(result))
        if error is not None:
            span.set_attribute("error.type", type(error).__qualname__)
            span.set_status(
                trace.StatusCode.ERROR, redact(str(error)) if self._with_content else None
            )
        context.attach(self._outer)  # a block in a generator may end where its token is not valid
        span.end()
