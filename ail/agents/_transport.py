"""The seam between the HTTP agents and an HTTP client, and its httpx2 side."""

import functools
import json
import os
import weakref
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, TypeVar

import anyio
import anyio.lowlevel
import httpx2

from ail._errors import ConfigError
from ail._execution import blocking, can_block, hosted, on_loop

MAX_CONNECTIONS = 1_000
MAX_BODY_BYTES = 64_000_000
CONNECT_SECONDS = 10.0

T = TypeVar("T")
OnEvent = Callable[[str], None]


class Call(NamedTuple):
    """A POST of `body`, or a GET if it is None. `on_event` gets the data of server-sent events."""

    url: str
    headers: dict[str, str]
    body: dict[str, Any] | None
    timeout: float
    on_event: OnEvent | None = None


class Response(NamedTuple):
    """`body` is None if it was an event stream. `headers` is read with names in lower case."""

    status: int
    headers: Mapping[str, str]
    body: bytes | None


class NetworkError(Exception):
    """The connection failed or broke."""


class Transport(Protocol):
    async def send(self, call: Call) -> Response: ...
    async def aclose(self) -> None: ...


def encode(body: dict[str, Any] | None) -> bytes | None:
    return None if body is None else _ENCODER.encode(body).encode(errors="replace")


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)


def _streams(response: httpx2.Response, call: Call) -> bool:
    kind = response.headers.get("content-type", "") if call.on_event else ""
    return response.status_code == 200 and kind.lower().startswith("text/event-stream")


def _append(body: bytearray, chunk: bytes) -> None:
    body += chunk
    if len(body) > MAX_BODY_BYTES:
        raise NetworkError(f"the response is larger than {MAX_BODY_BYTES} bytes")


def receive(response: httpx2.Response, call: Call) -> Response:
    try:
        if call.on_event and _streams(response, call):
            for event in httpx2.EventSource(response, MAX_BODY_BYTES):
                call.on_event(event.data)
            return Response(200, response.headers, None)
        body = bytearray()
        for chunk in response.iter_bytes():
            _append(body, chunk)
        return Response(response.status_code, response.headers, bytes(body))
    finally:
        response.close()


async def areceive(response: httpx2.Response, call: Call) -> Response:
    try:
        if call.on_event and _streams(response, call):
            on_event = call.on_event
            await _each(
                response,
                httpx2.EventSource(response, MAX_BODY_BYTES),
                lambda event: on_event(event.data),
            )
            return Response(200, response.headers, None)
        body = bytearray()
        await _each(response, response.aiter_bytes(), functools.partial(_append, body))
        return Response(response.status_code, response.headers, bytes(body))
    finally:
        if not response.is_closed:
            with anyio.CancelScope(shield=True):
                await response.aclose()


async def _each(
    response: httpx2.Response, source: AsyncIterable[T], take: Callable[[T], None]
) -> None:
    items = aiter(source)
    async for item in items:
        try:
            take(item)
        except Exception:
            # httpx2 nests async generators that only end cleanly if they are run to their end.
            await response.aclose()
            with suppress(Exception):
                async for _ in items:
                    pass
            raise


def _broken(error: Exception) -> NetworkError:
    return NetworkError(f"{type(error).__name__}: {error}".removesuffix(": "))


class GivenClient:
    """The user's own httpx2 client, with its proxies, certificates and hooks. It is theirs to close."""

    def __init__(self, client: object) -> None:
        if not isinstance(client, httpx2.Client | httpx2.AsyncClient):
            raise ConfigError("http_client must be an httpx2.AsyncClient or an httpx2.Client.")
        self._client = client

    async def send(self, call: Call) -> Response:
        client = self._client
        method, content = "GET" if call.body is None else "POST", encode(call.body)
        # httpx2's default of five seconds is too short for a model.
        timeout = call.timeout if client.timeout == httpx2.Timeout(5) else client.timeout
        request = client.build_request(
            method, call.url, content=content, headers=call.headers, timeout=timeout
        )
        try:
            if isinstance(client, httpx2.Client):
                return await blocking(
                    lambda: receive(client.send(request, stream=True), call), owner=self
                )

            async def exchange() -> Response:
                return await areceive(await client.send(request, stream=True), call)

            return await on_loop(exchange)
        except httpx2.RequestError as error:
            raise _broken(error) from error

    async def aclose(self) -> None:
        pass


class _Pool:
    """The idle connections of one event loop, each in a transport of its own.

    httpx2 scans its whole pool twice a request, which makes a large fan-out quadratic.
    """

    def __init__(self) -> None:
        self.idle: list[httpx2.AsyncHTTPTransport] = []
        self.slots = anyio.Semaphore(MAX_CONNECTIONS, fast_acquire=True)
        self.lifetime = self._lifetime()

    async def _lifetime(self) -> AsyncGenerator[None, None]:
        """A loop closes its async generators as it ends, which closes these connections in time."""
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                while self.idle:
                    await self.idle.pop().aclose()


class Httpx2Transport:
    """Keeps connections for threads and for each event loop. It keeps no cookies."""

    def __init__(self, base_url: str) -> None:
        self._base_url = base_url
        self._pid = os.getpid()
        self._idle: list[httpx2.HTTPTransport] = []
        self._pools: dict[object, _Pool] = {}
        weakref.finalize(self, _close_all, self._idle)

    @functools.cached_property
    def _options(self) -> dict[str, Any]:
        # Loading certificates takes longer than a request, so plain HTTP goes without.
        secure = self._base_url.startswith("https")
        return {"verify": _ssl_context(secure), "proxy": proxy_for(self._base_url)}

    async def send(self, call: Call) -> Response:
        if self._pid != os.getpid():  # the parent of a fork is still using these sockets
            _INHERITED.append(self._pools)
            self._pid, self._pools = os.getpid(), {}
            self._idle.clear()
        limits = {
            "connect": min(CONNECT_SECONDS, call.timeout),
            "read": call.timeout,
            "write": call.timeout,
        }
        request = httpx2.Request(
            "GET" if call.body is None else "POST",
            _parsed(call.url),
            headers=call.headers,
            content=encode(call.body),
            extensions={"timeout": limits},
        )
        try:
            if can_block():
                return self._send_here(request, call)
            return await on_loop(self._send_on_loop, request, call)
        except httpx2.RequestError as error:
            raise _broken(error) from error

    def _send_here(self, request: httpx2.Request, call: Call) -> Response:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = httpx2.HTTPTransport(**self._options)
        try:
            response = connection.handle_request(request)
            response.request = request
            return receive(response, call)
        finally:
            self._idle.append(connection)

    async def _send_on_loop(self, request: httpx2.Request, call: Call) -> Response:
        loop = anyio.lowlevel.current_token().native_token
        pool = self._pools.get(loop)
        if pool is None:
            live = {each: p for each, p in self._pools.items() if p.lifetime.ag_frame is not None}  # type: ignore[attr-defined]
            pool = _Pool()
            self._pools = {**live, loop: pool}
            await anext(pool.lifetime)
        async with pool.slots:
            connection = (
                pool.idle.pop() if pool.idle else httpx2.AsyncHTTPTransport(**self._options)
            )
            try:
                response = await connection.handle_async_request(request)
                response.request = request
                return await areceive(response, call)
            finally:
                pool.idle.append(connection)

    async def aclose(self) -> None:
        _close_all(self._idle)
        if self._pools:
            await hosted(self._close_pool)

    async def _close_pool(self) -> None:
        if pool := self._pools.pop(anyio.lowlevel.current_token().native_token, None):
            await pool.lifetime.aclose()


_INHERITED: list[object] = []  # never closed, since that would also unregister the parent's sockets
_parsed = functools.lru_cache(maxsize=64)(httpx2.URL)


def _close_all(idle: list[httpx2.HTTPTransport]) -> None:
    while idle:
        idle.pop().close()


@functools.cache
def _ssl_context(secure: bool) -> Any:
    return httpx2.create_ssl_context(verify=secure)


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for a URL."""
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    import urllib.request

    scheme, _, rest = url.partition("://")
    proxies = urllib.request.getproxies_environment()
    proxy = proxies.get(scheme) or proxies.get("all")
    if proxy is None or urllib.request.proxy_bypass(rest.partition("/")[0]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
