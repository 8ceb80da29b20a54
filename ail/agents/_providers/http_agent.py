"""What the agents for HTTP APIs share."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from ail._data.errors import ConfigError, UnsupportedFeatureError
from ail._data.messages import Generation, Message, Reply, Request
from ail.agents._base import OPTIONS, Emit, StreamingAgent
from ail.agents._endings import ProviderError, uncut
from ail.agents._failures import refuses
from ail.agents._http.endpoint import JSON, Endpoint
from ail.agents._providers import llama_cpp as _llama_cpp
from ail.agents._providers.dialect import Dialect
from ail.agents._providers.tool_turns import USUAL_ID, digest_of, fitted


def blames_the_schema(error: ProviderError) -> bool:
    """Whether a refusal is of this one schema, and says nothing of others."""
    return bool(re.search("invalid schema|conversion|grammar", str(error), re.IGNORECASE))


class _UncheckedError(Exception):
    """Text has come from a server that may have dropped the tools."""


class HTTPAgent(StreamingAgent):
    _drivable = True
    # The parts of a request that `_answer` does without, once `_refused` has them for a model.
    _dispensable: tuple[str, ...] = ()

    def __init__(
        self,
        model: str,
        endpoint: Endpoint,
        generation: Generation,
        extra_body: Mapping[str, Any] | None,
        provider_tools: Sequence[Mapping[str, Any]] | None,
    ) -> None:
        self.model = model
        self._endpoint = endpoint
        self._extra_body = dict(extra_body or {})
        for tools in provider_tools or (), self._extra_body.get("tools", ()):
            if not (isinstance(tools, list | tuple) and all(isinstance(t, Mapping) for t in tools)):
                raise ConfigError(
                    "A provider's tools are a list of dicts in its own form, such as "
                    '[{"type": "web_search"}]. For a function, use @ai.tool.'
                )
        if provider_tools:
            self._extra_body["tools"] = [
                *self._extra_body.get("tools", ()),
                *map(dict, provider_tools),
            ]
        # Between two arguments of one constructor, the raw field has the last word.
        shadowed = dict.fromkeys(self._extra_body.keys() & OPTIONS)
        self._generation = generation.checked()._replace(**shadowed)
        self._tools_arrive: set[str] = set()
        self._refused: set[tuple[str, str]] = set()  # of a model and a part

    def _identity(self) -> list[object]:
        return [*super()._identity(), self._endpoint.host]

    def _makeup(self) -> object:
        return self._endpoint.path

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    def _with_options(self, payload: JSON, request: Request, dialect: Dialect) -> JSON:
        """A payload with `extra_body`, and the options in force for this request."""
        payload = dialect.spell(payload | self._extra_body, self._generation_for(request))
        is_greedy = request.sample and payload.get("temperature") == 0  # by `extra_body`
        return payload | {"temperature": 1} if is_greedy else payload

    async def complete_streaming(self, request: Request, emit: Emit | None) -> Reply:
        model, reply = request.model or self.model, None
        while reply is None:
            # Taken first, as a call in flight beside this one may meet the same refusal.
            known = frozenset(self._refused)
            try:
                reply = await self._answer(request, emit)
            except ProviderError as error:
                parts = {(model, part) for part in self._dispensable if refuses(error, part)}
                if parts <= known:
                    raise
                self._refused |= parts
        if reply.native:
            reply.native["origin"] = self._origin(request)
        return uncut(request, reply, self._endpoint.is_ollama)

    def _origin(self, request: Request) -> str:
        """Stands for this server and model, as no other can read what they sealed."""
        return digest_of(f"{self._endpoint.host} {request.model or self.model}")[:12]

    def _chat_of(self, request: Request, form: str, ids: str = USUAL_ID) -> list[Message]:
        """The request's messages, with tool turns that this server takes."""
        messages = request.messages
        for message in messages:
            if message.tool_calls:
                return fitted(messages, self._origin(request), form, ids)
        return messages

    async def _held_if_possible(
        self,
        request: Request,
        send: Callable[[JSON, Emit | None], Awaitable[Reply]],
        plain: JSON,
        held: JSON | None,
        emit: Emit | None,
    ) -> Reply:
        """Send `held`, which has the schema, or `plain` if there is none or it is refused."""
        model = request.model or self.model
        if held is None or (request.tools and (model, "schema with tools") in self._refused):
            return await send(plain, emit)
        try:
            return await send(held, emit)
        except ProviderError as error:
            if not (refuses(error, "format") or refuses(error, "tools")):
                raise
            is_lasting = bool(request.tools) and not blames_the_schema(error)
        reply = await send(plain, emit)
        if is_lasting:
            self._refused.add((model, "schema with tools"))
        return reply

    async def _answer(self, request: Request, emit: Emit | None) -> Reply:
        raise NotImplementedError

    async def _offering_tools(
        self, model: str, send: Callable[[Emit | None], Awaitable[Reply]], emit: Emit | None
    ) -> Reply:
        """The reply to a request with tools, unless it turns out that the model never saw them.

        No text is emitted until that is known.
        """

        def once_checked(text: str) -> None:
            if self._endpoint.server == _llama_cpp.SERVER:
                raise _UncheckedError
            cast(Emit, emit)(text)

        reply = None
        try:
            with suppress(_UncheckedError):
                reply = await send(emit if model in self._tools_arrive else emit and once_checked)
            if (
                (reply and reply.tool_calls)
                or model in self._tools_arrive
                or await _llama_cpp.passes_tools_on(self._endpoint)
            ):
                self._tools_arrive.add(model)
                return reply or await send(emit)
        except ProviderError as error:
            if refuses(error, "tools in chat") or not refuses(error, "tools"):
                raise
        self._learn(model, self._features_for(model) - {"tools"})
        raise UnsupportedFeatureError(f"{model} does not take tools natively.")
