"""Requests through aiohttp, which the extra `fast` installs. It serves asyncio only."""

import functools

import aiohttp
import anyio.lowlevel

from ail._concurrency.execution import can_block, on_loop
from ail.agents._http.transport import (
    CONNECT_SECONDS,
    IDLE_SECONDS,
    MAX_CONNECTIONS,
    Call,
    PerLoop,
    Response,
    Transport,
    append,
    broken,
    encode,
    proxy_for,
)


class AiohttpTransport:
    """A blocking caller, or trio, gets the default transport."""

    def __init__(self) -> None:
        self._sessions = PerLoop(_session, aiohttp.ClientSession.close)
        self._proxy_for = functools.cache(proxy_for)

    @functools.cached_property
    def _default(self) -> Transport:
        from ail.agents._http.pooled import PooledTransport

        return PooledTransport()

    async def send(self, call: Call) -> Response:
        return await (
            self._default.send(call) if can_block() else on_loop(self._send_on_loop, call)
        )

    async def _send_on_loop(self, call: Call) -> Response:
        if not hasattr(anyio.lowlevel.current_token().native_token, "create_task"):
            return await self._default.send(call)
        session = await self._sessions.get()
        try:
            async with session.request(
                "GET" if call.body is None else "POST",
                call.url,
                data=encode(call.body),
                headers=call.headers,
                allow_redirects=False,
                proxy=self._proxy_for(call.url),
                timeout=_timeout(call.timeout),
            ) as response:
                if call.on_event is not None:
                    from ail.agents._http.httpx2_client import areceive, wrapped

                    async def release() -> None:
                        response.release()

                    kind = {"content-type": response.content_type}  # it is decompressed already
                    kind["server"] = response.headers.get("server", "")
                    received = await areceive(
                        wrapped(response.status, kind, response.content.iter_any(), release), call
                    )
                    return received._replace(headers=response.headers)
                body = bytearray()
                while chunk := await response.content.readany():
                    append(body, chunk)
                return Response(response.status, response.headers, bytes(body))
        except (aiohttp.ClientError, TimeoutError) as error:
            raise broken(error) from error

    async def aclose(self) -> None:
        await self._sessions.aclose()
        if "_default" in vars(self):
            await self._default.aclose()


def _session() -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=MAX_CONNECTIONS, keepalive_timeout=IDLE_SECONDS)
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


@functools.lru_cache(maxsize=16)
def _timeout(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(
        total=None, sock_connect=min(CONNECT_SECONDS, seconds), sock_read=seconds
    )
