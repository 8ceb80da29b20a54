"""The kinds of agent, and that nothing crosses between conversations that share one."""

import asyncio
import dataclasses
import random
import re
import sqlite3
import threading
import time
import types
from collections import deque, namedtuple

import anyio
import pytest
from support import Replies, both, last_line

import ail
from ail.agents import ChatAgent, Reply


class Resettable:
    """Keeps a history, and replies with all of it."""

    def __init__(self):
        self.history, self.log = [], []

    def send(self, message):
        self.history.append(message)
        self.log.append(message)
        return f"reply {len(self.log)}"

    def reset(self):
        self.history = []
        self.log.append("reset")


class Snapshotting(Resettable):
    def save(self):
        return {"history": self.history}

    def restore(self, snapshot):
        self.history = snapshot["history"]


class Complete(Snapshotting):
    def remember(self, content):
        self.history.append(f"memo {content}")
        self.log.append(f"remember {content}")

    def compact(self):
        self.history = [f"compacted {len(self.history)}"]

    def send(self, message):
        self.before = list(self.history)
        return super().send(message)


@pytest.mark.parametrize("agent", [None, object(), Resettable, type("A", (), {"send": 1})()])
def test_an_agent_needs_send(agent):
    with pytest.raises(ail.ConfigError):
        ail.Runtime(agent=agent)


@both
async def test_the_agent_is_wrapped_and_has_all_six_methods():
    class Slotted:
        __slots__ = ()

        def send(self, message):
            return message

    ai = ail.AsyncRuntime(Slotted())
    await ai.agent.remember("fact")
    snapshot = await ai.agent.save()
    await ai.agent.send("one")
    assert "one" in await ai.agent.send("two")
    await ai.agent.restore(snapshot)
    assert "two" not in await ai.agent.send("three")
    await ai.agent.compact()
    assert "[Summary" in await ai.agent.send("four")
    await ai.agent.reset()
    assert "fact" not in await ai.agent.send("five")


@both
async def test_a_resettable_agent_is_reset_around_each_call_and_sent_the_transcript():
    agent = Resettable()
    chat = ail.AsyncRuntime(agent).conversation(system="S", user="u")
    await chat.ask("one")
    await chat.ask("two")
    assert agent.log[3:] == [
        "reset",
        "system: S\nuser: one\nassistant: reply 2\nuser: two",
        "reset",
    ]


@both
async def test_a_snapshotting_agent_is_sent_only_what_is_new_and_is_put_back():
    agent = Complete()
    agent.history = ["its own"]
    chat = ail.AsyncRuntime(agent).conversation(system="S")
    await chat.ask("one")
    await chat.remember("fact")
    await chat.ask("two")
    assert agent.log == ["system: S\nuser: one", "remember fact", "user: two"]
    assert agent.before == ["its own", "system: S\nuser: one", "memo fact"]
    await chat.compact()
    await chat.ask("three")
    assert (agent.before, agent.log[-1]) == (["compacted 4", "memo fact"], "system: S\nuser: three")
    await chat.reset()
    await chat.ask("four")
    assert (agent.before, agent.log[-2:]) == ([], ["reset", "system: S\nuser: four"])
    assert agent.history == ["its own"]


def test_a_decision_stays_out_of_a_snapshot():
    class Judging(Complete):
        def send(self, message):
            super().send(message)
            return "true"

    agent = Judging()
    chat = ail.Runtime(agent).conversation()
    chat.judge("So?")
    chat.ask("Next")
    assert agent.before == []
    assert "[Note]\n[Condition]\nSo?" in agent.log[-1]


def test_a_failed_put_back_is_made_good_before_the_next_call():
    class Flaky(Complete):
        failures = 1

        def restore(self, snapshot):
            self.failures -= 1
            if self.failures == 0:
                raise OSError("busy")
            super().restore(snapshot)

    ai = ail.Runtime(agent := Flaky())
    with pytest.raises(ail.AgentError):
        ai.ask("secret")
    ai.ask("next")
    assert agent.before == []


def test_a_send_only_agent_may_not_serve_users_or_be_told_to_remember():
    class Hidden:
        def send(self, message):
            return message

        def remember(self, content):
            raise AssertionError("nothing could clear this")

    ai = ail.Runtime(Hidden())
    with pytest.raises(ail.ConfigError, match="stateless = True"):
        ai.conversation(user="u")
    chat = ai.conversation()
    chat.remember("fact")
    assert "fact" in chat.ask("x")


def test_the_shared_agent_view_is_refused_under_a_user():
    ai = ail.Runtime(Replies("r"))
    with ai.context(user="u"), pytest.raises(ail.ConfigError, match="everyone"):
        ai.agent.send("x")


@both
async def test_a_factory_makes_an_agent_for_each_call_and_they_run_together():
    made, together = [], threading.Barrier(2, timeout=30)

    class Fresh(Complete):
        def send(self, message):
            together.wait()
            return super().send(message)

    ai = ail.AsyncRuntime(agent_factory=lambda: made.append(Fresh()) or made[-1])
    async with ai.context(user="u") as ctx:
        await ctx.remember("fact")
        async with ai.parallel() as p:
            p.ask("a")
            p.ask("b")
    assert [agent.before for agent in made] == [["memo fact"]] * 2


def test_factory_misuse():
    shared = Resettable()
    ai = ail.Runtime(agent_factory=lambda: shared)
    ai.ask("one")
    with pytest.raises(ail.ConfigError, match="same object"):
        ai.ask("two")
    for options in (
        {"agent_factory": 1},
        {"agent_factory": object},
        {"agent": shared, "agent_factory": Resettable},
    ):
        with pytest.raises(ail.ConfigError):
            ail.Runtime(**options)


@both
async def test_a_chat_agent_gets_real_roles():
    class Roles(ChatAgent):
        features = frozenset({"model"})

        async def complete(self, request):
            return Reply(f"{request.model} {[m.role for m in request.messages]}")

    for ai in (ail.AsyncRuntime(Roles()), ail.AsyncRuntime(agent_factory=Roles)):
        chat = ai.conversation(model="m")
        await chat.ask("one")
        assert await chat.ask("two") == "m ['system', 'user', 'assistant', 'user']"


def test_cut_off_and_refused_replies_are_never_answers():
    class Ends(ChatAgent):
        def complete(self, request):
            word = request.turns[0].content
            return Reply("text", word) if word in ("length", "refusal") else word

    ai = ail.Runtime(Ends())
    with pytest.raises(ail.ParseError, match="cut off"):
        ai.ask("length")
    with pytest.raises(ail.AgentError, match="refused"):
        ai.ask("refusal")
    with pytest.raises(ail.AgentError, match="must return a Reply"):
        ai.ask("other")
    with pytest.raises(ail.ConfigError, match="must define"):
        ail.Runtime(ChatAgent()).ask("x")


@both
async def test_an_agents_exception_becomes_agent_error_so_the_fallback_works():
    failure = ConnectionError("bad key sk-abcdefghijklmnop")
    ai = ail.AsyncRuntime(Replies(failure, "basic", None, StopIteration()))
    with pytest.raises(ail.AIError) as caught:
        await ai.ask("deep")
    assert (type(caught.value), caught.value.__cause__) == (ail.AgentError, failure)
    assert "sk-abc" not in str(caught.value)
    assert await ai.ask("basic") == "basic"
    for _ in range(2):
        with pytest.raises(ail.AgentError):
            await ai.ask("x")


def test_a_locked_agent_that_calls_itself_is_refused():
    class Recursive(Resettable):
        def send(self, message):
            return ai.ask("again")

    ai = ail.Runtime(Recursive())
    with pytest.raises(ail.ConfigError, match="wait for itself"):
        ai.ask("x")


def test_the_lock_outlasts_a_timeout_its_runtime_and_its_loop():
    release = threading.Event()

    class Stuck(Resettable):
        def send(self, message):
            super().send(message)
            release.wait(60)
            return str(self.history)

    agent = Stuck()

    async def timed_out():
        ai = ail.AsyncRuntime(agent)
        with pytest.raises(ail.TimeoutError):
            async with ai.timeout(0.2):
                await ai.ask("secret")

    asyncio.run(timed_out())
    anyio.run(timed_out, backend="trio")
    assert len(agent.history) == 1
    release.set()
    assert "secret" not in ail.Runtime(agent).ask("next")


class Leaky:
    """Replies with every user's mark that it holds. Some sends are slow enough to be abandoned."""

    def __init__(self):
        self.history, self.inside, self.overlaps = [], 0, 0

    def start(self, message):
        self.inside += 1
        self.overlaps += self.inside > 1
        self.history.append(message)
        return 0.03 if last_line(message).startswith("slow") else 0

    def finish(self):
        self.inside -= 1
        return " ".join(re.findall(r"<\d+>", " ".join(self.history)))

    def send(self, message):
        time.sleep(self.start(message))
        return self.finish()

    def reset(self):
        self.history.clear()


class LeakySnapshots(Leaky):
    def save(self):
        return self.history

    def restore(self, snapshot):
        self.history = snapshot


class LeakyAsync(LeakySnapshots):
    async def send(self, message):
        try:
            await anyio.sleep(self.start(message))
        finally:
            reply = self.finish()
        return reply


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("kind", [Leaky, LeakySnapshots, LeakyAsync])
def test_500_conversations_over_one_stateful_agent_leak_nothing(kind, backend):
    agent, rng, timeouts, finished = kind(), random.Random(0), [], []
    ai = ail.AsyncRuntime(agent)

    async def converse(n):
        async with ai.context(user=str(n)):
            if n % 10 == 0:
                await anyio.sleep(n / 1000)
                try:
                    async with ai.timeout(rng.uniform(0.001, 0.02)):
                        await ai.ask(f"slow <{n}>")
                except ail.TimeoutError:
                    timeouts.append(n)
            for _ in range(2):
                assert set((await ai.ask(f"I am <{n}>")).split()) == {f"<{n}>"}
        finished.append(n)

    async def main():
        with pytest.raises(ail.TimeoutError):  # one that is certainly abandoned while it runs
            async with ai.timeout(0.02):
                await ai.ask("slow <999>")
        async with anyio.create_task_group() as group:
            for n in range(500):
                group.start_soon(converse, n)

    anyio.run(main, backend=backend)
    assert (len(finished), len(timeouts), agent.overlaps, agent.history) == (500, 50, 0, [])


async def test_blocking_code_stays_off_the_loop_and_out_of_anyios_threads():
    release, threads = threading.Event(), set()

    def hang(_):
        threads.add(threading.get_ident())
        return str(release.wait(60))

    stuck, other = ail.AsyncRuntime(Replies(hang)), ail.AsyncRuntime(Replies("ok"))
    async with anyio.create_task_group() as group:
        for _ in range(60):
            group.start_soon(stuck.ask, "x")
        while len(threads) < 60:
            await anyio.sleep(0.01)
        assert anyio.to_thread.current_default_thread_limiter().borrowed_tokens == 0
        assert await other.ask("x") == "ok"
        release.set()
    assert threading.get_ident() not in threads


def test_in_a_script_the_agent_and_tools_run_on_the_callers_thread():
    database = sqlite3.connect(":memory:")

    class Logging(Resettable):
        def send(self, message):
            return database.execute("""select '{"tool": "count"}'""").fetchone()[0]

    ai = ail.Runtime(Logging())

    @ai.tool
    def count():
        return database.execute("select 7").fetchone()[0]

    with ai.context(), ai.retry():
        assert ai.act("Count") == "7"
    database.close()


@both
async def test_mixed_blocking_and_async_methods():
    class Mixed(Snapshotting):
        async def save(self):
            await anyio.sleep(0)
            return {"history": self.history}

    class Wrapped:
        def send(self, message):
            return anyio.to_thread.run_sync(last_line, message)

    for agent, expected in ((Mixed(), "reply 1"), (Wrapped(), "x")):
        ai = ail.AsyncRuntime(agent)
        async with ai.timeout("1m"):
            assert await ai.ask("x") == expected


@dataclasses.dataclass(frozen=True, slots=True)
class Saved:
    history: object


@pytest.mark.parametrize("holder", [Saved, types.SimpleNamespace, namedtuple("Held", "history")])
@pytest.mark.parametrize("container", [list, deque])
@pytest.mark.parametrize("nested", [False, True])
def test_a_snapshot_of_any_shape_carries_nothing_to_the_next_user(holder, container, nested):
    class Sharing:
        history, facts = container(), []

        def send(self, message):
            self.history.append(message)
            return str([self.history, self.facts])

        def remember(self, content):
            self.facts.append(content)  # which no snapshot holds

        def save(self):
            return holder(history=holder(history=self.history) if nested else self.history)

        def restore(self, snapshot):
            self.history = snapshot.history.history if nested else snapshot.history

    ai = ail.Runtime(Sharing())
    with ai.context(user="ada") as context:
        context.remember("SECRET fact")
        assert "SECRET fact" in ai.ask("SECRET turn")
    assert "SECRET" not in ai.conversation(user="bob").ask("Hello")


async def test_an_async_agent_stays_locked_while_its_blocking_stream_runs():
    class Mixed(Resettable):
        async def send(self, message):
            await anyio.sleep(0.2)
            return str(self.history)

        def stream(self, message):
            yield "first"
            time.sleep(0.1)
            self.history.append(message)

    ai = ail.AsyncRuntime(Mixed())
    async for _ in ai.conversation(user="ada").stream("SECRET"):
        break
    assert await ai.conversation(user="bob").ask("Hello") == "[]"


def test_erasing_a_user_covers_the_agents_own_memory_or_says_that_it_cannot():
    class Remembering(Replies):
        memory_save = memory_get = memory_search = print

    agent, erased = Remembering(""), []
    with pytest.raises(ail.ConfigError, match="memory_erase"):
        ail.Runtime(agent).erase_user("ada")
    agent.memory_erase = lambda user: erased.append(user)
    ail.Runtime(agent).erase_user("ada")
    assert erased == ["ada"]
