"""The one event loop that synchronous callers share, started when a call first needs it."""

import os
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

import anyio

from ail._concurrency.execution import drive
from ail._concurrency.future import Future
from ail._data.errors import ConfigError
from ail._data.tracebacks import shorten

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

UNWIND_SECONDS = 1.0


class _LoopThread:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Start afresh. A forked child has the parent's loop but not the thread that ran it."""
        self._starting = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self.ident: int | None = None

    def _running(self) -> "asyncio.AbstractEventLoop":
        with self._starting:
            if self._loop is None:
                import asyncio

                loop = asyncio.new_event_loop()
                thread = threading.Thread(target=loop.run_forever, name="ail-loop", daemon=True)
                thread.start()
                self._loop, self.ident = loop, thread.ident
            return self._loop

    def call(self, function: Callable[[], Awaitable[T]]) -> T:
        """Run `function` on the loop, in the caller's scopes. Ctrl-C cancels it."""
        loop = self._running()
        outcome: Future[T] = Future()
        scopes: list[anyio.CancelScope] = []

        async def run() -> None:
            if sniffio := sys.modules.get("sniffio"):  # the caller's scopes may say "trio"
                sniffio.current_async_library_cvar.set("asyncio")
            try:
                with anyio.CancelScope() as scope:
                    scopes.append(scope)
                    outcome.set_result(await function())
            except BaseException as error:
                outcome.set_exception(error)
            finally:
                outcome.set_exception(KeyboardInterrupt())

        def cancel() -> None:
            for scope in scopes:
                scope.cancel()

        tasks = []  # asyncio holds them only weakly
        try:
            loop.call_soon_threadsafe(lambda: tasks.append(loop.create_task(run())))
            outcome.exception()
        except BaseException:
            loop.call_soon_threadsafe(loop.call_soon, cancel)  # after the task's first step
            outcome.exception(UNWIND_SECONDS)
            raise
        return outcome.result()


_shared = _LoopThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.forget)


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine of the core on this thread, using the shared loop only where it must."""
    if threading.get_ident() == _shared.ident:
        coroutine.close()
        raise ConfigError(
            "ail.Runtime was called from async code that it is itself running, which would "
            "deadlock. Make that agent, tool or task a plain `def`, or use ail.AsyncRuntime."
        )
    try:
        return drive(coroutine, _shared.call)
    except Exception as error:
        shorten(error)
        raise
