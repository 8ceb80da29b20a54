"""The seam between the HTTP agents and an HTTP client. Importing it loads none.

A client only sends a request and hands over the response's bytes. `receive` and `in_time` do the
rest for all of them, so that they behave alike.
"""

import json
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, Self

import anyio

TIMEOUT = 600
LONGEST_TIMEOUT = 1e6  # a socket refuses much more
CONNECT_SECONDS = 10.0
IDLE_SECONDS = 4.0  # under the five that many servers allow
MAX_BODY_BYTES = 64_000_000


class Call(NamedTuple):
    """A POST of `body`, or a GET if it is None.

    If the response is a stream, `on_open` gets its headers and `on_event` the data of each event.
    `timeout` bounds each silence of a call that has `on_event`, and the whole of any other.
    """

    url: str
    headers: dict[str, str]
    body: dict[str, Any] | None
    timeout: float
    on_event: Callable[[str], None] | None = None
    on_open: Callable[[Mapping[str, str]], None] = lambda _: None

    @property
    def method(self) -> str:
        return "GET" if self.body is None else "POST"

    def content(self) -> bytes | None:
        return None if self.body is None else _ENCODER.encode(self.body).encode(errors="replace")

    def timeouts(self) -> dict[str, float]:
        """For each phase, as httpcore2 takes them."""
        seconds = self.timeout
        return {"connect": min(CONNECT_SECONDS, seconds), "read": seconds, "write": seconds}


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)


class Response(NamedTuple):
    """`body` is None if it was an event stream. `headers` is read with names in lower case."""

    status: int
    headers: Mapping[str, str]
    body: bytes | None


class Transport(Protocol):
    async def send(self, call: Call) -> Response: ...
    async def aclose(self) -> None: ...


class NetworkError(Exception):
    """The connection failed or broke."""


def broken(error: BaseException) -> NetworkError:
    if any("Timeout" in kind.__name__ for kind in type(error).__mro__):  # each client has its own
        return NetworkError("timed out")
    if not str(error) and (cause := error.__cause__ or error.__context__):  # as trio wraps them
        return broken(cause)
    return NetworkError(f"{type(error).__name__}: {error}".removesuffix(": "))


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
