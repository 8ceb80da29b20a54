"""The seam between the HTTP agents and an HTTP client. Importing it loads none."""

import json
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import anyio
import anyio.lowlevel

from ail._concurrency.after_fork import abandon, in_child
from ail._concurrency.execution import on_loop_without_deadline

T = TypeVar("T")

MAX_CONNECTIONS = 1_000
MAX_BODY_BYTES = 64_000_000
CONNECT_SECONDS = 10.0
IDLE_SECONDS = 4.0  # under the five that many servers allow

OnEvent = Callable[[str], None]


class Call(NamedTuple):
    """A POST of `body`, or a GET if it is None.

    If the response is a stream, `on_open` gets its headers and `on_event` the data of each event.
    """

    url: str
    headers: dict[str, str]
    body: dict[str, Any] | None
    timeout: float
    on_event: OnEvent | None = None
    on_open: Callable[[Mapping[str, str]], None] = lambda _: None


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


def append(body: bytearray, chunk: bytes) -> None:
    body += chunk
    if len(body) > MAX_BODY_BYTES:
        raise NetworkError(f"the response is larger than {MAX_BODY_BYTES} bytes")


def broken(error: Exception) -> NetworkError:
    return NetworkError(f"{type(error).__name__}: {error}".removesuffix(": "))


class PerLoop(Generic[T]):
    """One of something for each event loop, closed as that loop ends."""

    def __init__(self, make: Callable[[], T], close: Callable[[T], Awaitable[object]]) -> None:
        self._make, self._close = make, close
        self._held: dict[object, tuple[T, AsyncGenerator[None, None]]] = {}
        in_child(self, PerLoop._leave_to_parent)

    def _leave_to_parent(self) -> None:
        # Closing a socket here would take it off the parent's loop, whose selector is shared.
        if self._held:
            abandon(self._held)
            self._held = {}

    async def get(self) -> T:
        key = os.getpid(), anyio.lowlevel.current_token().native_token
        if key not in self._held:
            self._held[key] = self._make(), self._lifetime(key)
            await anext(self._held[key][1])
        return self._held[key][0]

    async def _lifetime(self, key: tuple[int, object]) -> AsyncGenerator[None, None]:
        """A loop closes its async generators before it ends, which is the only notice it gives."""
        try:
            yield
        finally:
            if key[0] == os.getpid():  # after a fork, the parent is still using it
                with anyio.CancelScope(shield=True):
                    await self._close(self._held.pop(key)[0])

    async def aclose(self) -> None:
        """Close the current loop's."""
        if self._held:
            await on_loop_without_deadline(self._close_here)

    async def _close_here(self) -> None:
        if held := self._held.get((os.getpid(), anyio.lowlevel.current_token().native_token)):
            await held[1].aclose()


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
