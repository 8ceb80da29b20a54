"""The agent for OpenAI and for any server that speaks its protocol."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ail._data.errors import ConfigError
from ail._data.messages import Generation, JSONSchema, Reply, Request
from ail._data.secrets import protect
from ail.agents._base import OPTIONS, Emit
from ail.agents._endings import ProviderError
from ail.agents._http.endpoint import JSON, Endpoint, transport_for
from ail.agents._providers import chat_completions as wire
from ail.agents._providers import llama_cpp as _llama_cpp
from ail.agents._providers import responses as _responses
from ail.agents._providers.http_agent import HTTPAgent, refuses
from ail.agents._providers.vendors import JSONMode, Vendor, vendor_for
from ail.agents._scores import ScoreCache
from ail.agents._strict import OPENAI, strict_schema

OPENAI_URL = "https://api.openai.com/v1"
DECISION_TOKENS = 16
TIMEOUT = 600

_NEXT_MODE: dict[JSONMode, JSONMode] = {"json_schema": "json_object", "json_object": "text"}


def connect(
    base_url: str | None,
    api_key: str | None,
    vendor: str | None = None,
    headers: Mapping[str, str] | None = None,
    http_client: object = None,
    timeout: float = TIMEOUT,
    max_retries: int = 2,
) -> tuple[Endpoint, Vendor]:
    """The endpoint that these arguments, or else the usual environment variables, describe."""
    is_named = bool(base_url)
    base_url = base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
    known = vendor_for(base_url, vendor)
    if api_key is None:
        # OpenAI's key goes to another vendor only if OpenAI's own variable points there.
        spare = "" if is_named and known.key_variable else os.environ.get("OPENAI_API_KEY", "")
        api_key = os.environ.get(known.key_variable) or spare
    if known.key_variable and not (api_key.strip() or headers or http_client):
        raise ConfigError(f"{known.name} needs a key. Set {known.key_variable}, or pass api_key=.")
    transport = transport_for(http_client)
    return Endpoint(
        base_url, api_key.strip(), headers or {}, timeout, max_retries, transport
    ), known


class OpenAIAgent(HTTPAgent):
    """A model behind an OpenAI-compatible API.

    If the server turns out to lack a feature (schemas, tools, token probabilities), the agent
    learns that from its first refusal and asks that model in a plainer way.

    Args:
        model: the model's name.
        base_url: the API's address. The default is OPENAI_BASE_URL, or else OpenAI.
        api_key: the default is a known vendor's own variable, and OPENAI_API_KEY for any other.
        client: a client of the `openai` package, such as `AzureOpenAI()`, in place of those two.
        vendor: whose dialect the server speaks, if its address does not show that.
        temperature, max_tokens, effort: sent only if given here or by a context, which wins.
            Votes go at 1 in place of 0.
        extra_body: more fields for every request.
        headers: added to every request.
        http_client: "aiohttp" (the extra `fast`), or your own `httpx2.AsyncClient` or `Client`.
        timeout: seconds of silence after which one request fails.
        max_retries: further tries after a failure that may pass.
    """

    _drivable = True

    def __init__(
        self,
        model: str,
        base_url: str | None = None,
        api_key: str | None = None,
        *,
        client: Any = None,
        vendor: str | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        effort: str | None = None,
        extra_body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        http_client: object = None,
        timeout: float = TIMEOUT,
        max_retries: int = 2,
    ) -> None:
        if client is None:
            endpoint, self._vendor = connect(
                base_url, api_key, vendor, headers, http_client, timeout, max_retries
            )
        else:
            from ail.agents._http.official_client import OfficialClient

            own_timeout = None if timeout == TIMEOUT else timeout
            transport, base_url = OfficialClient(client, headers, own_timeout), str(client.base_url)
            protect(client.api_key or "")
            endpoint, self._vendor = (
                Endpoint(base_url, "", {}, timeout, max_retries, transport),
                vendor_for(base_url, vendor),
            )
        super().__init__(model, endpoint, Generation(temperature, max_tokens, effort), extra_body)
        self.provider = self._vendor.name
        self.features = OPTIONS | {"model", "schema", "tools", "attachments", "usage"}
        if self._vendor.logprobs:
            self.features |= {"logprobs"}
        self._json_modes: dict[str, JSONMode] = {}
        endpoint.is_ollama |= self._vendor.name == "ollama"
        self._needs_responses: set[str] = set()
        self._scores = ScoreCache()

    def _identity(self) -> list[Any]:
        return [*super()._identity(), self._generation.chosen(), self._extra_body]

    async def _answer(self, request: Request, emit: Emit | None) -> Reply:
        if request.tools:
            return await self._with_tools(request, emit)
        if request.prefill is not None:
            measure = partial(_llama_cpp.score, self._endpoint, self._payload(request))
            return await self._scores.score(request, measure)
        # A model that thinks gives no probabilities, and must not be cut short.
        if request.choices and self._generation_for(request).effort in (None, "none"):
            return await self._decide(request)
        model = request.model or self.model
        mode, lasting = self._json_modes.get(model, self._vendor.json_mode), True
        while True:
            payload = self._payload(request)
            if request.schema is not None and mode != "text":
                payload["response_format"] = _response_format(mode, request.schema)
            try:
                reply = await self._chat(request, payload, emit)
            except ProviderError as error:
                if "response_format" not in payload or not refuses(error, "format"):
                    raise
                lasting &= not re.search("invalid schema|conversion|grammar", str(error), re.I)
                mode = _NEXT_MODE[mode]
            else:
                if lasting and request.schema is not None:
                    self._json_modes[model] = mode
                return reply

    def _payload(self, request: Request) -> JSON:
        echoed = self._vendor.echoed_fields
        messages = [wire.wire_message(message, echoed) for message in request.messages]
        payload: JSON = {"model": request.model or self.model, "messages": messages}
        return self._with_options(payload, request, self._vendor.dialect)

    async def _chat(self, request: Request, payload: JSON, emit: Emit | None) -> Reply:
        if emit is None:
            parse = partial(self._parse, request)
            return await self._endpoint.request("chat/completions", payload, parse)
        payload = payload | {"stream": True, "stream_options": {"include_usage": True}}
        return await self._endpoint.stream(
            "chat/completions", payload, wire.Chunks, wire.parse, emit
        )

    def _parse(self, request: Request, body: JSON, choices: tuple[str, ...] = ()) -> Reply:
        if body.get("system_fingerprint") == "fp_ollama":
            self._endpoint.is_ollama = True
        # What a model does at one block's effort says nothing of it elsewhere.
        if self._endpoint.server == _llama_cpp.SERVER and request.generation.effort is None:
            model = request.model or self.model
            known = self._features_for(model)
            # A model that reasons first cannot be made to start with the text to be scored.
            if wire.has_reasoning(body):
                self._learn(model, known - {"logprobs", "scoring"})
            elif "logprobs" in known:
                self._learn(model, known | {"scoring"})
        return wire.parse(body, choices)

    async def _decide(self, request: Request) -> Reply:
        model = request.model or self.model
        limit = 1 if "scoring" in self._features_for(model) else DECISION_TOKENS
        brief = self._payload(replace(request, max_tokens=limit))
        parse = partial(self._parse, request, choices=request.choices)
        try:
            reply = await self._endpoint.request(
                "chat/completions", brief | {"logprobs": True, "top_logprobs": 20}, parse
            )
        except ProviderError as error:
            if error.status not in (400, 403, 422, 501):
                raise
            # Servers word this refusal in many ways, so the test is whether a plain request works.
            reply = await self._chat(request, self._payload(request), None)
        if not reply.logprobs:
            self._learn(model, self._features_for(model) - {"logprobs", "scoring"})
        return reply

    async def _with_tools(self, request: Request, emit: Emit | None) -> Reply:
        model = request.model or self.model
        if model in self._needs_responses or re.match(self._vendor.responses_models, model):
            payload = self._with_options(
                _responses.payload(request, model), request, _responses.DIALECT
            )
            if emit is None:
                return await self._endpoint.request("responses", payload, _responses.parse)
            return await self._endpoint.stream(
                "responses", payload | {"stream": True}, _responses.Events, _responses.parse, emit
            )
        payload = self._payload(request) | {"tools": [wire.wire_tool(t) for t in request.tools]}
        try:
            return await self._offering_tools(model, partial(self._chat, request, payload), emit)
        except ProviderError as error:
            if "/v1/responses" not in str(error):
                raise
        self._needs_responses.add(model)
        return await self._with_tools(request, emit)


def _response_format(mode: JSONMode, schema: JSONSchema) -> JSON:
    if mode == "json_object":
        return {"type": mode}
    strict = strict_schema(schema, OPENAI)
    return {
        "type": mode,
        mode: {"name": "result", "schema": strict or schema, "strict": strict is not None},
    }
