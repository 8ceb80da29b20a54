"""One block object in several tasks, blocks across a fork, and visitors without a name."""

import os

import anyio
import pytest
from support import Replies, Slow, both, last_line, python, replying

import ail


async def together(*jobs):
    async with anyio.create_task_group() as group:
        for job in jobs:
            group.start_soon(job)


async def test_tasks_that_share_a_budget_keep_their_own_outer_budgets():
    ai = ail.AsyncRuntime(Slow(0.01))
    shared, billed = ai.budget(calls=10), []

    async def request():
        async with ai.budget(calls=2) as own:
            async with shared, shared:
                await ai.ask("inside")
            await ai.ask("after")
            with pytest.raises(ail.BudgetError):
                await ai.ask("over")
        billed.append(own.calls)

    await together(request, request)
    assert (billed, shared.calls) == ([2, 2], 2)


def test_a_budget_entered_twice_holds_until_its_outer_block_ends():
    ai = replying("ok")
    with ai.budget(calls=1) as budget:
        with budget:
            ai.ask("x")
        with pytest.raises(ail.BudgetError):
            ai.ask("x")
    assert ai.ask("x") == "ok"


async def test_each_entry_of_a_timeout_has_its_own_deadline():
    ai = ail.AsyncRuntime(Slow(0))
    shared, ended = ai.timeout(0.05), []

    async def request():
        with pytest.raises(ail.TimeoutError):
            async with shared, shared:
                await anyio.sleep_forever()
        ended.append(await ai.ask("after"))

    await together(request, request)
    assert ended == ["after"] * 2


async def test_a_shared_trace_shows_no_request_the_calls_of_another():
    ai = ail.AsyncRuntime(Slow(0.01))
    shared, seen = ai.trace(), {}

    async def request(name):
        async with ai.trace() as own:
            async with shared, shared:
                await ai.ask(name)
            await ai.ask(name * 2)
        seen[name] = [call.output for call in own.calls]

    await together(lambda: request("a"), lambda: request("b"))
    assert seen == {"a": ["a", "aa"], "b": ["b", "bb"]}
    assert sorted(call.output for call in shared.calls) == ["a", "b"]


async def test_a_block_that_holds_one_entrys_data_admits_one_task(tmp_path):
    async with ail.AsyncRuntime(Slow(0), store=tmp_path / "s.db") as ai:
        for block in (ai.context(id="c"), ai.parallel(), next(iter(ai.retry()))):
            outcomes = []

            async def request(block=block, outcomes=outcomes):
                try:
                    async with block:
                        await anyio.sleep(0.01)
                    outcomes.append("ran")
                except ail.ConfigError:
                    outcomes.append("refused")

            await together(request, request)
            assert outcomes == ["refused", "ran"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("rate", [None, "1/s"])
def test_a_forked_child_does_not_wait_for_the_parents_threads(rate):
    printed = python(f"""
        import os, signal, threading, time, warnings
        import ail, tqdm
        from ail._data.bytecode import PARSING
        from ail._calls import budget

        warnings.simplefilter("ignore")
        parent, held = os.getpid(), threading.Event()

        class Agent(ail.agents.ChatAgent):
            features = frozenset(["usage"])
            async def complete(self, request):
                if os.getpid() == parent:
                    await __import__("anyio").sleep(60)
                return ail.agents.Reply("ok", usage=ail.agents.Usage(1, 1))

        ai = ail.Runtime(Agent(), rate={rate!r})
        cap = ai.budget(tokens=1500)

        def call():
            with cap:
                return ai.ask("x")

        def hold():
            with budget._LOCK, PARSING, tqdm.std.TqdmDefaultWriteLock.th_lock:
                held.set()
                time.sleep(60)

        for target in (call, lambda: ai.ask("x"), hold):
            threading.Thread(target=target, daemon=True).start()
            time.sleep(0.2)
        held.wait()
        if os.fork() == 0:
            signal.alarm(30)
            with ai.retry():
                print(*ai.map(lambda _: call(), [1], progress=True), flush=True)
            os._exit(0)
        os.wait()
        os._exit(0)
    """)
    assert printed == "ok\n"


def test_a_progress_bar_needs_no_price(capsys):
    class Renamed(ail.agents.ChatAgent):
        model, features = "gpt-4o-mini", frozenset(["usage", "model"])

        async def complete(self, request):
            return ail.agents.Reply("ok", usage=ail.agents.Usage(1, 1))

    ai = ail.Runtime(Renamed())
    with ai.context(model="in-house"):
        assert list(ai.map(ai.ask, ["a", "b"], progress=True)) == ["ok", "ok"]
    assert "2 calls, 4 tokens]" in capsys.readouterr().err


@both
async def test_visitors_without_a_name_share_nothing(tmp_path):
    async with ail.AsyncRuntime(Replies(last_line), store=tmp_path / "s.db") as ai:
        with pytest.raises(ail.ConfigError, match="`user` is None"):
            async with ai.context(user=None, id="chat"):
                pass
        with pytest.raises(ail.ConfigError, match="`user` is None"):
            ai.conversation(user=None, id="chat")
        async with ai.context(user=None), ai.context(system="Be brief."):
            assert await ai.ask("hi") == "hi"
            with pytest.raises(ail.ConfigError, match="`user` is None"):
                ai.conversation(id="chat")
            with pytest.raises(ail.ConfigError, match="`user` is None"):
                ai.map(str, [1], job="j")
            with pytest.raises(ail.ConfigError, match="outside any user"):
                await ai.memory.save("secret")
            assert await ai.conversation(user="ada", id="chat").ask("named") == "named"
        async with ai.context(user="ada"), ai.context(user=None, id="chat"):
            assert ai.user == "ada"
        async with ai.context(id="chat"):
            assert await ai.ask("on purpose") == "on purpose"


def test_visitors_without_a_name_do_not_share_an_agents_own_history():
    class Remembers:
        def send(self, message):
            return "ok"

    with pytest.raises(ail.ConfigError, match="`user` is None"):
        ail.Runtime(Remembers()).conversation(user=None)
