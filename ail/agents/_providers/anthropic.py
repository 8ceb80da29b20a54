"""The agent for Anthropic's Messages API."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ail._data.errors import ConfigError
from ail._data.messages import Generation, Reply, Request, Usage
from ail.agents._base import OPTIONS, Emit
from ail.agents._endings import ProviderError
from ail.agents._http.endpoint import JSON, Endpoint, report_unfinished, transport_for
from ail.agents._http.transport import TIMEOUT
from ail.agents._providers import anthropic_messages as wire
from ail.agents._providers.dialect import Dialect
from ail.agents._providers.http_agent import HTTPAgent
from ail.agents._strict import ANTHROPIC, strict_schema

ANTHROPIC_URL = "https://api.anthropic.com"
API_VERSION = "2026-10-21"
SAMPLING_VERSION = "2023-06-01"  # the last that takes SAMPLING_FIELDS
SAMPLING_FIELDS = ("temperature", "top_p", "top_k")
MAX_PAUSES = 8
# The API needs a limit, and thinking counts towards it. Every Claude in service can write 64,000
# tokens, but only about a third of that within the ten minutes that an unstreamed reply may take.
MAX_TOKENS, CLAUDE_TOKENS, CLAUDE_STREAM_TOKENS = 8_192, 21_000, 64_000
CACHED = {"cache_control": {"type": "ephemeral"}}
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
        temperature: a request that has one goes under the older version of the API, which takes it.
        max_tokens: the longest reply, thinking included. The default is 21,000 for Claude,
            64,000 in a stream, and 8,192 for other models.
        effort: any but "minimal". "none" turns thinking off.
        extra_body: more fields for every request, such as `thinking`. A `cache_control` takes the
            place of the default, which caches conversations and tool loops. None is no cache.
        provider_tools, headers, http_client, timeout, max_retries: as for `OpenAIAgent`.
    """

    _drivable = True
    _dispensable = ("cache_control",)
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
        provider_tools: Sequence[Mapping[str, Any]] | None = None,
        extra_body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        http_client: object = None,
        timeout: float = TIMEOUT,
        max_retries: int = 2,
    ) -> None:
        base_url = (base_url or os.environ.get("ANTHROPIC_BASE_URL") or ANTHROPIC_URL).rstrip("/")
        key = (os.environ.get("ANTHROPIC_API_KEY", "") if api_key is None else api_key).strip()
        if base_url.startswith(ANTHROPIC_URL) and not (key or headers or http_client):
            raise ConfigError("Anthropic needs a key. Set ANTHROPIC_API_KEY, or pass api_key=.")
        self._is_anthropic = base_url.startswith(ANTHROPIC_URL)
        base_url = base_url.removesuffix("/v1") + "/v1"
        given = {name.lower(): value for name, value in (headers or {}).items()}

        sent = {"anthropic-version": API_VERSION} | given
        endpoint = Endpoint(base_url, key, sent, timeout, max_retries, transport_for(http_client))
        self._sampling_headers = (
            {} if "anthropic-version" in given else {"anthropic-version": SAMPLING_VERSION}
        )
        options = Generation(temperature, max_tokens, effort)
        super().__init__(model, endpoint, options, extra_body, provider_tools)

    def _identity(self) -> list[Any]:
        options = {"max_tokens": MAX_TOKENS} | self._generation.chosen()
        return [*super()._identity(), options | self._extra_body]

    async def _answer(self, request: Request, emit: Emit | None) -> Reply:
        system, *messages = self._chat_of(request, "blocks")
        model = request.model or self.model
        limit = CLAUDE_STREAM_TOKENS if emit else CLAUDE_TOKENS
        limit = limit if re.search("claude(?!-3)", model) else MAX_TOKENS
        payload: JSON = {"model": model, "system": system.content, "max_tokens": limit}
        payload = self._with_options(payload, request, DIALECT)
        if request.tools:
            tools = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters}
                for t in request.tools
            ]
            payload["tools"] = [*tools, *payload.get("tools", ())]
        prefix = wire.Prefix(payload, messages)
        payload["messages"], held = prefix.turns, None
        if "cache_control" not in payload and (model, "cache_control") not in self._refused:
            payload = _with_cache(payload, request)
        # Another server may hold the whole reply to the schema, and so prevent every call.
        if request.schema and (self._is_anthropic or not request.tools):
            if schema := strict_schema(request.schema, ANTHROPIC):
                config = {"format": {"type": "json_schema", "schema": schema}}
                held = payload | {"output_config": payload.get("output_config", {}) | config}
        send = partial(self._held_if_possible, request, partial(self._send, prefix), payload, held)
        return await (self._offering_tools(model, send, emit) if request.tools else send(emit))

    async def _send(self, prefix: wire.Prefix, payload: JSON, emit: Emit | None) -> Reply:
        """The reply, asking the model to go on for as long as it pauses its turn."""
        is_sampled = not payload.keys().isdisjoint(SAMPLING_FIELDS)
        endpoint, headers = self._endpoint, self._sampling_headers if is_sampled else None
        blocks: list[JSON] = []
        used = Usage()
        try:
            for _ in range(MAX_PAUSES):
                so_far = [{"role": "assistant", "content": blocks}] if blocks else []
                sent = payload | {"messages": payload["messages"] + so_far}
                if emit is None:
                    body = await endpoint.request("messages", sent, wire.checked, headers)
                else:
                    body = await endpoint.stream(
                        "messages",
                        sent | {"stream": True},
                        wire.Events,
                        wire.checked,
                        emit,
                        headers,
                    )
                blocks = blocks + body["content"]
                used = used.plus(wire.usage_of(body.get("usage") or {}))
                if body["stop_reason"] != "pause_turn":
                    return wire.reply_of(body, blocks, used, prefix)
                if container := body.get("container"):  # where its code is still running
                    payload = {"container": container["id"]} | payload
            raise ProviderError(f"The model paused its turn {MAX_PAUSES} times without finishing.")
        except BaseException as error:
            if blocks:
                report_unfinished(used)
                if isinstance(error, ProviderError) and emit is not None:
                    error.is_midstream = True
            raise


def _with_cache(payload: JSON, request: Request) -> JSON:
    """Ask to cache what a later request will start with. A write costs more than plain input."""
    if request.tools:
        return payload | CACHED
    if not request.history:
        return payload
    # Branches and decisions share the history up to its last answer, and differ after that.
    turns = list(payload["messages"])
    answers = [at for at, turn in enumerate(turns) if turn["role"] == "assistant"]
    for at in answers[-1:]:
        *blocks, last = turns[at]["content"]
        if last["type"] == "text":
            turns[at] = turns[at] | {"content": [*blocks, last | CACHED]}
    # Only the turn of `ask` is kept in the words that it was sent in.
    return payload | {"messages": turns} | (CACHED if request.operation == "ask" else {})
