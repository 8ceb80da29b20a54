"""Calls through httpx2: the user's own client, and blocking calls that are proxied or mocked."""

import socket
import threading
import time
import weakref
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
import httpx2

from ail._concurrency.after_fork import abandon, in_child
from ail._concurrency.execution import blocking, can_block, drive, on_loop
from ail._data.errors import ConfigError
from ail.agents._http.reading import Blocking, in_time, receive
from ail.agents._http.transport import (
    IDLE_SECONDS,
    LONGEST_TIMEOUT,
    TIMEOUT,
    Call,
    Response,
    broken,
)

if TYPE_CHECKING:
    from ail.agents._http.route import Route


class GivenClient:
    """The user's own httpx2 client, with its proxies, certificates and hooks. They close it."""

    def __init__(self, client: object) -> None:
        if not isinstance(client, httpx2.Client | httpx2.AsyncClient):
            raise ConfigError('http_client must be "aiohttp", "httpx2", or a client of httpx2.')
        self._client = client
        in_child(client, leave_to_parent)

    async def send(self, call: Call) -> Response:
        client = self._client
        # httpx2's default of five seconds is too short for a model.
        own = call.timeout if client.timeout == httpx2.Timeout(5) else client.timeout
        call, timeout = with_timeout(call, own)
        request = client.build_request(
            call.method, call.url, content=call.content(), headers=call.headers, timeout=timeout
        )
        send = partial(client.send, request, stream=True, follow_redirects=False)
        return await exchange(send, isinstance(client, httpx2.Client), call, self)

    async def aclose(self) -> None:
        pass


class Httpx2Client:
    """For blocking callers. It is httpx2's transport alone, since a client would keep cookies."""

    def __init__(self, route: "Route") -> None:
        limits = httpx2.Limits(keepalive_expiry=IDLE_SECONDS)
        self._transport = httpx2.HTTPTransport(route.tls or False, proxy=route.proxy, limits=limits)
        weakref.finalize(self, self._transport.close)
        in_child(self._transport, _leave_pool)

    async def send(self, call: Call) -> Response:
        request = httpx2.Request(
            call.method,
            call.url,
            headers=call.headers,
            content=call.content(),
            extensions={"timeout": call.timeouts()},
        )
        return await exchange(partial(self._transport.handle_request, request), True, call, self)

    async def aclose(self) -> None:
        self._transport.close()


def with_timeout(call: Call, own: Any) -> tuple[Call, httpx2.Timeout]:
    """A client's own timeouts hold unless the agent was given one, and may lengthen the default."""
    timeout = httpx2.Timeout(own if call.timeout == TIMEOUT else call.timeout)
    return call._replace(timeout=max(call.timeout, timeout.read or LONGEST_TIMEOUT)), timeout


async def exchange(send: Callable[[], Any], blocks: bool, call: Call, owner: object) -> Response:
    """Make a call. `send` returns an unread response of httpx2, or awaits one."""

    async def on_this_loop(call: Call) -> Response:
        response = await send()
        try:
            status, chunks = response.status_code, response.aiter_bytes()
            return await receive(call, status, response.headers, chunks, response.aclose, True)
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()

    async def in_a_thread(call: Call) -> Response:
        reading = _BlockingExchange(send, call)
        try:
            return await blocking(reading.run, owner=owner)
        finally:
            reading.hang_up()

    try:
        if blocks and can_block():
            return await in_a_thread(call)  # this one
        return await on_loop(in_time, in_a_thread if blocks else on_this_loop, call)
    except httpx2.RequestError as error:
        raise broken(error) from error


class _BlockingExchange:
    """One that ends at its timeout, or when another thread hangs up, even during a read."""

    def __init__(self, send: Callable[[], httpx2.Response], call: Call) -> None:
        self._send, self._call = send, call
        self._deadline = time.monotonic() + (LONGEST_TIMEOUT if call.on_event else call.timeout)
        self._socket: socket.socket | None = None

    def run(self) -> Response:
        with closing(self._send()) as response, closing(self._chunks(response)) as chunks:
            status, headers = response.status_code, response.headers
            reading = receive(self._call, status, headers, Blocking(chunks), chunks.close, True)
            return drive(reading, None)

    def hang_up(self) -> None:
        self._deadline = 0
        if (sock := self._socket) is not None:
            with suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)  # beneath TLS, which is in use

    def _chunks(self, response: httpx2.Response) -> Generator[bytes]:
        alarm = threading.Timer(self._deadline - time.monotonic(), self.hang_up)
        alarm.daemon = True
        stream = response.extensions.get("network_stream")
        try:
            # The socket of HTTP/2 carries other calls too, so there the next chunk is awaited.
            if stream and response.http_version != "HTTP/2" and not response.is_closed:
                self._socket = stream.get_extra_info("socket")
                if self._call.on_event is None:
                    alarm.start()
            self._check()
            for chunk in response.iter_bytes():
                self._check()
                yield chunk
        finally:
            self._socket = None
            alarm.cancel()
            self._check()

    def _check(self) -> None:
        if time.monotonic() >= self._deadline:
            raise broken(TimeoutError())


def leave_to_parent(client: Any) -> None:
    """Empty a client's pools, unclosed, in a forked child. httpx2 has no public way to do that."""
    for transport in (client._transport, *client._mounts.values()):
        _leave_pool(transport)


def _leave_pool(transport: object) -> None:
    pool: Any = getattr(transport, "_pool", None)
    if hasattr(pool, "_connections"):
        abandon(pool._connections)
        pool._connections, pool._requests = [], []
        pool._optional_thread_lock = type(pool._optional_thread_lock)()
