"""How a response is read and timed. Every client comes here, so that they all behave alike."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

import anyio

from ail.agents._http.transport import MAX_BODY_BYTES, Call, NetworkError, Response, broken


async def in_time(send: Callable[[Call], Awaitable[Response]], call: Call) -> Response:
    """Make a call on an event loop. Unless it is streamed, give up at its timeout."""
    if call.on_event is not None:
        return await send(call)
    with anyio.move_on_after(call.timeout):
        return await send(call)
    raise broken(TimeoutError())


class Blocking:
    """Chunks that are read by blocking, for a `receive` that runs off any event loop."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        for chunk in self._chunks:
            return chunk
        raise StopAsyncIteration


async def receive(
    call: Call,
    status: int,
    headers: Mapping[str, str],
    chunks: AsyncIterable[bytes],
    close: Callable[[], object],
    is_decoded: bool = False,
) -> Response:
    """Read a response's body. `close`, which may be async, makes `chunks` end early."""
    encoding = "identity" if is_decoded else headers.get("content-encoding", "identity")
    kind = headers.get("content-type", "") if call.on_event and status == 200 else ""
    on_event = call.on_event if kind.lower().startswith("text/event-stream") else None
    source: AsyncIterable[Any] = chunks
    if on_event or encoding != "identity":
        from ail.agents._http import decoding  # which imports httpx2, as a plain call need not

        if encoding != "identity":
            source = decoding.decompressed(source, encoding)
        if on_event:
            call.on_open(headers)
            source = decoding.events(source)
    body, items = bytearray(), aiter(source)
    async for item in items:
        try:
            if on_event:
                on_event(item)
                continue
            body += item
            if len(body) > MAX_BODY_BYTES:
                raise NetworkError(f"the response is larger than {MAX_BODY_BYTES} bytes")
        except Exception:
            # httpx2 nests async generators that only end cleanly if they are run to their end.
            if isinstance(closing := close(), Awaitable):
                await closing
            with suppress(Exception):
                async for _ in items:
                    pass
            raise
    return Response(status, headers, None if on_event else bytes(body))
