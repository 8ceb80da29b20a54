"""Where code runs: on the event loop, in a worker thread, or on the caller's own thread.

The core's coroutines wait only through this module. That lets a synchronous caller `drive` one on
its own thread with no event loop: blocking work then runs in place, and only the steps that need a
loop (async callables, deadlines, concurrency) are handed to one through a portal.
"""

import inspect
import math
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import anyio
import anyio.lowlevel

from ail._concurrency.after_fork import in_child
from ail._concurrency.deadline import DEADLINE, before_deadline, check_deadline
from ail._concurrency.future import Future
from ail._data.errors import ConfigError

T = TypeVar("T")
Portal = Callable[[Callable[[], Awaitable[Any]]], Any]
"""Runs an async function on an event loop in another thread, and blocks for its result."""

Driver = Callable[[Coroutine[Any, Any, T]], T]
"""Runs a coroutine of the core to its end, for a caller that cannot await."""

THREADS_PER_OWNER = 512
GRACE_SECONDS = 0.5


class _Thread(threading.local):
    portal: Portal | None = None


_thread = _Thread()
_worker_depth = ContextVar("ail.worker_depth", default=0)
_limiters: WeakValueDictionary[tuple[int, int, int], anyio.CapacityLimiter] = WeakValueDictionary()
_background: set[object] = set()
_race: ContextVar[dict[str, str] | None] = ContextVar("ail.write_race", default=None)
in_child(_Thread, lambda _: _limiters.clear())  # their borrowers stay in the parent


def drive(coroutine: Coroutine[Any, Any, T], portal: Portal | None) -> T:
    """Run a coroutine of the core to its end on this thread. With no portal, it must not wait."""
    outer, _thread.portal = _thread.portal, portal
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    finally:
        _thread.portal = outer
    coroutine.close()
    raise ConfigError("This call waited for an event loop; make it through ail.AsyncRuntime.")


def current_portal() -> Portal | None:
    """The portal of the `drive` in progress, or None on an event loop."""
    return _thread.portal


def can_block() -> bool:
    """Whether blocking work may run right here: a caller is waiting, and has no deadline."""
    return _thread.portal is not None and DEADLINE.get() is None


def in_place(function: Callable[..., T], *args: Any) -> T:
    """Call code that may start an event loop, or a `drive`, of its own."""
    outer, _thread.portal = _thread.portal, None
    try:
        return function(*args)
    finally:
        _thread.portal = outer


def on_loop(function: Callable[..., Awaitable[T]], *args: Any) -> Awaitable[T]:
    """Await an async function on an event loop, within the deadline."""
    deadline = DEADLINE.get()
    if deadline is not None:
        return on_loop_without_deadline(before_deadline, deadline, function, *args)
    return on_loop_without_deadline(function, *args)


def on_loop_without_deadline(function: Callable[..., Awaitable[T]], *args: Any) -> Awaitable[T]:
    """Await an async function on an event loop, whatever the deadline."""
    portal = _thread.portal
    return function(*args) if portal is None else _through(portal, partial(function, *args))


async def _through(portal: Portal, function: Callable[[], Awaitable[T]]) -> T:
    result: T = portal(function)
    return result


async def blocking(function: Callable[..., T], *args: Any, owner: object = None) -> T:
    """Run blocking code off the event loop. If the wait is cancelled, the thread runs on.

    Each `owner` has its own allowance of threads, so one that is stuck starves no other.
    """
    if can_block():
        return in_place(function, *args)
    return await on_loop(_in_thread, function, args, owner)


async def run_shielded(function: Callable[..., T], *args: Any, owner: object = None) -> T:
    """Run short blocking code off the event loop and see it through, cancelled or not."""
    if _thread.portal is not None:
        return in_place(function, *args)
    with anyio.CancelScope(shield=True):
        result = await _in_thread(function, args, owner, abandon=False)
    return result


async def revocable(function: Callable[..., T], *args: Any, owner: object = None) -> T:
    """Run a blocking write that calls `begin_commit` before it takes effect.

    A deadline or a cancellation that comes before then is on time, and the write never takes
    effect. One that comes later waits for it, and lets it return.
    """
    if can_block():
        return in_place(function, *args)
    race: dict[str, str] = {}
    outcome: Future[T] = Future()

    def write() -> None:
        _race.set(race)
        outcome.set_from(function, *args)

    try:
        await on_loop(_in_thread, write, (), owner)
    except BaseException as error:
        if race.setdefault("winner", "caller") == "caller":
            raise
        await run_shielded(outcome.exception)
        is_cancelled = _thread.portal is None and isinstance(error, anyio.get_cancelled_exc_class())
        if is_cancelled and not outcome.exception():
            _cancel_again_soon()
        elif not isinstance(error, TimeoutError):
            raise
    return outcome.result()


def _cancel_again_soon() -> None:
    """Have a cancellation that was just caught strike at the next await, if there is one.

    That of a cancel scope does so by itself.
    """
    loop: Any = anyio.lowlevel.current_token().native_token
    if hasattr(loop, "call_soon") and anyio.current_effective_deadline() != -math.inf:
        task = sys.modules["asyncio"].current_task()
        # By then `asyncio.timeout` may have ended, and taken its request back.
        loop.call_soon(lambda: task.cancelling() and task.cancel() and task.uncancel())


def begin_commit() -> None:
    """Raise if the caller of this `revocable` write has left. If not, it will now wait."""
    race = _race.get()
    if race is not None and race.setdefault("winner", "writer") != "writer":
        raise TimeoutError("The caller of this write has left.")


async def _in_thread(
    function: Callable[..., T], args: tuple[Any, ...], owner: object, abandon: bool = True
) -> T:
    # Workers that wait for nested workers draw on another allowance, so they cannot deadlock.
    depth = _worker_depth.get()
    key = (threading.get_ident(), id(owner), depth)
    limiter = _limiters.get(key)
    if limiter is None:
        limiter = _limiters[key] = anyio.CapacityLimiter(
            getattr(owner, "_max_threads", THREADS_PER_OWNER)
        )

    def work() -> list[T]:  # in a list, since trio rejects a result that is a coroutine
        _worker_depth.set(depth + 1)
        try:
            return [function(*args)]
        except StopIteration as error:  # a future cannot carry this one
            raise RuntimeError("a blocking callable raised StopIteration") from error

    return (await anyio.to_thread.run_sync(work, abandon_on_cancel=abandon, limiter=limiter))[0]


def is_async(function: object) -> bool:
    """Whether calling `function` only makes a coroutine."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


async def invoke(
    function: Callable[..., Any], *args: Any, owner: object = None, awaits: bool | None = None
) -> Any:
    """Call a user's blocking or async callable. `awaits` is its `is_async`, if already known."""
    try:
        if is_async(function) if awaits is None else awaits:
            return await on_loop(function, *args)
        result = await blocking(function, *args, owner=owner)
        if type(result) is not str and inspect.isawaitable(result):  # a lambda around an async call
            return await on_loop(_awaited, result)
    except BaseException as error:
        if _is_stray_cancellation(error):
            raise RuntimeError(f"{function!r} awaited something that was cancelled") from error
        raise
    return result


def _is_stray_cancellation(error: BaseException) -> bool:
    """A task group would take it for its own cancellation, and end with no error and no result."""
    asyncio = sys.modules.get("asyncio")
    if asyncio is None or not isinstance(error, asyncio.CancelledError):
        return False
    return _thread.portal is not None or not asyncio.current_task().cancelling()


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


async def sleep(seconds: float) -> None:
    """Sleep, within the deadline."""
    if can_block():
        time.sleep(seconds)
    else:
        await on_loop(anyio.sleep, seconds)


async def wait(future: Future[T]) -> T:
    """Wait, within the deadline, for a future that any thread or event loop may complete."""
    if not (future.done() or can_block()):
        await on_loop(_until_done, future)
    return future.result()


def block_on(future: Future[T]) -> T:
    """Like `wait`, for code that cannot await."""
    deadline = DEADLINE.get()
    while deadline is not None and not future.done():
        check_deadline()
        future.exception(min(max(deadline.remaining, 0), threading.TIMEOUT_MAX))
    return future.result()


async def settled(future: Future[Any]) -> None:
    """Wait for a future to end in any way, whatever the deadline."""
    if not future.done():
        await on_loop_without_deadline(_until_done, future)


async def outlast(futures: Sequence[Future[Any]]) -> None:
    """Wait a moment for futures to end, even if this task has been cancelled."""

    async def briefly() -> None:
        with anyio.move_on_after(GRACE_SECONDS, shield=True):
            for future in futures:
                await _until_done(future)

    if not all(future.done() for future in futures):
        await on_loop_without_deadline(briefly)


async def irrevocable(function: Callable[..., T], *args: Any) -> T:
    """Run a blocking write to its end, even if the caller has been cancelled or leaves."""
    if can_block():
        return in_place(function, *args)
    outcome: Future[T] = Future()
    writing = partial(copy_context().run, outcome.set_from, function, *args)
    threading.Thread(target=writing, name="ail-write", daemon=False).start()
    try:
        return await wait(outcome)
    except GeneratorExit:
        raise
    except BaseException:
        await outlast([outcome])
        raise


async def _until_done(future: Future[Any]) -> None:
    done = anyio.Event()
    wake = _callable_from_any_thread(done.set)
    future.add_done_callback(lambda _: wake())
    await done.wait()


def _callable_from_any_thread(action: Callable[[], object]) -> Callable[[], None]:
    # anyio's own way in blocks the calling thread, which may be another event loop.
    loop: Any = anyio.lowlevel.current_token().native_token
    schedule = getattr(loop, "call_soon_threadsafe", None) or loop.run_sync_soon

    def call() -> None:
        with suppress(RuntimeError):  # the loop has ended, and the waiter with it
            schedule(action)

    return call


async def gather(jobs: Sequence[Callable[[], Awaitable[T]]], isolated: bool = False) -> list[T]:
    """Run jobs concurrently. The first failure cancels the rest and is raised as itself.

    A lone job runs in the caller's own task, unless it must be `isolated` from its scopes.
    """
    if len(jobs) == 1 and not isolated:
        return [await jobs[0]()]
    return await on_loop_without_deadline(_gather, jobs)


async def _gather(jobs: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
    results: list[Any] = [None] * len(jobs)
    failures: list[BaseException] = []

    async def run(index: int) -> None:
        try:
            results[index] = await jobs[index]()
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as error:  # SystemExit too: in a task it would end the event loop
            failures.append(error)
            group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for index in range(len(jobs)):
            group.start_soon(run, index)
    if failures:
        raise failures[0]
    return results


def adopt(scopes: Context) -> None:
    """Put the current task in the scopes that were captured, and take it out of any others."""
    for variable in copy_context():
        if variable.name.startswith("ail.") and variable not in scopes:
            variable.set(Context().run(variable.get))
    for variable, value in scopes.items():
        if variable.name != "current_async_library_cvar":  # sniffio's, which is about this loop
            variable.set(value)


async def spawn(job: Callable[[], Awaitable[T]]) -> tuple[Future[T], Callable[[], None]]:
    """Start a job in a task of its own. Returns its outcome, and a thread-safe way to cancel it.

    This is for iterators, which have no block in which to hold a task group.
    """
    return await on_loop_without_deadline(_spawn, job)


async def _spawn(job: Callable[[], Awaitable[T]]) -> tuple[Future[T], Callable[[], None]]:
    outcome: Future[T] = Future()
    scope = anyio.CancelScope()

    async def run() -> None:
        try:
            with scope:
                outcome.set_result(await job())
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            outcome.set_exception(
                ConfigError("This work was cancelled, or its event loop has ended.")
            )

    loop: Any = anyio.lowlevel.current_token().native_token
    if hasattr(loop, "create_task"):
        task = loop.create_task(run())
        _background.add(task)  # asyncio holds its tasks only weakly
        task.add_done_callback(_background.discard)
    else:
        import trio

        trio.lowlevel.spawn_system_task(run, context=copy_context())
    return outcome, _callable_from_any_thread(scope.cancel)
