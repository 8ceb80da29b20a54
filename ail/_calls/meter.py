"""Puts one model call through the budgets and the rate limit."""

from contextvars import ContextVar
from typing import Protocol

from ail._calls.budget import BUDGETS, Charge, Spend, unmeasurable
from ail._calls.rate import BEFORE_RETRY, RateLimiter
from ail._data.errors import AgentError
from ail._data.messages import Reply, Request, Usage, estimate_tokens
from ail.agents._base import ChatAgent, Emit, respond

PAUSE_AFTER_429 = 1.0


class Ledger(Protocol):
    """A budget that several processes share."""

    async def admit(self) -> None: ...
    async def add(self, spend: Spend) -> None: ...


SHARED_LEDGER: ContextVar[Ledger | None] = ContextVar("ail.ledger", default=None)


async def metered(
    agent: ChatAgent, limiter: RateLimiter | None, request: Request, emit: Emit | None
) -> Reply:
    texts = (request.system, *(message.content for message in request.history + request.turns))
    expected = sum(map(estimate_tokens, texts)) + (
        estimate_tokens(str(request.tools)) if request.tools else 0
    )
    charge = Charge(agent, request.operation, request.model or agent.model, expected)
    is_nested, ledger = BEFORE_RETRY.get() is not None, SHARED_LEDGER.get()

    async def before_retry(requested: float | None) -> None:
        if limiter is not None:
            await (limiter.take(expected) if requested is None else limiter.slow_down(requested))

    # A call made from inside an agent must not wait for the call that it is part of.
    await charge.admit(may_wait=not is_nested)
    used: Usage | None = None
    model, token = "", BEFORE_RETRY.set(before_retry)
    try:
        if limiter is not None:
            await limiter.take(expected)
        if ledger is not None:
            await ledger.admit()
        used = Usage(expected)  # what a call that is cancelled from here on has probably cost
        reply = await respond(agent, request, emit)
        used, model = reply.usage or Usage(expected, estimate_tokens(reply.text)), reply.model
    except AgentError as error:
        used = Usage() if error.status not in (None, 200) else used
        if error.status == 429 and limiter is not None:
            await limiter.slow_down(PAUSE_AFTER_429)
        raise
    finally:
        BEFORE_RETRY.reset(token)
        spend = charge.settle(used, model)
    if ledger is not None:
        await ledger.add(spend)
    if limiter is not None:
        await limiter.settle(expected, used.input_tokens + used.output_tokens)
    if reply.usage is None and any(budget.needs_usage for budget in BUDGETS.get()):
        raise unmeasurable(agent)
    return reply
