"""The default transport: connections of httpcore2, which is httpx2's own lower half.

httpx2's client would add a third to a call, and its pool scans every connection twice a request,
which makes a large fan-out quadratic. It also keeps cookies, which must not pass between users.
"""

import functools
import os
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import anyio
import httpcore2

from ail._concurrency.execution import can_block, on_loop
from ail.agents._http.transport import (
    CONNECT_SECONDS,
    IDLE_SECONDS,
    MAX_CONNECTIONS,
    Call,
    PerLoop,
    Response,
    append,
    broken,
    encode,
    proxy_for,
)

_FAILURES = (
    httpcore2.NetworkError,
    httpcore2.TimeoutException,
    httpcore2.ProtocolError,
    httpcore2.ProxyError,
)


class _Lanes:
    """The idle connections of one event loop, the most recently used last."""

    def __init__(self) -> None:
        self.idle: deque[Any] = deque()
        self.slots = anyio.Semaphore(MAX_CONNECTIONS, fast_acquire=True)

    async def aclose(self) -> None:
        while self.idle:
            await self.idle.pop().aclose()


class PooledTransport:
    """For one origin."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._idle: deque[Any] = deque()
        self._lanes = PerLoop(_Lanes, _Lanes.aclose)
        self._prepared: dict[object, tuple[httpcore2.URL, list[tuple[bytes, bytes]]]] = {}
        self._proxy: httpcore2.Proxy | None = None
        weakref.finalize(self, _close_all, self._idle)

    def _request(self, call: Call) -> httpcore2.Request:
        key = call.url, *call.headers.values()
        if key not in self._prepared:
            host = call.url.split("/")[2]
            headers = {"host": host, "accept-encoding": "identity", **call.headers}
            self._prepared[key] = (
                httpcore2.URL(call.url),
                [(n.encode(), v.encode()) for n, v in headers.items()],
            )
            self._proxy = _proxy(call.url)
        url, prepared = self._prepared[key]
        content = encode(call.body)
        length = [] if content is None else [(b"content-length", b"%d" % len(content))]
        limits = {
            "connect": min(CONNECT_SECONDS, call.timeout),
            "read": call.timeout,
            "write": call.timeout,
        }
        return httpcore2.Request(
            b"POST" if length else b"GET",
            url,
            headers=prepared + length,
            content=content,
            extensions={"timeout": limits},
        )

    def _connect(self, request: httpcore2.Request, direct: Any, proxied: Any) -> Any:
        tls = _ssl_context() if request.url.scheme == b"https" else None
        if self._proxy is None:
            return direct(request.url.origin, ssl_context=tls, keepalive_expiry=IDLE_SECONDS)
        return proxied(ssl_context=tls, proxy=self._proxy, keepalive_expiry=IDLE_SECONDS)

    def _is_usable(self, connection: Any) -> bool:
        return self._proxy is not None or (
            connection.is_available() and not connection.has_expired()
        )

    async def send(self, call: Call) -> Response:
        try:
            request = self._request(call)
            return (
                self._send_here(request, call)
                if can_block()
                else await on_loop(self._send_on_loop, request, call)
            )
        except _FAILURES as error:
            raise broken(error) from error

    def _send_here(self, request: httpcore2.Request, call: Call) -> Response:
        if self._pid != os.getpid():  # the parent of a fork is still using them
            _close_all(self._idle)  # this ends only the child's own handles
            self._pid = os.getpid()
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect(
                    request, httpcore2.HTTPConnection, httpcore2.ConnectionPool
                )
            else:
                if not self._is_usable(connection):
                    connection.close()
                    continue
            try:
                response = connection.handle_request(request)
                break
            except httpcore2.ConnectionNotAvailable:  # the server has closed it meanwhile
                connection.close()
        try:
            headers, body = _headers(response), bytearray()
            if _needs_decoding(headers, call):
                from ail.agents._http.httpx2_client import receive, wrapped

                return receive(wrapped(response.status, response.headers, response.stream), call)
            for chunk in response.stream:
                append(body, chunk)
            return Response(response.status, headers, bytes(body))
        finally:
            response.close()
            self._idle.append(connection)

    async def _send_on_loop(self, request: httpcore2.Request, call: Call) -> Response:
        lanes = await self._lanes.get()
        async with lanes.slots:
            while lanes.idle and not self._is_usable(lanes.idle[0]):
                await lanes.idle.popleft().aclose()
            while True:
                connection = (
                    lanes.idle.pop()
                    if lanes.idle
                    else self._connect(
                        request, httpcore2.AsyncHTTPConnection, httpcore2.AsyncConnectionPool
                    )
                )
                try:
                    response = await connection.handle_async_request(request)
                    break
                except httpcore2.ConnectionNotAvailable:
                    await connection.aclose()
            try:
                headers, body = _headers(response), bytearray()
                if _needs_decoding(headers, call):
                    from ail.agents._http.httpx2_client import areceive, wrapped

                    return await areceive(
                        wrapped(
                            response.status, response.headers, response.stream, response.aclose
                        ),
                        call,
                    )
                async for chunk in response.stream:
                    append(body, chunk)
                return Response(response.status, headers, bytes(body))
            finally:
                await response.aclose()
                if self._is_usable(connection):
                    lanes.idle.append(connection)

    async def aclose(self) -> None:
        _close_all(self._idle)
        await self._lanes.aclose()


def _headers(response: httpcore2.Response) -> dict[str, str]:
    return {
        name.lower().decode("latin-1"): value.decode("latin-1") for name, value in response.headers
    }


def _needs_decoding(headers: dict[str, str], call: Call) -> bool:
    return call.on_event is not None or headers.get("content-encoding", "identity") != "identity"


def _close_all(idle: deque[Any]) -> None:
    with suppress(IndexError):
        while True:
            idle.pop().close()


_ssl_context = functools.cache(
    httpcore2.default_ssl_context
)  # loading certificates takes longer than a call


def _proxy(url: str) -> httpcore2.Proxy | None:
    if (address := proxy_for(url)) is None:
        return None
    import httpx2

    parsed = httpx2.Proxy(address)
    return httpcore2.Proxy(str(parsed.url), auth=parsed.raw_auth)
