"""`ai.around` and `Runtime(around=...)`, and the budget of a whole runtime."""

import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import Replies, Slow, both, contents, last_line

import ail
from ail.testing import ScriptedAgent


def plain(call, proceed):
    return proceed(call)


async def awaiting(call, proceed):
    return await proceed(call)


async def forgetful(call, proceed):
    return proceed(call)


def redact(call, proceed):
    return proceed(call.map_text(lambda text: re.sub(r"\S+@\S+\w", "<email>", text)))


def add(a: int, b: int) -> int:
    return a + b


@pytest.mark.parametrize("hook", [plain, awaiting, forgetful, lambda c, p: awaiting(c, p)])
@both
async def test_a_hook_that_only_proceeds_changes_nothing(hook):
    agent = ScriptedAgent(ask="one two", act=[("add", {"a": 1, "b": 2}), "3"])
    ai = ail.AsyncRuntime(agent, around=[hook])
    async with ai.around(hook), ai.context(tools=[add]) as chat, ai.timeout(30):
        assert await ai.ask("x") == "one two"
        assert [piece async for piece in ai.stream("x")] == ["one ", "two"]
        assert (await ai.act("x", max_steps=2)).calls[0].result == 3
        assert contents(chat)[:2] == ["x", "one two"]
    assert await ai.ask("x") == "one two"


@both
async def test_hooks_see_every_call_in_the_order_that_they_nest():
    seen = []

    def noting(name):
        def note(call, proceed):
            result = proceed(call)
            seen.append((name, call.kind, call.user, getattr(result, "text", result)))
            return result

        return note

    replies = Replies("Hm.", "true", '{"tool": "add", "args": {"a": 1, "b": 2}}')
    ai = ail.AsyncRuntime(replies, around=[noting("runtime")])
    async with ai.context(user="ann", tools=[add]), ai.around(noting("block")):
        await ai.judge("x"), await ai.act("x"), await ai.memory.save("x")
    assert [name for name, *_ in seen] == ["block", "runtime"] * 4
    assert [each[1:] for each in seen[::2] if each[3] in ("Hm.", "true", 3)] == [
        ("model", "ann", "Hm."),
        ("model", "ann", "true"),
        ("tool", "ann", 3),
    ]


@both
async def test_redaction_reaches_all_that_is_sent_and_nothing_that_is_kept():
    def look_up(address: str) -> str:
        return f"{address} is also bo@example.test"

    agent = ScriptedAgent(
        ask="ok", compact="gist", act=[("look_up", {"address": "al@example.test"}), "done"]
    )
    ai = ail.AsyncRuntime(agent, around=[redact])
    async with ai.context(system="Serve al@example.test", tools=[look_up]) as chat:
        await chat.remember("al@example.test")
        await ai.ask("I am al@example.test")
        assert [piece async for piece in ai.stream("al@example.test")] == ["ok"]
        result = await ai.act("Find al@example.test", max_steps=2)
        assert contents(chat)[1] == "I am al@example.test"
        await chat.compact()
    assert result.calls[0].args == {"address": "al@example.test"}
    assert ("<email>" in str(agent.calls), "@" in str(agent.calls)) == (True, False)


@both
async def test_a_hook_may_answer_change_a_tools_arguments_or_raise():
    def steer(call, proceed):
        if call.kind == "model":
            return "cached" if call.request.operation == "ask" else proceed(call)
        if call.args["a"] < 0:
            raise ail.ToolError("No negative numbers.")
        call.args["b"] = 10
        return proceed(call)

    agent = ScriptedAgent(act=[("add", {"a": -1, "b": 2}), ("add", {"a": 1, "b": 2}), "done"])
    ai = ail.AsyncRuntime(agent)
    async with ai.around(steer), ai.context(tools=[add]):
        async with ai.budget(calls=0):
            assert [await ai.ask("x"), *[piece async for piece in ai.stream("x")]] == ["cached"] * 2
        calls = (await ai.act("x", max_steps=3)).calls
    assert [(use.result, use.error) for use in calls] == [
        (None, "No negative numbers."),
        (11, None),
    ]


@both
async def test_a_guardrail_may_ask_the_model_and_hold_a_stream_back():
    agent = ScriptedAgent(ask=["you fool", "good day"], judge=lambda call: "fool" in call.prompt)
    ai = ail.AsyncRuntime(agent)

    async def guard(call, proceed):
        call.emit = None
        reply = await proceed(call)
        if await ai.judge("Is this rude? {text}", text=reply.text):
            raise PermissionError
        return reply

    pieces = []
    async with ai.context() as chat, ai.around(guard):
        with pytest.raises(PermissionError):
            async for piece in ai.stream("x"):
                pieces.append(piece)
        assert (pieces, await ai.ask("y"), contents(chat)) == ([], "good day", ["y", "good day"])


async def test_a_blocking_hook_keeps_the_loop_free_and_its_call_can_be_cancelled():
    threads, agent = [], Slow(60)

    def note(call, proceed):
        threads.append(threading.current_thread())
        return proceed(call)

    task = asyncio.create_task(ail.AsyncRuntime(agent, around=[note]).ask("x"))
    assert await asyncio.to_thread(agent.started.wait, 10)
    task.cancel()
    await asyncio.wait([task], timeout=10)
    assert (task.cancelled(), agent.cancelled.is_set()) == (True, True)
    assert threads != [threading.current_thread()]


def test_a_blocking_hook_and_its_tool_stay_on_a_sync_callers_thread():
    ai = ail.Runtime(ScriptedAgent(act=("where", {})), around=[plain])

    @ai.tool
    def where():
        return threading.get_ident()

    assert ai.act("x").calls[0].result == threading.get_ident()


def test_a_job_knows_a_reply_by_what_its_hook_sent(tmp_path):
    with ail.Runtime(agent := Replies(last_line), store=tmp_path / "a.db") as ai:
        for change, paid in ((str.upper, 1), (str.upper, 1), (str.lower, 2)):
            with ai.around(lambda call, proceed: proceed(call.map_text(change))):  # noqa: B023
                assert list(ai.map(ai.ask, ["Row"], job="j")) == [change("Row")]
            assert len(agent.sent) == paid


def test_a_run_is_not_resumed_without_the_hook_or_the_agent_that_it_began_with(tmp_path):
    own, other = Replies("own"), ScriptedAgent(ask=[OSError(), "other"])
    with ail.Runtime(own, store=tmp_path / "a.db") as ai:

        @ai.skill(durable=True)
        def write():
            return ai.ask("al@example.test")

        with pytest.raises(ail.AgentError), ai.around(redact), ai.context(agent=other):
            write()
        for partly in (ai.around(redact), ai.context(agent=other)):
            with partly:
                assert isinstance(ai.resume()[0], ail.ConfigError)
        with ai.around(redact), ai.context(agent=other):
            assert (ai.resume(), own.sent) == (["other"], [])


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (lambda call: call, r"function of \(call, proceed\)"),
        ("redact", r"function of \(call, proceed\)"),
        (lambda call, proceed: None, "must return"),
        (lambda call, proceed: proceed(call.request), "takes the call"),
        (lambda call, proceed: call.args, "This is a model call"),
    ],
)
def test_misuse(hook, message):
    with pytest.raises(ail.ConfigError, match=message):
        ail.Runtime(Replies("ok"), around=[hook]).ask("x")


def test_no_thread_escapes_a_runtimes_budget():
    agent, other, budget = Replies("ok"), Replies("ok"), ail.Budget(calls=3)
    ai = ail.Runtime(agent, budget=budget)
    with ThreadPoolExecutor(8) as pool:
        errors = [each.exception() for each in [pool.submit(ai.ask, "x") for _ in range(20)]]
    assert (sum(isinstance(e, ail.BudgetError) for e in errors), len(agent.sent)) == (17, 3)
    with pytest.raises(ail.BudgetError), ai.context(agent=other, fresh=True), ai.budget(calls=9):
        ai.ask("x")
    assert (budget.calls, other.sent) == (3, [])


def test_a_runtimes_budget_is_checked_at_once_and_counts_once():
    for budget, message in ((3, r"ail\.Budget"), (ail.Budget(tokens=5), "does not report")):
        with pytest.raises(ail.ConfigError, match=message):
            ail.Runtime(Replies("ok"), budget=budget)
    with (budget := ail.Budget()):
        ail.Runtime(Replies("ok"), budget=budget).ask("x")
    assert budget.calls == 1
