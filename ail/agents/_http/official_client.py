"""Requests through the `openai` package's client, which knows how to reach Azure or a gateway."""

from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from ail._concurrency.after_fork import in_child
from ail._data.errors import ConfigError
from ail.agents._http.httpx2_client import exchange, leave_to_parent
from ail.agents._http.transport import Call, Response, broken


class OfficialClient:
    def __init__(
        self, client: object, headers: Mapping[str, str] | None, timeout: float | None
    ) -> None:
        if not isinstance(client, openai.OpenAI | openai.AsyncOpenAI):
            raise ConfigError(
                "`client` must be one of the openai package's. For httpx2, use http_client=."
            )
        self._client: Any = client.with_options(
            max_retries=0,  # retries are made within the deadline
            default_headers=headers,
            timeout=timeout or client.timeout,
        )
        in_child(self._client._client, leave_to_parent)
        self._base = urlsplit(str(client.base_url)).path.rstrip("/")

    async def send(self, call: Call) -> Response:
        path = urlsplit(call.url).path.removeprefix(self._base)
        options = {"cast_to": httpx2.Response, "stream": call.on_event is not None}
        if call.body is None:
            return Response(404, {}, b"")
        send = partial(self._client.post, path, body=call.body, **options)
        try:
            return await exchange(send, isinstance(self._client, openai.OpenAI), call, self)
        except openai.APIStatusError as error:
            return Response(error.status_code, error.response.headers, error.response.content)
        except openai.APIConnectionError as error:
            raise broken(error) from error

    async def aclose(self) -> None:
        pass
