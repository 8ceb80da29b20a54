"""Puts one model call through the budgets and the rate limit."""

from collections.abc import Awaitable
from typing import Any, Protocol

from ail._calls.budget import Budget, Charge, Spend, unmeasurable
from ail._calls.call import Call, Handler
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
    texts = (request.system, *(message.content for message in request.history + request.turns))
    expected = sum(map(estimate_tokens, texts)) + (
        estimate_tokens(str(request.tools)) if request.tools else 0
    )
    charge = Charge(budgets, agent, request.operation, request.model or agent.model, expected)
    is_nested = scope().before_retry is not None
    ledger: Ledger | None = scope().ledger

    async def before_retry(requested: float | None) -> None:
        if limiter is not None:
            await (limiter.take(expected) if requested is None else limiter.slow_down(requested))

    # A call made from inside an agent must not wait for the call that it is part of.
    await charge.admit(may_wait=not is_nested)
    used: Usage | None = None
    model, change = "", ScopeChange(before_retry=before_retry)
    try:
        if limiter is not None:
            await limiter.take(expected)
        if ledger is not None:
            await ledger.admit()
        used = Usage(expected)  # what a call that is cancelled from here on has probably cost
        reply: Reply = await proceed(call)
        used, model = reply.usage or Usage(expected, estimate_tokens(reply.text)), reply.model
    except AgentError as error:
        used = Usage() if error.status not in (None, 200) else used
        if error.status == 429 and limiter is not None:
            await limiter.slow_down(PAUSE_AFTER_429)
        raise
    finally:
        change.undo()
        spend = charge.settle(used, model)
    if ledger is not None:
        await ledger.add(spend)
    if limiter is not None:
        await limiter.settle(expected, used.input_tokens + used.output_tokens)
    if reply.usage is None and any(budget.needs_usage for budget in budgets):
        raise unmeasurable(agent)
    return reply
