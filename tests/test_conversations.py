import contextlib
import threading

import anyio
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from support import Replies, both, contents, last_line, replying

import ail
from ail.testing import ScriptedAgent


@both
async def test_calls_are_independent_outside_a_context_and_share_history_inside():
    agent = Replies("r1", "r2", "r3", "r4", "r5")
    ai = ail.AsyncRuntime(agent)
    await ai.ask("q1")
    async with ai.context(system="你是一个任务规划专家"):
        await ai.ask("q2")
        await ai.ask("q3")
    await ai.ask("q4")
    assert agent.sent[2] == "system: 你是一个任务规划专家\nuser: q2\nassistant: r2\nuser: q3"
    assert "q2" not in agent.sent[3]


@both
async def test_decisions_are_notes_in_the_next_user_turn_and_the_system_text_is_fixed():
    agent = ScriptedAgent(
        judge=True, pick="b", extract=7, eval=0.5, validate=True, plan=["go"], ask="done"
    )
    ai = ail.AsyncRuntime(agent)
    async with ai.context() as ctx:
        await ai.judge("J?")
        await ai.pick("P?", ["a", "b"])
        await ai.extract("E", int)
        await ai.eval("V", "good")
        await ai.validate("C", "fine")
        await ai.ask("Q")
        await ai.plan("G")
    assert [m.role for m in ctx.history] == ["note"] * 5 + ["user", "assistant"] * 2
    assert len({call.messages[0] for call in agent.calls}) == 1
    assert agent.calls[0].prompt.startswith("You are a precise evaluator.")
    _, turn = agent.calls[5].messages
    assert "[Condition]\nJ?\n[Result]\ntrue" in turn.content
    assert "1. a\n2. b\n[Result]\nb" in turn.content
    assert turn.content.endswith("\n\nQ")
    assert "Output Format" not in turn.content
    assert "Schema" not in turn.content


@both
async def test_a_nested_context_sees_the_outer_one_and_ends_with_its_block():
    agent = ScriptedAgent(ask="r")
    ai = ail.AsyncRuntime(agent)
    async with ai.context(system="Outer", user="u", model="big") as outer:
        await ai.ask("one")
        async with ai.context(system="Inner") as inner:
            await ai.ask("two")
            assert ai.user == "u"
            with pytest.raises(ail.ConfigError, match="cannot change `user`"):
                ai.conversation(user="other")
    assert (contents(outer), contents(inner)) == (["one", "r"], ["one", "r", "two", "r"])
    assert agent.calls[1].messages[0].content == "Outer\n\nInner"
    assert agent.calls[1].model == "big"
    assert ai.user is None


@both
async def test_a_context_belongs_to_its_runtime():
    first, second = ail.AsyncRuntime(Replies("a")), ail.AsyncRuntime(agent := Replies("b"))
    async with first.context(system="Private", user="u") as ctx:
        await first.ask("secret")
        await second.ask("hello")
        assert second.user is None
    assert contents(ctx) == ["secret", "a"]
    assert "secret" not in agent.sent[0]


@both
async def test_remember_reset_save_restore_compact():
    agent = ScriptedAgent(ask="r", compact="the gist")
    ai = ail.AsyncRuntime(agent)
    async with ai.context(system="S") as ctx:
        await ctx.remember("用户偏好简洁回答")
        await ai.ask("one")
        assert agent.calls[0].prompt == "[Background]\n用户偏好简洁回答\n\none"
        snapshot = await ctx.save()
        for _ in range(2):
            await ai.ask("two")
            await ctx.restore(snapshot)
            assert contents(ctx) == ["用户偏好简洁回答", "one", "r"]
        await ctx.compact()
        assert contents(ctx) == ["用户偏好简洁回答", "the gist"]
        assert "user: one" in agent.calls[-1].prompt
        await ctx.reset()
        await ctx.compact()
        await ai.ask("three")
    assert [m.content for m in agent.calls[-1].messages] == ["S", "three"]


def test_a_snapshot_cannot_cross_users():
    ai = replying("r")
    snapshot = ai.conversation(user="a").save()
    with pytest.raises(ail.ConfigError, match="another user"):
        ai.conversation(user="b").restore(snapshot)


@both
async def test_a_failed_call_records_nothing():
    ai = ail.AsyncRuntime(Replies(OSError("down"), "fail"))
    async with ai.context() as ctx:
        with pytest.raises(ail.AgentError):
            await ai.ask("one")
        with pytest.raises(ail.ValidationError):
            await ai.validate("x", "y")
        assert ctx.history == []


@both
async def test_a_context_cannot_be_used_after_its_block():
    ai = ail.AsyncRuntime(Replies("r"))
    block = ai.context()
    async with block as ctx:
        pass
    for late in (ctx.reset, ctx.save, ctx.compact, lambda: ctx.ask("x"), lambda: ctx.remember("x")):
        with pytest.raises(ail.ConfigError, match="has ended"):
            await late()
    with pytest.raises(ail.ConfigError, match="each block"):
        async with block:
            pass


@both
async def test_a_conversation_is_a_plain_object():
    agent = Replies("r")
    ai = ail.AsyncRuntime(agent)
    chat = ai.conversation(system="S", user="u")
    await chat.ask("one")
    await ai.ask("aside")
    await chat.ask("two")
    assert (chat.user, ai.user) == ("u", None)
    assert agent.sent[2] == "system: S\nuser: one\nassistant: r\nuser: two"


@both
async def test_a_context_that_yields_is_refused_unless_contextlib_drives_it():
    ai = ail.AsyncRuntime(Replies("r"))

    async def leaky():
        async with ai.context():
            yield

    async def closed_first():
        async with ai.context():
            answer = await ai.ask("x")
        yield answer

    with pytest.raises(ail.ConfigError, match=r"ai\.conversation"):
        await anext(leaky())
    assert [answer async for answer in closed_first()] == ["r"]


def test_contextlib_may_drive_a_context():
    ai = replying("r")

    def inner(user):
        with ai.context(user=user):
            yield

    @contextlib.contextmanager
    def serving(user):
        yield from inner(user)

    with serving("u"):
        assert ai.user == "u"
    with contextlib.ExitStack() as stack:
        stack.enter_context(ai.context(user="v"))
        assert ai.user == "v"


async def test_async_contextlib_may_drive_a_context():
    ai = ail.AsyncRuntime(Replies("r"))

    @contextlib.asynccontextmanager
    async def serving(user):
        async with ai.context(user=user):
            yield

    async with serving("u"):
        assert ai.user == "u"
    for block in (ai.context, ai.parallel):
        with pytest.raises(ail.ConfigError, match="async with"), block():
            pass


def test_a_context_left_in_another_thread_says_so():
    import contextvars

    block = replying("r").context()
    contextvars.copy_context().run(block.__enter__)
    with pytest.raises(ail.ConfigError, match="async def"):
        block.__exit__(None, None, None)


async def test_a_rollback_spares_the_turns_of_other_tasks():
    ai = ail.AsyncRuntime(Replies("r"))
    drafted, other_done = anyio.Event(), anyio.Event()

    async def other():
        await drafted.wait()
        await ai.ask("other")
        other_done.set()

    async with ai.context() as ctx, anyio.create_task_group() as group:
        group.start_soon(other)
        async for attempt in ai.retry(max=2):
            async with attempt:
                await ai.ask(f"draft {attempt.number}")
                drafted.set()
                await other_done.wait()
                if attempt.number == 1:
                    raise ail.ValidationError("no")
    assert contents(ctx) == ["other", "r", "draft 2", "r"]


def test_threads_sharing_a_conversation_lose_no_turn():
    chat = replying(last_line).conversation()
    threads = [
        threading.Thread(target=lambda n=n: [chat.ask(f"{n}.{i}") for i in range(20)])
        for n in range(8)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert contents(chat)[::2] == contents(chat)[1::2]
    assert len(set(contents(chat))) == 160


class Keeper:
    """Keeps its own history, and replies with every number that it has been told."""

    def __init__(self):
        self.heard = []

    def send(self, message):
        self.heard.append(message)
        return "seen " + "".join(
            chr(0x4E00 + int(w[1:])) for w in " ".join(self.heard).split() if w[0] == "#"
        )

    def save(self):
        return self.heard

    def restore(self, snapshot):
        self.heard = snapshot


class ConversationMachine(RuleBasedStateMachine):
    """Nesting, snapshots, retry and parallel, against a stack of lists."""

    def __init__(self):
        super().__init__()
        self.agent = Keeper()
        self.ai = ail.Runtime(self.agent)
        self.blocks, self.model, self.snapshots, self.count = [], [], [], 0
        self.enter()

    def fresh(self):
        self.count += 1
        return self.count

    def check(self, reply, numbers):
        assert sorted(ord(mark) - 0x4E00 for mark in reply[5:]) == sorted(numbers)

    @rule()
    def enter(self):
        block = self.ai.context()
        self.blocks.append((block, block.__enter__()))
        self.model.append(list(self.model[-1]) if self.model else [])

    @precondition(lambda self: len(self.blocks) > 1)
    @rule()
    def leave(self):
        self.blocks.pop()[0].__exit__(None, None, None)
        self.model.pop()

    @rule()
    def ask(self):
        self.model[-1].append(n := self.fresh())
        self.check(self.ai.ask(f"#{n}"), self.model[-1])

    @rule()
    def remember(self):
        self.model[-1].append(n := self.fresh())
        self.blocks[-1][1].remember(f"#{n}")

    @rule()
    def reset(self):
        self.blocks[-1][1].reset()
        self.model[-1] = []

    @rule()
    def save(self):
        self.snapshots.append((self.blocks[-1][1].save(), list(self.model[-1])))

    @precondition(lambda self: self.snapshots)
    @rule(which=st.integers(0, 20))
    def restore(self, which):
        snapshot, numbers = self.snapshots[which % len(self.snapshots)]
        self.blocks[-1][1].restore(snapshot)
        self.model[-1] = list(numbers)

    @rule(width=st.integers(0, 3))
    def parallel(self, width):
        numbers = [self.fresh() for _ in range(width)]
        with self.ai.parallel() as p:
            replies = [p.ask(f"#{n}") for n in numbers]
        for n, reply in zip(numbers, replies, strict=True):
            self.check(reply, [*self.model[-1], n])
        self.model[-1] += numbers

    @rule(
        failures=st.integers(0, 3),
        inner=st.lists(st.sampled_from(["ask", "reset", "remember"]), max_size=3),
        width=st.integers(0, 2),
    )
    def retry(self, failures, inner, width):
        before, runs = list(self.model[-1]), []
        try:
            with self.ai.retry(max=3):
                runs.append(None)
                self.model[-1] = list(before)
                for name in inner:
                    getattr(self, name)()
                self.parallel(width)
                if len(runs) <= failures:
                    raise ail.ValidationError("no")
        except ail.ValidationError:
            self.model[-1] = before
        assert len(runs) == min(failures + 1, 3)

    @invariant()
    def histories_match(self):
        for (_, ctx), numbers in zip(self.blocks, self.model, strict=True):
            assert [m.content for m in ctx.history if m.role != "assistant"] == [
                f"#{n}" for n in numbers
            ]
        assert self.agent.heard == []

    def teardown(self):
        while self.blocks:
            self.blocks.pop()[0].__exit__(None, None, None)


TestConversationMachine = ConversationMachine.TestCase
