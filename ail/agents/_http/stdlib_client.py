"""Blocking calls with no proxy, through `http.client`, which costs half of what httpcore2 does."""

import http.client
import select
import socket
import ssl
import time
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlsplit

from ail._concurrency.after_fork import in_child
from ail.agents._http.reading import Blocking, receive
from ail.agents._http.transport import IDLE_SECONDS, Call, Response, broken

_SLACK_SECONDS = 0.01
_Idle = deque[tuple[http.client.HTTPConnection, float]]  # and since when; the last used is last


class StdlibClient:
    """For one origin, and any number of threads."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._idle: _Idle = deque()
        weakref.finalize(self, _close_all, self._idle)
        in_child(self, lambda client: _close_all(client._idle))  # only the child's own handles

    async def send(self, call: Call) -> Response:
        url, deadline = urlsplit(call.url), time.monotonic() + call.timeout

        def limit_next_wait() -> None:
            seconds = call.timeout if call.on_event else deadline - time.monotonic()
            if seconds <= 0:
                raise TimeoutError
            if abs(seconds - (sock.gettimeout() or 0)) > _SLACK_SECONDS:  # it is a system call
                sock.settimeout(seconds)

        def chunks() -> Iterator[bytes]:
            while response.length != 0 and not response.isclosed():
                limit_next_wait()
                if not (chunk := response.read1(65_536)):
                    break
                yield chunk
            if response.length:
                raise http.client.IncompleteRead(b"", response.length)

        connection = self._reusable()
        try:
            if connection is None:
                seconds = call.timeouts()["connect"]
                connection = (
                    http.client.HTTPSConnection(url.netloc, timeout=seconds, context=self._tls)
                    if self._tls
                    else http.client.HTTPConnection(url.netloc, timeout=seconds)
                )
                connection.connect()
            sock: socket.socket = connection.sock
            limit_next_wait()
            target = f"{url.path}?{url.query}" if url.query else url.path
            parts: list[bytes] = []
            connection.send = parts.append  # type: ignore[assignment]  # to write only once
            connection.request(call.method, target, call.content(), call.headers)
            with suppress(ConnectionError, ssl.SSLEOFError):  # it may have answered, and hung up
                sock.sendall(b"".join(parts))
            parts.clear()
            limit_next_wait()
            connection.response_class = _FinalResponse
            with connection.getresponse() as response:
                headers = {name.lower(): value for name, value in response.headers.raw_items()}
                received = await receive(
                    call, response.status, headers, Blocking(chunks()), response.close
                )
            if not response.will_close:
                self._idle.append((connection, time.monotonic()))
                connection = None
            return received
        except (OSError, http.client.HTTPException) as error:
            raise broken(error) from error
        finally:
            if connection is not None:
                connection.close()

    def _reusable(self) -> http.client.HTTPConnection | None:
        with suppress(IndexError):
            while True:
                connection, since = self._idle.pop()
                if time.monotonic() - since < IDLE_SECONDS and _is_silent(connection.sock):
                    return connection
                connection.close()
        return None

    async def aclose(self) -> None:
        _close_all(self._idle)


class _FinalResponse(http.client.HTTPResponse):
    def _read_status(self) -> tuple[str, int, str]:
        version, status, reason = super()._read_status()  # type: ignore[misc]
        return version, 100 if status < 200 else status, reason  # it skips no other interim one


def _is_silent(sock: socket.socket) -> bool:
    """An idle connection has something to read only if the server has closed it."""
    if not hasattr(select, "poll"):  # Windows; elsewhere `select` refuses a high descriptor
        return not select.select([sock], [], [], 0)[0]
    poll = select.poll()
    poll.register(sock, select.POLLIN)
    return not poll.poll(0)


def _close_all(idle: _Idle) -> None:
    with suppress(IndexError):
        while True:
            idle.pop()[0].close()
