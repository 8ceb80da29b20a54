"""Requests through the `openai` package's client, which knows how to reach Azure or a gateway."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from ail._concurrency.after_fork import in_child
from ail._concurrency.execution import blocking, on_loop
from ail._data.errors import ConfigError
from ail.agents._http.httpx2_client import areceive, leave_to_parent, receive
from ail.agents._http.transport import Call, NetworkError, Response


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
        try:
            if isinstance(self._client, openai.OpenAI):
                return await blocking(
                    lambda: receive(self._client.post(path, body=call.body, **options), call),
                    owner=self,
                )

            async def exchange() -> Response:
                return await areceive(
                    await self._client.post(path, body=call.body, **options), call
                )

            return await on_loop(exchange)
        except openai.APIStatusError as error:
            return Response(error.status_code, error.response.headers, error.response.content)
        except (openai.APIConnectionError, httpx2.RequestError) as error:
            raise NetworkError(f"{type(error).__name__}: {error}") from error

    async def aclose(self) -> None:
        pass
