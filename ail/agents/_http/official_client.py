"""Requests through the `openai` package's client, which knows how to reach Azure or a gateway."""

from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from ail._concurrency.after_fork import in_child
from ail._data.errors import ConfigError
from ail.agents._http.httpx2_client import exchange, leave_to_parent, with_timeout
from ail.agents._http.transport import Call, Response, broken


class OfficialClient:
    def __init__(self, client: object, headers: Mapping[str, str] | None) -> None:
        if not isinstance(client, openai.OpenAI | openai.AsyncOpenAI):
            raise ConfigError(
                "`client` must be one of the openai package's. For httpx2, use http_client=."
            )
        # Retries are made by the endpoint, within the deadline.
        self._client: Any = client.with_options(max_retries=0, default_headers=headers)
        in_child(self._client._client, leave_to_parent)
        self._base = urlsplit(str(client.base_url))

    async def send(self, call: Call) -> Response:
        if call.body is None:
            return Response(404, {}, b"")
        url, base = urlsplit(call.url), self._base
        # The client adds to a path, as Azure's does its deployment. A redirect's target is whole.
        is_own = url.path.startswith(base.path) and url.query == base.query
        path = url.path.removeprefix(base.path.rstrip("/")) if is_own else call.url
        call, timeout = with_timeout(call, self._client.timeout)
        options = {"timeout": timeout, "follow_redirects": False}
        post = partial(self._client.post, cast_to=httpx2.Response, options=options, stream=True)
        send = partial(post, path, body=call.body)
        try:
            return await exchange(send, isinstance(self._client, openai.OpenAI), call, self)
        except openai.APIStatusError as error:
            return Response(error.status_code, error.response.headers, error.response.content)
        except openai.APIConnectionError as error:
            raise broken(error) from error

    async def aclose(self) -> None:
        pass
