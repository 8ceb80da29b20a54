"""The default transport, which gives each call to the cheapest client that can make it.

httpcore2 can make any call, and is where respx intercepts. While nothing is patched there, a
blocking call goes to `http.client`, and a program that keeps calling on asyncio moves to aiohttp.
"""

import itertools
import os
import sys
from collections.abc import AsyncGenerator, Callable
from types import FunctionType

import anyio
import anyio.lowlevel
import httpcore2

from ail._concurrency.after_fork import abandon, in_child
from ail._concurrency.execution import blocking, can_block, on_loop, on_loop_without_deadline
from ail.agents._http.httpcore2_client import Httpcore2Client
from ail.agents._http.route import Route, route_to
from ail.agents._http.transport import Call, Response, Transport

MAX_CONNECTIONS = 1_000
CALLS_BEFORE_AIOHTTP = 10  # beside so many replies of a model, its import goes unnoticed

_HEADERS = {"accept": "*/*", "accept-encoding": "identity"}  # or each client would pick its own
_async_calls = itertools.count()
_aiohttp_client: Callable[[Route], Transport] | None = None


def _load_aiohttp() -> None:
    global _aiohttp_client
    from ail.agents._http.aiohttp_client import AiohttpClient

    _aiohttp_client = AiohttpClient


def _is_intercepted() -> bool:
    """Whether a mock has replaced a method of httpcore2. A call must then not go around it."""
    for method in (
        httpcore2.ConnectionPool.handle_request,
        httpcore2.HTTPConnection.handle_request,
        httpcore2.AsyncConnectionPool.handle_async_request,
        httpcore2.AsyncHTTPConnection.handle_async_request,
    ):
        # A wrapper may copy every attribute of a function but its type and its globals.
        if type(method) is not FunctionType or not method.__globals__.get(
            "__name__", ""
        ).startswith("httpcore2."):
            return True
    return False


class DefaultTransport:
    """For one origin. `choice` is "httpx2" for no other client, or "aiohttp" to load that now."""

    def __init__(self, choice: str | None) -> None:
        if choice == "aiohttp":
            _load_aiohttp()
        self._may_switch = choice != "httpx2"
        self._route: Route | None = None
        self._blocking: dict[bool, Transport] = {}
        self._loops: dict[object, _LoopClients] = {}
        in_child(self, DefaultTransport._leave_to_parent)

    async def send(self, call: Call) -> Response:
        route = self._route = self._route or route_to(call.url)
        headers = {"host": call.url.split("/")[2], **_HEADERS, **call.headers}
        call = Call(call.url, headers, *call[2:])
        if not can_block():
            return await on_loop(self._send_on_loop, route, call)
        is_direct = self._may_switch and route.proxy is None and not _is_intercepted()
        if is_direct not in self._blocking:
            self._blocking.setdefault(is_direct, _blocking_client(route, is_direct))
        return await self._blocking[is_direct].send(call)

    async def _send_on_loop(self, route: Route, call: Call) -> Response:
        loop = anyio.lowlevel.current_token().native_token
        if (clients := self._loops.get(loop)) is None:
            suits_aiohttp = hasattr(loop, "create_task") and (route.proxy or "http:")[:5] == "http:"
            clients = self._loops[loop] = _LoopClients(route, self._may_switch and suits_aiohttp)
            clients.lifetime = _until_the_end(loop, self._loops)
            await anext(clients.lifetime)
        return await clients.send(call)

    async def aclose(self) -> None:
        """Close the blocking callers' connections, and the current loop's."""
        for client in list(self._blocking.values()):
            await client.aclose()
        if self._loops:
            await on_loop_without_deadline(self._close_here)

    async def _close_here(self) -> None:
        if clients := self._loops.get(anyio.lowlevel.current_token().native_token):
            await clients.lifetime.aclose()

    def _leave_to_parent(self) -> None:
        # Closing a socket here would take it off the parent's loop, whose selector is shared.
        if self._loops:
            abandon(self._loops)
            self._loops = {}


def _blocking_client(route: Route, is_direct: bool) -> Transport:
    if is_direct:
        from ail.agents._http.stdlib_client import StdlibClient

        return StdlibClient(route.tls)
    from ail.agents._http.httpx2_client import Httpx2Client

    return Httpx2Client(route)


class _LoopClients:
    """The connections of one event loop."""

    lifetime: AsyncGenerator[None, None]

    def __init__(self, route: Route, may_switch: bool) -> None:
        self._route, self._may_switch = route, may_switch
        primitives = sys.modules["asyncio"] if may_switch else anyio  # asyncio's cost less
        self._slots, self._loading = primitives.Semaphore(MAX_CONNECTIONS), primitives.Lock()
        self._general = Httpcore2Client(route)
        self._fast: Transport | None = None
        self._calls, self._is_closing = 0, False

    async def send(self, call: Call) -> Response:
        self._calls += 1
        try:
            async with self._slots:
                if self._fast is None and self._may_switch and not _is_intercepted():
                    await self._switch_if_it_pays()
                client = self._fast if self._fast and not _is_intercepted() else self._general
                return await client.send(call)
        finally:
            self._calls -= 1
            if self._is_closing:
                await self.aclose()

    async def _switch_if_it_pays(self) -> None:
        if _aiohttp_client is None and next(_async_calls) >= CALLS_BEFORE_AIOHTTP:
            async with self._loading:
                if _aiohttp_client is None:
                    await blocking(_load_aiohttp)
        if _aiohttp_client is not None and self._fast is None:
            self._fast = _aiohttp_client(self._route)

    async def aclose(self) -> None:
        """Calls under way, such as another runtime's, go on. The last of them closes."""
        self._is_closing = True
        if self._calls == 0:
            with anyio.CancelScope(shield=True):
                await self._general.aclose()
                if self._fast is not None:
                    await self._fast.aclose()


async def _until_the_end(
    loop: object, loops: dict[object, _LoopClients]
) -> AsyncGenerator[None, None]:
    """A loop closes its async generators before it ends, which is the only notice it gives."""
    pid = os.getpid()
    try:
        yield
    finally:
        if pid == os.getpid():  # after a fork, the parent is still using them
            await loops.pop(loop).aclose()
