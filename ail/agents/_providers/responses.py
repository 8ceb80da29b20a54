"""The wire format of OpenAI's Responses API, which some models and tools need."""

from ail._data.messages import Attachment, Message, Reply, ToolCall, ToolSpec, Usage
from ail._data.openai_messages import data_url
from ail.agents._endings import ProviderError, finish_of
from ail.agents._http.endpoint import JSON
from ail.agents._providers.chat_completions import tool_call, usage_of, usage_so_far
from ail.agents._providers.dialect import Dialect

DIALECT = Dialect(
    "max_output_tokens",
    effort_object="reasoning",
    moved={
        "reasoning_effort": "reasoning.effort",
        "verbosity": "text.verbosity",
        "max_tokens": "max_output_tokens",
        "max_completion_tokens": "max_output_tokens",
    },
)
_OWN_FIELDS = frozenset({"reasoning", "text", "include", "max_output_tokens", "truncation"})


def is_needed_by(extra_body: JSON) -> bool:
    """Whether it has a field or a tool that Chat Completions would refuse."""
    return not _OWN_FIELDS.isdisjoint(extra_body) or any(
        tool.get("type") not in ("function", "custom") for tool in extra_body.get("tools", ())
    )


def payload(chat: list[Message], model: str) -> JSON:
    system, *messages = chat
    return {
        "model": model,
        "instructions": system.content,
        "input": [item for message in messages for item in _items(message)],
        "store": False,
    }


def with_tools(payload: JSON, tools: tuple[ToolSpec, ...]) -> JSON:
    """A payload with `tools` before any that it has, and the reasoning that they need."""
    own = [{"type": "function", **tool._asdict(), "strict": False} for tool in tools]
    # Nothing is kept on the server, so reasoning comes back sealed, to be sent again.
    include = dict.fromkeys(["reasoning.encrypted_content", *payload.get("include", ())])
    return payload | {"tools": [*own, *payload.get("tools", ())], "include": list(include)}


def with_format(payload: JSON, named_schema: JSON) -> JSON:
    held = {"format": {"type": "json_schema", **named_schema}}
    return payload | {"text": payload.get("text", {}) | held}


def _items(message: Message) -> list[JSON]:
    if message.tool_calls and message.native:
        return list(message.native["output"])
    if message.tool_calls:
        said = [{"role": "assistant", "content": message.content}] if message.content else []
        return said + [
            {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
            for c in message.tool_calls
        ]
    content: str | list[JSON] = message.content
    if message.attachments:
        content = [*map(file_part, message.attachments), {"type": "input_text", "text": content}]
    if message.role == "tool":
        return [
            {"type": "function_call_output", "call_id": message.tool_call_id, "output": content}
        ]
    return [{"role": message.role, "content": content}]


def file_part(file: Attachment) -> JSON:
    if file.media_type == "application/pdf":
        return {"type": "input_file", "filename": "document.pdf", "file_data": data_url(file)}
    return {"type": "input_image", "image_url": data_url(file), "detail": "auto"}


def parse(body: JSON) -> Reply:
    status = body.get("status") or "completed"
    if status not in ("completed", "incomplete"):
        raise ProviderError(f"The provider's response is {status}.", retryable=True)
    calls: list[ToolCall] = []
    parts: list[JSON] = []
    for item in body["output"]:
        if item["type"] == "function_call":
            calls.append(tool_call(item.get("call_id"), item["name"], item.get("arguments"), calls))
            item.update(call_id=calls[-1].id, arguments=calls[-1].arguments)
        elif item["type"] == "message":
            parts += item["content"]
        if item["type"] != "reasoning" and item.get("status") == "incomplete":
            status = "incomplete"
    reason = (body.get("incomplete_details") or {}).get("reason")
    finish = finish_of(reason or status)
    if finish == "stop" and status == "incomplete":
        finish = "length"
    if any(part["type"] == "refusal" for part in parts):
        finish = "refusal"
    text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
    reply = Reply(text, finish, tuple(calls), model=body.get("model") or "")
    reply.native = {"output": body["output"]} if calls else None
    reply.usage = usage_of(body.get("usage"), "input", "output")
    return reply


class Events:
    """Collects a stream of events, the last of which has the whole response."""

    def __init__(self) -> None:
        self._items: list[JSON] = []
        self._response: JSON = {}
        self._written: list[str] = []
        self._thought: list[str] = []

    def feed(self, event: JSON) -> str:
        kind = event["type"]
        if kind == "response.output_text.delta":
            text: str = event["delta"]
            self._written.append(text)
            return text
        if kind.endswith(".delta"):
            (self._thought if "reasoning" in kind else self._written).append(event["delta"])
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._response = {"status": kind.removeprefix("response.")} | event["response"]
        elif kind == "error":
            self._response = {"error": event}
        return ""

    def usage(self) -> Usage | None:
        counted = usage_of(self._response.get("usage"), "input", "output")
        return counted or usage_so_far(self._written, self._thought)

    def body(self) -> JSON | None:
        if not self._response:
            return None
        # Some servers do not repeat the items at the end.
        return self._response | {"output": self._response.get("output") or self._items}
