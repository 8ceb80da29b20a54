"""httpx2's decompression and event parser, applied to any client's bytes."""

import codecs
from collections.abc import AsyncIterable, AsyncIterator

import httpx2

from ail.agents._http.transport import MAX_BODY_BYTES, broken

_ANY_REQUEST = httpx2.Request("POST", "/")


async def decompressed(chunks: AsyncIterable[bytes], encoding: str) -> AsyncIterator[bytes]:
    response = httpx2.Response(200, headers={"content-encoding": encoding}, content=chunks)
    try:
        async for chunk in response.aiter_bytes():
            yield chunk
    except httpx2.DecodingError as error:
        raise broken(error) from error


async def events(chunks: AsyncIterable[bytes]) -> AsyncIterator[str]:
    """The data of each event."""
    try:
        async for event in httpx2.EventSource(_EventStream(chunks), MAX_BODY_BYTES):
            yield event.data
    except httpx2.SSEError as error:
        raise broken(error) from error


class _EventStream(httpx2.Response):
    """Gives its text without the layers for compression and chunk sizes, which every event pays."""

    def __init__(self, chunks: AsyncIterable[bytes]) -> None:
        super().__init__(200, headers={"content-type": "text/event-stream"}, request=_ANY_REQUEST)
        self._chunks = chunks

    async def aiter_text(self, chunk_size: int | None = None) -> AsyncIterator[str]:
        # Events are UTF-8 by the standard, whatever charset a header names.
        decode = codecs.getincrementaldecoder("utf-8-sig")("replace").decode
        async for chunk in self._chunks:
            yield decode(chunk)
