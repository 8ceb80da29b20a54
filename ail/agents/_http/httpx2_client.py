"""What httpx2 does for every transport, events and decompression, and the user's own client."""

import codecs
import functools
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
)
from contextlib import suppress
from typing import Any, TypeVar, cast

import anyio
import anyio.lowlevel
import httpx2

from ail._concurrency.after_fork import abandon, in_child
from ail._concurrency.execution import blocking, on_loop
from ail._data.errors import ConfigError
from ail.agents._http.transport import MAX_BODY_BYTES, Call, Response, append, broken, encode

T = TypeVar("T")


EVENTS_ENCODING = "utf-8-sig"  # by the standard, whatever charset the header names


def _streams(response: httpx2.Response, call: Call) -> bool:
    kind = response.headers.get("content-type", "") if call.on_event else ""
    return response.status_code == 200 and kind.lower().startswith("text/event-stream")


def _events(response: httpx2.Response, call: Call) -> httpx2.EventSource:
    call.on_open(response.headers)
    response.encoding = EVENTS_ENCODING
    return httpx2.EventSource(response, MAX_BODY_BYTES)


def receive(response: httpx2.Response, call: Call) -> Response:
    try:
        if call.on_event and _streams(response, call):
            for event in _events(response, call):
                call.on_event(event.data)
            return Response(200, response.headers, None)
        body = bytearray()
        for chunk in response.iter_bytes():
            append(body, chunk)
        return Response(response.status_code, response.headers, bytes(body))
    except httpx2.RequestError as error:
        raise broken(error) from error
    finally:
        response.close()


async def areceive(response: httpx2.Response, call: Call) -> Response:
    try:
        if call.on_event and _streams(response, call):
            on_event = call.on_event
            await _each(
                response,
                _events(response, call),
                lambda event: on_event(event.data),
            )
            return Response(200, response.headers, None)
        body = bytearray()
        await _each(response, response.aiter_bytes(), functools.partial(append, body))
        return Response(response.status_code, response.headers, bytes(body))
    except httpx2.RequestError as error:
        raise broken(error) from error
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


class _Chunks(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    def __init__(self, chunks: Any, aclose: Callable[[], Awaitable[object]] | None) -> None:
        self._chunks, self._aclose = chunks, aclose

    def __iter__(self) -> Iterator[bytes]:
        return iter(cast(Iterable[bytes], self._chunks))

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(cast(AsyncIterable[bytes], self._chunks))

    async def aclose(self) -> None:
        if self._aclose is not None:
            await self._aclose()


class _Uncompressed(httpx2.Response):
    """Gives its text without the layers for compression and chunk sizes, which every event pays."""

    def iter_text(self, chunk_size: int | None = None) -> Iterator[str]:
        return codecs.iterdecode(cast(_Chunks, self.stream), EVENTS_ENCODING, "replace")

    async def aiter_text(self, chunk_size: int | None = None) -> AsyncIterator[str]:
        decode = codecs.getincrementaldecoder(EVENTS_ENCODING)("replace").decode
        async for chunk in cast(_Chunks, self.stream):
            yield decode(chunk)


def wrapped(
    status: int, headers: Any, chunks: Any, aclose: Callable[[], Awaitable[object]] | None = None
) -> httpx2.Response:
    """Another client's response, for `receive` or `areceive`."""
    headers = httpx2.Headers(headers)
    is_plain = headers.get("content-encoding", "identity") == "identity"
    return (_Uncompressed if is_plain else httpx2.Response)(
        status, headers=headers, stream=_Chunks(chunks, aclose), request=_ANY_REQUEST
    )


_ANY_REQUEST = httpx2.Request("POST", "/")


def leave_to_parent(client: Any) -> None:
    """Empty a client's pools, unclosed, in a forked child. httpx2 has no public way to do that."""
    for transport in (client._transport, *client._mounts.values()):
        pool: Any = getattr(transport, "_pool", None)
        if hasattr(pool, "_connections"):
            abandon(pool._connections)
            pool._connections, pool._requests = [], []
            pool._optional_thread_lock = type(pool._optional_thread_lock)()


async def exchange(send: Callable[[], Any], blocks: bool, call: Call, owner: object) -> Response:
    """Make a call through a user's client. `send` returns a response of httpx2, or awaits one."""

    async def send_and_read() -> Response:
        return await areceive(await send(), call)

    try:
        if blocks:
            return await blocking(lambda: receive(send(), call), owner=owner)
        return await on_loop(send_and_read)
    except httpx2.RequestError as error:
        raise broken(error) from error


class GivenClient:
    """The user's own httpx2 client, with its proxies, certificates and hooks. They close it."""

    def __init__(self, client: object) -> None:
        if not isinstance(client, httpx2.Client | httpx2.AsyncClient):
            raise ConfigError('http_client must be "aiohttp", or a client of httpx2.')
        self._client = client
        in_child(client, leave_to_parent)

    async def send(self, call: Call) -> Response:
        client = self._client
        method, content = "GET" if call.body is None else "POST", encode(call.body)
        # httpx2's default of five seconds is too short for a model.
        timeout = call.timeout if client.timeout == httpx2.Timeout(5) else client.timeout
        request = client.build_request(
            method, call.url, content=content, headers=call.headers, timeout=timeout
        )
        send = functools.partial(client.send, request, stream=True)
        return await exchange(send, isinstance(client, httpx2.Client), call, self)

    async def aclose(self) -> None:
        pass
