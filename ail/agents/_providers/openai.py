"""The agent for OpenAI and for any server that speaks its protocol."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ail._data.errors import ConfigError
from ail._data.messages import Generation, JSONSchema, Reply, Request, is_label
from ail._data.openai_messages import files_after_results
from ail._data.secrets import protect
from ail.agents._base import OPTIONS, Emit, Feature
from ail.agents._endings import ProviderError
from ail.agents._failures import refuses
from ail.agents._http.endpoint import JSON, Endpoint, transport_for
from ail.agents._http.transport import TIMEOUT
from ail.agents._providers import chat_completions as wire
from ail.agents._providers import decisions
from ail.agents._providers import llama_cpp as _llama_cpp
from ail.agents._providers import responses as _responses
from ail.agents._providers.http_agent import HTTPAgent, blames_the_schema
from ail.agents._providers.tool_turns import STRICTEST_ID, USUAL_ID, bridged
from ail.agents._providers.vendors import THINKING_MODELS, JSONMode, Vendor, vendor_for
from ail.agents._strict import LLAMA_CPP, OPENAI, Rules, strict_schema

OPENAI_URL = "https://api.openai.com/v1"
DECISION_TOKENS = 16

_OF_ONE_MODEL = {"logprobs", "thinking", "decisions", "no_text", "effort", "attachments"}
_NEXT_MODE: dict[JSONMode, JSONMode] = {"json_schema": "json_object", "json_object": "text"}


def connect(
    base_url: str | None,
    api_key: str | None,
    client: Any,
    vendor: str | None,
    headers: Mapping[str, str] | None,
    http_client: object,
    timeout: float = TIMEOUT,
    max_retries: int = 2,
) -> tuple[Endpoint, Vendor]:
    """The endpoint that these arguments, or else the usual environment variables, describe."""
    if client is not None:
        from ail.agents._http.official_client import OfficialClient

        official = OfficialClient(client, headers)
        protect(client.api_key or "")
        url = str(client.base_url)
        return Endpoint(url, "", {}, timeout, max_retries, official), vendor_for(url, vendor)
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
        provider_tools: the provider's own tools, in its form, such as `[{"type": "web_search"}]`.
            They are offered in every request, beside any of yours.
        extra_body: more fields for every request.
        headers: added to every request.
        http_client: your own `httpx2.AsyncClient` or `Client`.
        timeout: seconds for one request, or for each silence of a streamed one.
        max_retries: further tries after a failure that may pass.
    """

    _drivable = True
    _dispensable = ("loose turns", "chat", "tools in chat", "stream_options", "unstreamed")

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
        provider_tools: Sequence[Mapping[str, Any]] | None = None,
        extra_body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        http_client: object = None,
        timeout: float = TIMEOUT,
        max_retries: int = 2,
    ) -> None:
        endpoint, self._vendor = connect(
            base_url, api_key, client, vendor, headers, http_client, timeout, max_retries
        )
        super().__init__(
            model, endpoint, Generation(temperature, max_tokens, effort), extra_body, provider_tools
        )
        self.provider = self._vendor.name
        self.features = OPTIONS | {"model", "schema", "tools", "attachments", "usage"}
        self._only_responses = self._vendor.hosts_tools_in_responses and _responses.is_needed_by(
            self._extra_body
        )
        self.features = self._expected_of(model)
        self._answers_at_once: dict[str, bool] = {}
        self._json_modes: dict[str, JSONMode] = {}
        endpoint.is_ollama |= self._vendor.name == "ollama"

    def _expected_of(self, model: str) -> frozenset[Feature]:
        vendor, features = self._vendor, super()._expected_of(model) - _OF_ONE_MODEL
        if re.match(vendor.system_one_models, model):
            return features | {"decisions", "no_text"}
        effort = self._generation.effort or self._extra_body.get("reasoning_effort")
        has: dict[Feature, object] = {
            "effort": True,
            "attachments": True,
            "logprobs": vendor.logprobs and not self._needs_responses(model),
            "thinking": effort != "none" and (effort or re.match(THINKING_MODELS, model)),
            "decisions": re.match(vendor.decision_models, model)
            and effort in (None, "none")
            and "tools" not in self._extra_body,
        }
        return features.union(feature for feature in has if has[feature])

    def _identity(self) -> list[Any]:
        return [*super()._identity(), self._generation.chosen(), self._extra_body]

    def _needs_responses(self, model: str, has_tools: bool = False) -> bool:
        vendor, refused = self._vendor, self._refused
        if self._only_responses or (model, "chat") in refused or re.match(vendor.no_chat, model):
            return True
        return has_tools and bool(
            (model, "tools in chat") in refused or re.match(vendor.responses_models, model)
        )

    async def _answer(self, request: Request, emit: Emit | None) -> Reply:
        model = request.model or self.model
        if request.questions or "no_text" in self._features_for(model):
            return await decisions.ask(self, self._endpoint, request, self._extra_body)
        if self._needs_responses(model):
            self._learn(model, self._features_for(model) - {"logprobs"})
            return await self._with_tools(request, emit)
        if request.tools:
            return await self._with_tools(request, emit)
        if request.prefill is not None:
            return await _llama_cpp.score(self._endpoint, self._payload(request), request)
        # A model that thinks gives no probabilities, and must not be cut short.
        if request.choices and self._generation_for(request).effort in (None, "none"):
            return await self._decide(request)
        mode, lasting = self._json_modes.get(model, self._vendor.json_mode), True
        while True:
            payload = self._payload(request)
            if request.schema is not None and mode != "text":
                rules = LLAMA_CPP if self._endpoint.server == _llama_cpp.SERVER else OPENAI
                payload["response_format"] = _response_format(mode, request.schema, rules)
            try:
                reply = await self._chat(request, payload, emit)
            except ProviderError as error:
                if "response_format" not in payload or not refuses(error, "format"):
                    raise
                lasting &= not blames_the_schema(error)
                mode = _NEXT_MODE[mode]
            else:
                if lasting and request.schema is not None:
                    self._json_modes[model] = mode
                return reply

    def _payload(self, request: Request) -> JSON:
        model = request.model or self.model
        is_strict = (model, "loose turns") in self._refused
        chat = self._chat_of(request, "tool_calls", STRICTEST_ID if is_strict else USUAL_ID)
        if len(chat) > 2:
            chat = files_after_results(chat, request.frames)
        messages = [
            wire.wire_message(message, self._vendor, bool(request.tools))
            for message in (bridged(chat) if is_strict else chat)
        ]
        payload: JSON = {"model": model, "messages": messages}
        return self._with_options(payload, request, self._vendor.dialect)

    async def _chat(self, request: Request, payload: JSON, emit: Emit | None) -> Reply:
        model = request.model or self.model
        try:
            if emit is None and (model, "unstreamed") not in self._refused:
                parse = partial(self._parse, request)
                return await self._endpoint.request("chat/completions", payload, parse)
            payload = payload | {"stream": True}
            if (model, "stream_options") not in self._refused:
                payload["stream_options"] = {"include_usage": True}
            return await self._endpoint.stream(
                "chat/completions", payload, wire.Chunks, wire.parse, emit or _ignore
            )
        except ProviderError as error:
            if error.rejected_call is None or error.is_midstream:
                raise
            return wire.rejected(error.rejected_call if request.tools else "")

    def _parse(self, request: Request, body: JSON, choices: tuple[str, ...] = ()) -> Reply:
        if body.get("system_fingerprint") == "fp_ollama":
            self._endpoint.is_ollama = True
        # What a model does at one block's effort says nothing of it elsewhere.
        if request.generation.effort is None:
            model = request.model or self.model
            known = self._features_for(model)
            # A model that reasons first cannot be made to start with the text to be scored.
            if wire.has_reasoning(body):
                self._learn(model, known - {"scoring"} | {"thinking"})
            elif self._endpoint.server == _llama_cpp.SERVER and "logprobs" in known:
                self._learn(model, known | {"scoring"})
        return wire.parse(body, choices)

    async def _decide(self, request: Request) -> Reply:
        model = request.model or self.model
        # An untried model may be one that thinks, and a reply that is cut short is paid for twice.
        # On this machine, a small model that rambles would cost more than that.
        is_local = self._endpoint.host.startswith(("localhost", "127.", "[::1]"))
        is_brief = is_local or self._generation_for(request).effort == "none"
        limit = DECISION_TOKENS if self._answers_at_once.get(model, is_brief) else None
        limit = 1 if "scoring" in self._features_for(model) else limit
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
        if reply.logprobs:
            has_so_far = self._answers_at_once.get(model, True)
            self._answers_at_once[model] = has_so_far and is_label(reply)
        elif request.generation.effort or "thinking" not in self._features_for(model):
            self._learn(model, self._features_for(model) - {"logprobs", "scoring"})
        return reply

    async def _with_tools(self, request: Request, emit: Emit | None) -> Reply:
        model, vendor = request.model or self.model, self._vendor
        schema = request.schema
        if request.tools and not re.match(vendor.schema_with_tools, model):
            schema = None
        if self._needs_responses(model, has_tools=True):
            payload = _responses.payload(self._chat_of(request, "output"), model)
            payload = self._with_options(payload, request, _responses.DIALECT)
            payload = _responses.with_tools(payload, request.tools)
            held = _responses.with_format(payload, _named(schema)) if schema else None
            return await self._held_if_possible(request, self._respond, payload, held, emit)
        payload = self._payload(request)
        payload["tools"] = [*map(wire.wire_tool, request.tools), *payload.get("tools", ())]
        held = schema and payload | {"response_format": _response_format("json_schema", schema)}
        chat = partial(self._chat, request)
        send = partial(self._held_if_possible, request, chat, payload, held or None)
        return await self._offering_tools(model, send, emit)

    async def _respond(self, payload: JSON, emit: Emit | None) -> Reply:
        if emit is None:
            return await self._endpoint.request("responses", payload, _responses.parse)
        return await self._endpoint.stream(
            "responses", payload | {"stream": True}, _responses.Events, _responses.parse, emit
        )


def _ignore(text: str) -> None:
    pass


def _response_format(mode: JSONMode, schema: JSONSchema, rules: Rules = OPENAI) -> JSON:
    return {"type": mode} if mode == "json_object" else {"type": mode, mode: _named(schema, rules)}


def _named(schema: JSONSchema, rules: Rules = OPENAI) -> JSON:
    strict = strict_schema(schema, rules)
    return {"name": "result", "schema": strict or schema, "strict": strict is not None}
