"""What the agents for HTTP APIs share."""

import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, cast

from ail._data.errors import UnsupportedFeatureError
from ail._data.messages import Generation, Reply, Request
from ail.agents._base import OPTIONS, Emit, StreamingAgent
from ail.agents._endings import ProviderError, uncut
from ail.agents._http.endpoint import JSON, Endpoint
from ail.agents._providers import llama_cpp as _llama_cpp
from ail.agents._providers.dialect import Dialect

_REFUSALS = {
    "format": r"response_format|output_config|output format|json_object|schema|grammar",
    "tools": r"support(?:s|ing)? (?:tool|function)"
    r"|(?:tool|function)[\w\" ]{0,24}(?:not supported|unsupported|requires)",
}


def refuses(error: ProviderError, feature: str) -> bool:
    """Whether the error says that the server lacks a feature."""
    return error.status in (400, 404, 422, 500, 501) and bool(
        re.search(_REFUSALS[feature], str(error), re.IGNORECASE)
    )


class _UncheckedError(Exception):
    """Text has come from a server that may have dropped the tools."""


class HTTPAgent(StreamingAgent):
    _drivable = True

    def __init__(
        self,
        model: str,
        endpoint: Endpoint,
        generation: Generation,
        extra_body: Mapping[str, Any] | None,
    ) -> None:
        self.model = model
        self._endpoint = endpoint
        self._extra_body = dict(extra_body or {})
        # Between two arguments of one constructor, the raw field has the last word.
        shadowed = dict.fromkeys(self._extra_body.keys() & OPTIONS)
        self._generation = generation.checked()._replace(**shadowed)
        self._tools_arrive: set[str] = set()

    def _identity(self) -> list[object]:
        return [*super()._identity(), self._endpoint.host]

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    def _with_options(self, payload: JSON, request: Request, dialect: Dialect) -> JSON:
        """A payload with `extra_body`, and the options in force for this request."""
        payload = dialect.spell(payload | self._extra_body, self._generation_for(request))
        is_greedy = request.sample and payload.get("temperature") == 0  # by `extra_body`
        return payload | {"temperature": 1} if is_greedy else payload

    async def complete_streaming(self, request: Request, emit: Emit | None) -> Reply:
        return uncut(request, await self._answer(request, emit), self._endpoint.is_ollama)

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
            if "/v1/responses" in str(error) or not refuses(error, "tools"):
                raise
        self._learn(model, self._features_for(model) - {"tools"})
        raise UnsupportedFeatureError(f"{model} does not take tools natively.")
