"""`ai.around`: users' functions as layers of the chain."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context, copy_context
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from ail._calls.cache.layer import Served
from ail._calls.call import Call, Handler
from ail._concurrency.execution import (
    adopt,
    blocking,
    can_block,
    current_portal,
    drive,
    gather,
    is_async,
    on_loop,
)
from ail._concurrency.future import Future
from ail._concurrency.iterators import END, Channel
from ail._data.errors import AgentError, BudgetError, CancelError, ConfigError
from ail._data.messages import Reply
from ail._scope import ScopeChange, SharedBlock, scope
from ail.agents._base import Emit

Around = Callable[[Call, Callable[[Call], Any]], Any]
"""`function(call, proceed)`, blocking or async. It returns `proceed(call)`, or its own answer."""


class Hook(SharedBlock):
    """A block in which every model and tool call goes through a function."""

    _listed_in = "hooks"

    def __init__(self, function: Around) -> None:
        try:
            inspect.signature(function).bind(None, None)
        except (TypeError, ValueError):
            raise ConfigError(
                f"A hook is a function of (call, proceed), not {function!r}."
            ) from None
        self.function = function
        self.name = str(getattr(function, "__qualname__", type(function).__name__))
        self.awaits = is_async(function)


def hooked(call: Call, proceed: Handler) -> Awaitable[Any]:
    """The runtime's hooks are outermost, and then come those of the blocks, as they nest."""
    now = scope()
    if not (now.hooks or call.settings.hooks) or call.kind not in ("model", "tool"):
        return proceed(call)
    hooks = [hook for hook in (*call.settings.hooks, *now.hooks) if hook not in now.busy_hooks]
    # A copy, so that what a hook changes is not in the record, nor changed twice in a re-ask.
    inputs = copy(call.inputs) if call.kind == "model" else deepcopy(call.inputs)
    call = replace(call, inputs=inputs)
    return _through(hooks, _heard_once(call, call.emit, proceed) if call.emit else proceed, call)


def _heard_once(call: Call, emit: Emit, proceed: Handler) -> Handler:
    """Watch the call's `emit`, so that no second reply follows text that the reader has had."""
    has_proceeded = has_emitted = False

    def watch(piece: str) -> None:
        nonlocal has_emitted
        has_emitted |= has_proceeded and bool(piece)
        emit(piece)

    def checked(call: Call) -> Awaitable[Any]:
        nonlocal has_proceeded
        if has_emitted and call.emit:
            raise ConfigError(
                "A hook called `proceed` again after a stream's reader had been given text. To "
                "choose between replies, set `call.emit = None` first."
            )
        has_proceeded = True
        return proceed(call)

    call.emit = watch
    return checked


async def _through(hooks: Sequence[Hook], last: Handler, call: Call) -> Any:
    if not isinstance(call, Call):
        raise ConfigError(f"`proceed` takes the call, not a {type(call).__name__}.")
    if not hooks:
        return await last(call)
    hook, now = hooks[0], scope()
    # The hook's own ai.* calls skip it, and are no part of the history or of a durable run.
    own = {
        "busy_hooks": (*now.busy_hooks, hook),
        "conversations": {key: c.branch(records=False) for key, c in now.conversations.items()},
        "journal": now.journal if now.journal and now.journal.knows_requests else None,
        "position": None,
        "attempt": None,
    }

    served, asked, outer = Served(), 0, call.repeats

    async def proceed(call: Call) -> Any:
        nonlocal asked
        call = replace(call, repeats=(*outer, asked)) if isinstance(call, Call) else call
        asked += 1
        try:
            with ScopeChange(served=(*now.served, served), **{n: getattr(now, n) for n in own}):
                return await _through(hooks[1:], last, call)
        except Exception:
            asked -= 1  # so that a rerun finds the reply at its first try
            raise

    try:
        with ScopeChange(**own):
            if hook.awaits:
                result = await on_loop(hook.function, call, proceed)
            else:
                result = await _call_blocking(hook, call, proceed)
            while inspect.iscoroutine(result):  # as from a `return proceed(call)` with no `await`
                result = await on_loop(lambda: result)  # noqa: B023
    except Exception as error:
        is_verdict = not isinstance(error, AgentError | BudgetError | CancelError | TimeoutError)
        if is_verdict and call.kind == "model":
            served.forget()  # the hook would fail on the same reply for ever
        raise
    if call.kind == "tool" or isinstance(result, Reply):
        return result
    if not isinstance(result, str):
        raise ConfigError(
            f"The hook {hook.name} must return `proceed(call)`, a str or a Reply for a model's "
            f"call, not {type(result).__name__}."
        )
    return Reply(result)


async def _call_blocking(hook: Hook, call: Call, proceed: Handler) -> Any:
    """Call a plain function, whose `proceed` blocks for the result."""
    requests: Channel[tuple[Call, Context, Future[Any]]] = Channel()
    portal, is_over = current_portal() if can_block() else None, Future[None]()
    has_returned = False

    def wait_for(call: Call) -> Any:
        if has_returned:  # it was a lambda around an async function
            return proceed(call)
        if portal is not None:
            return drive(_awaited(proceed, call), portal)
        requests.put((call, copy_context(), outcome := Future[Any]()))
        is_over.add_done_callback(lambda _: outcome.set_exception(CancelError("The caller left.")))
        return outcome.result()

    async def run() -> Any:
        nonlocal has_returned
        result = await blocking(hook.function, call, wait_for, owner=hook)
        has_returned = True
        requests.end()
        return result

    async def serve() -> None:  # on the loop, so that cancelling the caller cancels the call
        while (request := await requests.get(timed=False)) is not END:
            await gather([partial(_answer, proceed, *request)], isolated=True)

    try:
        return await run() if portal is not None else (await gather([run, serve]))[0]
    finally:
        is_over.set_result(None)


async def _awaited(proceed: Handler, call: Call) -> Any:
    return await proceed(call)


async def _answer(proceed: Handler, call: Call, scopes: Context, outcome: Future[Any]) -> None:
    adopt(scopes)
    try:
        outcome.set_result(await proceed(call))
    except Exception as error:
        outcome.set_exception(error)
