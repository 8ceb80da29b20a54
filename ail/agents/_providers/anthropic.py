"""The agent for Anthropic's Messages API."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

from ail._data.errors import ConfigError
from ail._data.messages import Attachment, Generation, Message, Reply, Request, ToolCall, Usage
from ail._data.wording import say
from ail.agents._base import OPTIONS, Emit
from ail.agents._endings import ProviderError, finish_of
from ail.agents._http.endpoint import JSON, Endpoint, transport_for
from ail.agents._providers.chat_completions import tool_call
from ail.agents._providers.dialect import Dialect
from ail.agents._providers.http_agent import HTTPAgent, refuses
from ail.agents._strict import ANTHROPIC, strict_schema

ANTHROPIC_URL = "https://api.anthropic.com"
API_VERSION = "2026-10-21"
MAX_PAUSES = 8
MAX_TOKENS = 8192
DIALECT = Dialect(
    effort_object="output_config",
    efforts=("none", "low", "medium", "high", "xhigh", "max"),
    thinking_off={"thinking": {"type": "disabled"}},
)


class AnthropicAgent(HTTPAgent):
    """A model behind Anthropic's Messages API.

    Args:
        model: the model's name.
        base_url: the default is ANTHROPIC_BASE_URL, or else Anthropic.
        api_key: the default is ANTHROPIC_API_KEY.
        temperature: Anthropic takes one only with `headers={"anthropic-version": "2023-06-01"}`.
        max_tokens: the longest reply, thinking included. The default is 8,192.
        effort: any but "minimal". "none" turns thinking off.
        extra_body: more fields for every request, such as `thinking` or `cache_control`.
        headers, http_client, timeout, max_retries: as for `OpenAIAgent`.
    """

    _drivable = True
    provider = "anthropic"
    features = OPTIONS | {"model", "schema", "tools", "attachments", "usage"}

    def __init__(
        self,
        model: str,
        base_url: str | None = None,
        api_key: str | None = None,
        *,
        temperature: float | None = None,
        max_tokens: int | None = None,
        effort: str | None = None,
        extra_body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        http_client: object = None,
        timeout: float = 600,
        max_retries: int = 2,
    ) -> None:
        base_url = (base_url or os.environ.get("ANTHROPIC_BASE_URL") or ANTHROPIC_URL).rstrip("/")
        key = (os.environ.get("ANTHROPIC_API_KEY", "") if api_key is None else api_key).strip()
        if base_url.startswith(ANTHROPIC_URL) and not (key or headers or http_client):
            raise ConfigError("Anthropic needs a key. Set ANTHROPIC_API_KEY, or pass api_key=.")
        sent = {"anthropic-version": API_VERSION} | {
            k.lower(): v for k, v in (headers or {}).items()
        }
        if base_url.startswith(ANTHROPIC_URL) and sent["anthropic-version"] >= API_VERSION:
            self.features -= {"temperature"}
            if temperature is not None:
                raise ConfigError(
                    "Anthropic's API no longer takes `temperature`. Leave it out or, for a model "
                    'that has one, pass headers={"anthropic-version": "2023-06-01"}.'
                )
        base_url = base_url.removesuffix("/v1") + "/v1"
        endpoint = Endpoint(base_url, key, sent, timeout, max_retries, transport_for(http_client))
        super().__init__(model, endpoint, Generation(temperature, max_tokens, effort), extra_body)

    def _identity(self) -> list[Any]:
        options = {"max_tokens": MAX_TOKENS} | self._generation.chosen()
        return [*super()._identity(), options | self._extra_body]

    async def _answer(self, request: Request, emit: Emit | None) -> Reply:
        system, *messages = request.messages
        payload: JSON = {
            "model": request.model or self.model,
            "system": system.content,
            "messages": _turns(messages),
            "max_tokens": MAX_TOKENS,
        }
        payload = self._with_options(payload, request, DIALECT)
        if request.tools:
            tools = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters}
                for t in request.tools
            ]
            send = partial(self._send, payload | {"tools": tools})
            return await self._offering_tools(request.model or self.model, send, emit)
        if request.schema and (schema := strict_schema(request.schema, ANTHROPIC)):
            config = {
                **payload.get("output_config", {}),
                "format": {"type": "json_schema", "schema": schema},
            }
            try:
                return await self._send(payload | {"output_config": config}, emit)
            except ProviderError as error:
                if not refuses(error, "format"):
                    raise
        return await self._send(payload, emit)

    async def _send(self, payload: JSON, emit: Emit | None) -> Reply:
        """The reply, asking the model to go on for as long as it pauses its turn."""
        blocks: list[JSON] = []
        used = Usage()
        for _ in range(MAX_PAUSES):
            so_far = [{"role": "assistant", "content": blocks}] if blocks else []
            sent = payload | {"messages": payload["messages"] + so_far}
            if emit is None:
                body = await self._endpoint.request("messages", sent, _checked)
            else:
                body = await self._endpoint.stream(
                    "messages", sent | {"stream": True}, _Events, _checked, emit
                )
            blocks, used = blocks + body["content"], used.plus(_usage(body.get("usage") or {}))
            if body["stop_reason"] != "pause_turn":
                return _reply(body, blocks, used)
            if container := body.get("container"):  # where its code is still running
                payload = {"container": container["id"]} | payload
        raise ProviderError(f"The model paused its turn {MAX_PAUSES} times without finishing.")


def _turns(messages: list[Message]) -> list[JSON]:
    turns: list[JSON] = []
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        if turns and turns[-1]["role"] == role:  # the results of one round go in one turn
            turns[-1]["content"] += _blocks(message)
        else:
            turns.append({"role": role, "content": _blocks(message)})
    return turns


def _blocks(message: Message) -> list[JSON]:
    if message.role == "tool":
        return [
            {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.content}
        ]
    if message.native and "blocks" in message.native:  # signed thinking must go back as it came
        return list(message.native["blocks"])
    if message.tool_calls:
        return [
            {"type": "tool_use", "id": c.id, "name": c.name, "input": json.loads(c.arguments)}
            for c in message.tool_calls
        ]
    # The API refuses a text block with nothing in it.
    text = message.content if message.content.strip() else say("empty_turn")
    return [*map(_file, message.attachments), {"type": "text", "text": text}]


def _file(file: Attachment) -> JSON:
    kind = "document" if file.media_type == "application/pdf" else "image"
    return {
        "type": kind,
        "source": {"type": "base64", "media_type": file.media_type, "data": file.data},
    }


def _checked(body: JSON) -> JSON:
    if body["stop_reason"] != "pause_turn":
        finish_of(body["stop_reason"] or "error")
    body["content"] = [
        block for block in body["content"] if block["type"] != "text" or block["text"]
    ]
    return body


def _usage(usage: JSON) -> Usage:
    cached = usage.get("cache_read_input_tokens") or 0
    read = (
        (usage.get("input_tokens") or 0) + (usage.get("cache_creation_input_tokens") or 0) + cached
    )
    return Usage(read, usage.get("output_tokens") or 0, cached)


def _reply(body: JSON, blocks: list[JSON], used: Usage) -> Reply:
    calls: list[ToolCall] = []
    for block in blocks:
        if block["type"] == "tool_use":
            calls.append(tool_call(block.get("id"), block["name"], block.get("input"), calls))
            block.update(id=calls[-1].id, input=block.get("input") or {})
    return Reply(
        "".join(block["text"] for block in blocks if block["type"] == "text"),
        finish_of(body["stop_reason"]),
        tuple(calls),
        usage=used if body.get("usage") else None,
        model=body.get("model") or "",
        native={"blocks": blocks} if calls else None,
    )


class _Events:
    """Collects a stream of events."""

    def __init__(self) -> None:
        self._message: JSON = {}
        self._usage: JSON = {}
        self._blocks: dict[int, JSON] = {}
        self._pieces: defaultdict[int, list[str]] = defaultdict(list)  # of each block's main field
        self._latest, self._ended = 0, False

    def feed(self, event: JSON) -> str:
        kind = event["type"]
        if kind == "content_block_delta":
            index, delta = event.get("index", self._latest), event["delta"]
            if text := delta.get("text"):
                self._pieces[index].append(text)
                return text  # type: ignore[no-any-return]
            if piece := delta.get("thinking") or delta.get("partial_json"):
                self._pieces[index].append(piece)
            elif citation := delta.get("citation"):
                block = self._blocks[index]
                block["citations"] = [*(block.get("citations") or ()), citation]
            elif signature := delta.get("signature"):
                self._blocks[index]["signature"] = signature
        elif kind == "content_block_start":
            self._latest = event.get("index", len(self._blocks))
            block = self._blocks[self._latest] = event["content_block"]
            return block.get("text") or ""
        elif kind in ("message_start", "message_delta"):
            self._message |= event.get("message") or event["delta"]
            counts = event.get("usage") or self._message.get("usage") or {}
            self._usage |= {name: count for name, count in counts.items() if count is not None}
        self._ended |= kind == "message_stop"
        return ""

    def usage(self) -> Usage | None:
        return _usage(self._usage) if self._usage else None

    def body(self) -> JSON | None:
        if not self._ended:
            return None
        for index, pieces in self._pieces.items():
            block, whole = self._blocks.setdefault(index, {"type": "text"}), "".join(pieces)
            if block["type"] in ("text", "thinking"):
                block[block["type"]] = (block.get(block["type"]) or "") + whole
            else:
                try:
                    block["input"] = json.loads(whole)
                except ValueError:  # as it came, so that it cannot pass for a call with none
                    block["input"] = whole
        content = [self._blocks[index] for index in sorted(self._blocks)]
        return self._message | {"content": content, "usage": self._usage}
