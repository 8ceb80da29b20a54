"""Puts one model call through the budgets and the rate limit."""

from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any, Protocol

import anyio

from ail._calls.budget import Budget, Charge, Spend, unmeasurable
from ail._calls.call import Call, Handler
from ail._concurrency.deadline import DEADLINE
from ail._concurrency.execution import on_loop_without_deadline
from ail._data.errors import AgentError
from ail._data.messages import Reply, Usage, estimate_tokens
from ail._scope import ScopeChange, scope

PAUSE_AFTER_429 = 1.0


class Ledger(Protocol):
    """A budget that several processes share."""

    async def admit(self) -> None: ...
    async def add(self, spend: Spend) -> None: ...


def metered(call: Call, proceed: Handler) -> Awaitable[Any]:
    settings, budgets = call.settings, scope().budgets
    if call.kind != "model" or not (budgets or settings.budgets or settings.limiter):
        return proceed(call)
    return _metered(call, proceed, (*settings.budgets, *budgets))


async def _metered(call: Call, proceed: Handler, budgets: tuple[Budget, ...]) -> Reply:
    agent, limiter, request = call.settings.agent, call.settings.limiter, call.request
    messages = request.history + request.turns
    texts = (
        request.system,
        *(message.content for message in messages),
        *(each.arguments for message in messages for each in message.tool_calls),
        str(request.tools or ""),
    )
    expected = sum(map(estimate_tokens, texts))
    charge = Charge(budgets, agent, request.operation, request.model or agent.model, expected)
    is_nested = scope().before_retry is not None
    ledger: Ledger | None = scope().ledger

    async def before_retry(requested: float | None) -> None:
        if limiter is not None:
            await (limiter.take(expected) if requested is None else limiter.slow_down(requested))

    # A call made from inside an agent must not wait for the call that it is part of.
    await charge.admit(may_wait=not is_nested)
    used: Usage | None = None
    reported: list[Usage] = []
    pieces: list[str] = []
    if (emit := call.emit) is not None:

        def counted(piece: str) -> None:
            pieces.append(piece)
            emit(piece)

        call = replace(call, emit=counted)
    change = ScopeChange(before_retry=before_retry, unfinished_usage=reported)
    try:
        if limiter is not None:
            await limiter.take(expected)
        if ledger is not None:
            await ledger.admit()
        used = Usage(expected)  # what a call that is cancelled from here on has probably cost
        reply: Reply = await proceed(call)
    except BaseException as error:
        change.undo()
        status = error.status if isinstance(error, AgentError) else None
        if pieces or reported:
            used = _broken_off(reported or [Usage()], expected)
            used = used._replace(
                output_tokens=used.output_tokens or estimate_tokens("".join(pieces))
            )
        elif status not in (None, 200):
            used = Usage()
        spend = charge.settle(used, "", is_unfinished=True)
        if ledger is not None and (pieces or reported) and not isinstance(error, GeneratorExit):
            with suppress(Exception):  # the first error is the one to raise
                await on_loop_without_deadline(_add_regardless, ledger, spend)
        if status == 429 and limiter is not None:
            await limiter.slow_down(PAUSE_AFTER_429)
        raise
    change.undo()
    used = reply.usage or Usage(expected, _written(reply))
    if reported:  # tries that broke off before this one
        used = used.plus(_broken_off(reported, expected))
    spend = charge.settle(used, reply.model)
    if ledger is not None:
        await ledger.add(spend)
    if limiter is not None:
        await limiter.settle(expected, used.input_tokens + used.output_tokens)
    if reply.usage is None and any(budget.needs_usage for budget in budgets):
        raise unmeasurable(agent)
    return reply


def _broken_off(reported: list[Usage], expected: int) -> Usage:
    """Their sum, with the expected input for each that ended before its input was counted."""
    filled = (each._replace(input_tokens=each.input_tokens or expected) for each in reported)
    return reduce(Usage.plus, filled)


def _written(reply: Reply) -> int:
    return sum(map(estimate_tokens, (reply.text, *(call.arguments for call in reply.tool_calls))))


async def _add_regardless(ledger: Ledger, spend: Spend) -> None:
    """Add to the ledger even after a cancellation or the deadline."""
    token = DEADLINE.set(None)
    try:
        with anyio.CancelScope(shield=True):
            await ledger.add(spend)
    finally:
        DEADLINE.reset(token)
