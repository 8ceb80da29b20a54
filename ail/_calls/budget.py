"""`budget`: caps on what the model calls in a block may use, and a tally of what they did."""

import math
import os
from collections.abc import Iterable
from typing import NamedTuple, Self

from ail._calls.prices import Prices, check_prices, cost_of
from ail._calls.tracing.spans import ActiveSpan
from ail._concurrency.after_fork import ProcessLock, in_child
from ail._concurrency.execution import wait
from ail._concurrency.future import Future
from ail._data.errors import BudgetError, ConfigError
from ail._data.messages import Usage
from ail._scope import SharedBlock
from ail.agents._base import ChatAgent

ASSUMED_OUTPUT_TOKENS = 1_000  # until a first reply shows what to expect

_LOCK = ProcessLock()  # one for all, so that nested budgets admit a call together or not at all


class Spend(NamedTuple):
    calls: float = 0
    tokens: float = 0
    cost: float = 0

    def plus(self, other: "Spend", sign: int = 1) -> "Spend":
        return Spend(*(mine + sign * theirs for mine, theirs in zip(self, other, strict=True)))


def spent_error(spent: Spend, caps: Spend) -> BudgetError | None:
    for name, used, cap in zip(Spend._fields, spent, caps, strict=True):
        if used >= cap:
            return BudgetError(
                f"The budget of {name}={cap:g} is spent ({used:g} used). Raise it to go on."
            )
    return None


class Budget(SharedBlock):
    """`calls`, `tokens` and `cost` are what has been used so far, and `by_operation` divides it.

    `usage` divides the tokens by kind, and `unfinished` is the part spent on calls that gave no
    reply, which is partly an estimate. `cost` is None unless the budget has a `cost` cap or
    `prices`. Tasks and threads that enter one budget share its caps.
    """

    _listed_in = "budgets"

    def __init__(
        self,
        calls: int | None = None,
        tokens: int | None = None,
        cost: float | None = None,
        prices: Prices | None = None,
    ) -> None:
        for name, cap, kind in (
            ("calls", calls, int),
            ("tokens", tokens, int),
            ("cost", cost, int | float),
        ):
            if cap is not None and (type(cap) is bool or not isinstance(cap, kind) or not cap >= 0):
                raise ConfigError(f"`{name}` must be a number from 0 up, not {cap!r}.")
        check_prices(prices)
        self.caps = Spend(*(math.inf if cap is None else cap for cap in (calls, tokens, cost)))
        self.prices = prices
        self.is_priced = cost is not None or prices is not None
        self.needs_usage = tokens is not None or cost is not None
        self.by_operation: dict[str, Spend] = {}
        self.usage = Usage()
        self._spent = self._expected = self.unfinished = Spend()
        self._longest_output: int | None = None
        self._waiting: dict[Future[None], None] = {}
        in_child(self, Budget._forget_calls_in_flight)

    def _forget_calls_in_flight(self) -> None:
        """They never end in a forked child, so nothing there may wait for them."""
        self._expected, self._waiting = Spend(), {}

    @property
    def calls(self) -> int:
        return int(self._spent.calls)

    @property
    def tokens(self) -> int:
        return int(self._spent.tokens)

    @property
    def cost(self) -> float | None:
        return self._spent.cost if self.is_priced else None

    def __repr__(self) -> str:
        rows = {"total": self._spent, **self.by_operation}
        rows |= {"unfinished": self.unfinished} if self.unfinished.calls else {}
        lines = [
            f"{name:<10}{spend.calls:>6g} calls{spend.tokens:>11,.0f} tokens"
            + (f"{spend.cost:>11.4f}" if self.is_priced else "")
            for name, spend in rows.items()
        ]
        if any(self.usage[2:]):
            split = (
                "input {:,} ({:,} read from the cache, {:,} written), output {:,} ({:,} thinking)"
            )
            sent, output, read, written, thinking, _ = self.usage
            lines.append(split.format(sent, read, written, output, thinking))
        return "\n".join(lines)

    def held_to(self, agent: ChatAgent, model: str = "") -> Self:
        """Itself, or ConfigError if its caps could not be held to with this agent."""
        self.measure(agent, (model or agent.model,), Usage())
        return self

    def measure(self, agent: ChatAgent, models: tuple[str, ...], usage: Usage) -> Spend:
        """Tokens and cost. Raises ConfigError if a cap could not be held to with this agent."""
        if self.needs_usage and "usage" not in agent.features:
            raise unmeasurable(agent)
        cost = cost_of(usage, models, agent.provider, self.prices) if self.is_priced else 0
        return Spend(0, usage.input_tokens + usage.output_tokens, cost)

    def _add(self, operation: str, spend: Spend) -> None:
        self._spent = self._spent.plus(spend)
        self.by_operation[operation] = self.by_operation.get(operation, Spend()).plus(spend)

    def _is_crowded(self, expected: Spend) -> bool:
        """Whether this call and those in flight would together pass a cap."""
        total = self._spent.plus(self._expected).plus(expected)
        return self._expected.calls > 0 and (
            total.tokens > self.caps.tokens or total.cost > self.caps.cost
        )

    def _wake_next(self) -> None:
        if self._waiting:
            del self._waiting[first := next(iter(self._waiting))]
            first.set_result(None)

    def _open(self) -> ActiveSpan:
        return ActiveSpan("block", "budget").open()

    def _close(self, opened: ActiveSpan, error: BaseException | None) -> None:
        opened.close(error)


def unmeasurable(agent: ChatAgent) -> ConfigError:
    return ConfigError(
        f"{agent.model or 'This agent'} does not report its tokens, so a cap on tokens or cost "
        "cannot be held to. Cap `calls` instead."
    )


class Charge:
    """One model call, against every budget in force."""

    def __init__(
        self,
        budgets: Iterable[Budget],
        agent: ChatAgent,
        operation: str,
        model: str,
        input_tokens: int,
    ) -> None:
        self._agent, self._operation, self._model = agent, operation, model
        self._expected: dict[Budget, Spend] = {}
        self._process = os.getpid()
        for budget in budgets:
            output = (
                ASSUMED_OUTPUT_TOKENS if budget._longest_output is None else budget._longest_output
            )
            self._expected[budget] = budget.measure(
                agent, (model,), Usage(input_tokens, output)
            )._replace(calls=1)

    async def admit(self, may_wait: bool) -> None:
        """Count the call, or raise BudgetError. Near a cap, calls wait to go one at a time."""
        queued_at: list[Budget] = []
        turn: Future[None] = Future()
        try:
            while True:
                with _LOCK:
                    for budget in self._expected:
                        if error := spent_error(budget._spent, budget.caps):
                            raise error
                    crowded = [
                        b
                        for b, spend in self._expected.items()
                        if may_wait and b._is_crowded(spend)
                    ]
                    if not crowded:
                        for budget, spend in self._expected.items():
                            budget._expected = budget._expected.plus(spend)
                            budget._add(self._operation, Spend(calls=1))
                        return
                    if queued_at and queued_at[-1] is not crowded[0]:
                        queued_at[-1]._wake_next()
                    queued_at.append(crowded[0])
                    crowded[0]._waiting[turn := Future()] = None
                await wait(turn)
        finally:
            with _LOCK:
                for budget in queued_at[-1:]:  # there may be room, or an error, for the next too
                    budget._waiting.pop(turn, None)
                    budget._wake_next()

    def settle(self, usage: Usage | None, model: str, is_unfinished: bool = False) -> Spend:
        """Replace what was expected by what was used, which is None if the call was never made.

        Returns that, at the highest price given.
        """
        calls, usage = (-1, Usage()) if usage is None else (0, usage)
        used = dict.fromkeys(self._expected, Spend(0, usage.input_tokens + usage.output_tokens))
        try:
            for budget in used:
                used[budget] = budget.measure(
                    self._agent, (model or self._model, self._model), usage
                )
        finally:
            with _LOCK:
                for budget, spend in used.items():
                    if self._process == os.getpid():  # else a fork has dropped what was expected
                        budget._expected = budget._expected.plus(self._expected[budget], -1)
                    budget._add(self._operation, spend._replace(calls=calls))
                    budget.usage = budget.usage.plus(usage)
                    if is_unfinished and spend.tokens:
                        budget.unfinished = budget.unfinished.plus(spend._replace(calls=1))
                    if usage.output_tokens:
                        budget._longest_output = max(
                            budget._longest_output or 0, usage.output_tokens
                        )
                    budget._wake_next()
        return max(used.values(), default=Spend())
