import contextlib
import itertools
import time

import anyio
import pytest
from support import Replies, Slow, both
from wire import URL, completion, failure

import ail
from ail.agents import ChatAgent, FallbackAgent, OpenAIAgent, Reply, Usage
from ail.testing import ScriptedAgent


class Metered(ChatAgent):
    features = frozenset({"usage", "model"})
    model, provider = "gpt-4o-mini", "openai"

    def __init__(self, usage=(10, 90)):
        self.usage, self.times, self.running, self.peak = usage and Usage(*usage), [], 0, 0

    async def complete(self, request):
        self.times.append(time.monotonic())
        self.running += 1
        self.peak = max(self.peak, self.running)
        await anyio.sleep(0.002)
        self.running -= 1
        return Reply("ok", usage=self.usage)


@both
async def test_budgets_nest_span_runtimes_and_count_re_asks_and_votes():
    ai, other = ail.AsyncRuntime(Replies("hm", "true")), ail.AsyncRuntime(Metered())
    async with ai.budget() as outer:
        await ai.judge("x")
        async with ai.budget(calls=4) as inner:
            await ai.conversation(votes=3).judge("x")
            await other.ask("x")
            with pytest.raises(ail.BudgetError, match="calls=4"):
                await ai.ask("x")
    assert (outer.calls, inner.calls, outer.cost) == (6, 4, None)
    assert (outer.by_operation["judge"].calls, outer.by_operation["ask"].tokens) == (5, 100)
    assert "judge" in repr(outer)


@both
async def test_calls_is_never_exceeded():
    ai = ail.AsyncRuntime(agent := Replies("ok"))
    async with ai.budget(calls=37):
        results = [r async for r in ai.map(ai.ask, ["x"] * 300, limit=100, return_exceptions=True)]
    assert len(agent.sent) == results.count("ok") == 37
    assert sum(isinstance(result, ail.BudgetError) for result in results) == 263


@both
async def test_tokens_and_cost_overshoot_by_at_most_one_call():
    for caps in ({"tokens": 5050}, {"cost": 5.05, "prices": (1000, 1000)}):
        ai = ail.AsyncRuntime(agent := Metered())
        async with ai.budget(tokens=10**6), ai.budget(**caps) as budget:
            _ = [r async for r in ai.map(ai.ask, ["x"] * 200, limit=100, return_exceptions=True)]
        assert budget.tokens == 5100
        assert agent.peak > 1


def test_prices():
    ai = ail.Runtime(Metered((1_000_000, 0)))
    with (
        ai.budget(cost=100) as published,
        ai.budget(prices={"gpt-4o-mini": (2, 0), "mine": (3, 0)}) as given,
    ):
        ai.ask("x")
        with pytest.raises(ail.ConfigError, match="No price is known for the model 'mine'"):
            ai.conversation(model="mine").ask("x")
    assert (published.cost, given.cost) == (pytest.approx(0.15), 2)
    with (
        ai.budget(prices=(1, 1)) as budget,
        ail.Runtime(FallbackAgent(Metered(), Metered())) as other,
    ):
        other.ask("x")
    assert budget.cost == pytest.approx(1e-4)


def test_a_cap_that_cannot_be_measured():
    plain = ail.Runtime(Replies("ok"))
    for caps in (
        {"tokens": 1},
        {"cost": 1, "prices": (1, 1)},
        {"calls": -1},
        {"calls": 1.5},
        {"prices": 3},
    ):
        with pytest.raises(ail.ConfigError):
            plain.budget(**caps)
    with pytest.raises(ail.ConfigError, match="No price"):
        ail.Runtime(ScriptedAgent()).budget(cost=1)
    silent = ail.Runtime(Metered(None))
    for ai in (plain, silent):
        with silent.budget(tokens=1000), pytest.raises(ail.ConfigError, match="does not report"):
            ai.ask("x")


def test_a_cancelled_call_is_charged_for_its_prompt():
    ai = ail.Runtime(Slow(100))
    with ai.budget() as budget, pytest.raises(ail.TimeoutError), ai.timeout(0.05):
        ai.ask("word " * 400)
    assert (budget.calls, 500 <= budget.tokens < 550) == (1, True)


def test_an_agent_that_calls_the_sdk_does_not_wait_for_itself():
    inner = ail.Runtime(Metered())

    class Outer(Metered):
        def complete(self, request):
            return Reply(inner.ask("x"), usage=Usage(1, 1))

    with inner.budget(tokens=500), inner.timeout("30s"):
        assert ail.Runtime(Outer()).ask("x") == "ok"


@both
async def test_a_rate_spaces_calls():
    for rate in ("50/s", "３０００ / MIN", ["9,000/s", "5k tokens/s"], "1m/h; 300,000 tokens/m"):
        ai = ail.AsyncRuntime(agent := Metered(), rate=rate)
        _ = [
            result
            async for result in ai.map(ai.ask, ["x"] * 9, limit=1 if "tok" in str(rate) else 9)
        ]
        assert agent.times[-1] - agent.times[0] >= 0.12


@pytest.mark.parametrize("rate", ["fast", "0/m", "5/fortnight", "", 500, []])
def test_a_bad_rate(rate):
    with pytest.raises(ail.ConfigError, match="not a rate"):
        ail.Runtime(Metered(), rate=rate)


@pytest.mark.parametrize("rate", [None, "1000/s"])
def test_everyone_slows_down_after_a_429(httpx2_mock, rate):
    times, count = [], itertools.count()

    def reply(request):
        times.append(time.monotonic())
        return completion() if next(count) else failure(429, headers={"retry-after": "0.6"})

    httpx2_mock.post(f"{URL}/chat/completions").side_effect = reply
    ai = ail.Runtime(OpenAIAgent("m", URL), rate=rate)

    def ask(n):
        while n and not (times and time.monotonic() > times[0] + 0.3):
            time.sleep(0.01)
        return ai.ask("x")

    assert list(ai.map(ask, range(4))) == ["ok"] * 4
    assert min(times[1:]) - times[0] >= 0.6


def test_a_429_from_any_agent_slows_the_runtime():
    limited = type("Limited", (Exception,), {"status_code": 429})
    ai, started = ail.Runtime(Replies(limited(), "ok"), rate="1000/s"), time.monotonic()
    with pytest.raises(ail.AgentError):
        ai.ask("x")
    assert ai.ask("x") == "ok"
    assert time.monotonic() - started >= 0.9


def test_a_call_that_times_out_in_line_costs_no_budget_and_no_turn():
    ai = ail.Runtime(Replies("r"), rate="2/s")
    with ai.budget() as budget:
        ai.ask("x")
        for _ in range(200):
            with contextlib.suppress(ail.TimeoutError), ai.timeout(0.001):
                ai.ask("x")
        with ai.timeout(20):
            ai.ask("x")
    assert budget.calls < 20
