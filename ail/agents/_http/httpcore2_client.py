"""Calls on any event loop through httpcore2, which is httpx2's lower half and quick to import."""

from collections import deque

import httpcore2

from ail.agents._http.reading import in_time, receive
from ail.agents._http.route import Route
from ail.agents._http.transport import IDLE_SECONDS, Call, Response, broken

_FAILURES = (
    httpcore2.NetworkError,
    httpcore2.TimeoutException,
    httpcore2.ProtocolError,
    httpcore2.ProxyError,
)


class Httpcore2Client:
    """Each call takes a pool to itself, since a shared one makes a large fan-out quadratic."""

    def __init__(self, route: Route) -> None:
        self._tls, self._proxy = route.tls, None
        self._idle: deque[httpcore2.AsyncConnectionPool] = deque()  # the last used is last
        if route.proxy is not None:
            import httpx2

            proxy = httpx2.Proxy(route.proxy)
            self._proxy = httpcore2.Proxy(str(proxy.url), auth=proxy.raw_auth)

    async def send(self, call: Call) -> Response:
        return await in_time(self._send, call)

    async def _send(self, call: Call) -> Response:
        idle = self._idle
        while idle and all(connection.has_expired() for connection in idle[0].connections):
            await idle.popleft().aclose()
        pool = (
            idle.pop()
            if idle
            else httpcore2.AsyncConnectionPool(
                self._tls, self._proxy, keepalive_expiry=IDLE_SECONDS
            )
        )
        try:
            async with pool.stream(
                call.method,
                call.url,
                headers=list(call.headers.items()),
                content=call.content(),
                extensions={"timeout": call.timeouts()},
            ) as response:
                headers = {
                    name.lower().decode("latin-1"): value.decode("latin-1")
                    for name, value in response.headers
                }
                chunks = response.aiter_stream()
                return await receive(call, response.status, headers, chunks, response.aclose)
        except _FAILURES as error:
            raise broken(error) from error
        finally:
            idle.append(pool)

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()
