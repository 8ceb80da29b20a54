"""The seam between the HTTP agents and an HTTP client. Importing it loads none."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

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
