"""Calls on asyncio through aiohttp, whose parser is compiled. It is slow to import."""

import asyncio
import functools
import io
import math
import time
import weakref

import aiohttp
import yarl

from ail.agents._http.reading import receive
from ail.agents._http.route import Route
from ail.agents._http.transport import CONNECT_SECONDS, IDLE_SECONDS, Call, Response, broken

_LONGEST_HEADER = 65_536
_LARGE_BODY = 2**20  # aiohttp warns of more as bytes
_QUIET_SECONDS = 0.5


class _Connector(aiohttp.TCPConnector):
    def __del__(self, _warnings: object = None) -> None:
        """An agent need not be closed, so nothing is logged."""


class AiohttpClient:
    def __init__(self, route: Route) -> None:
        self._connector = _Connector(
            limit=0,
            keepalive_timeout=IDLE_SECONDS,
            ssl=route.tls or True,
            resolver=aiohttp.ThreadedResolver(),  # the system's, even if aiodns is installed
        )
        self._session = aiohttp.ClientSession(
            connector=self._connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=route.proxy,
            auto_decompress=False,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )
        weakref.finalize(self, self._session.detach)  # or it would log that it was left open
        self._last_sent = time.monotonic()

    async def send(self, call: Call) -> Response:
        if time.monotonic() - self._last_sent > _QUIET_SECONDS:
            # If the loop has been blocked, it has yet to see which connections the server closed.
            await asyncio.sleep(0.001)
        self._last_sent = time.monotonic()
        body = call.content()
        try:
            async with self._session.request(
                call.method,
                _url(call.url),
                data=io.BytesIO(body) if body and len(body) > _LARGE_BODY else body,
                headers=call.headers,
                allow_redirects=False,
                timeout=_timeout(call.timeout, call.on_event is not None),
            ) as response:
                _watch_parser(response)
                status, chunks = response.status, response.content.iter_any()
                return await receive(call, status, response.headers, chunks, response.close)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            raise broken(error) from error
        except TimeoutError as error:
            if call.on_event is not None:  # its reader's own
                raise
            raise broken(error) from error

    async def aclose(self) -> None:
        await self._connector.close()


def _watch_parser(response: aiohttp.ClientResponse) -> None:
    """aiohttp tells a body's reader nothing of a garbled chunk, and stops its timeout too."""
    if (connection := response.connection) and connection.protocol is not None:
        if error := connection.protocol.exception():
            response.content.set_exception(error)
        else:
            asyncio.get_running_loop().call_later(1, _watch_parser, response)


@functools.lru_cache(maxsize=64)
def _url(url: str) -> yarl.URL:
    return yarl.URL(url, encoded=True)  # or aiohttp would rewrite the escapes in a signed query


@functools.lru_cache(maxsize=16)
def _timeout(seconds: float, is_streamed: bool) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(
        total=None if is_streamed else seconds,
        sock_read=seconds if is_streamed else None,
        sock_connect=min(CONNECT_SECONDS, seconds),
        ceil_threshold=math.inf,  # or it would round up to a second
    )
