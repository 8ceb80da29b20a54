import collections
import copy
import dataclasses
import gc
import json
import threading
import time
import types
import weakref
from datetime import timedelta

import anyio
import pytest
from support import Replies, Slow, both, contents, last_line, replying

import ail
from ail.testing import ScriptedAgent


@pytest.fixture
def stuck():
    """Blocks whoever calls it until the test is over."""
    release = threading.Event()
    yield lambda *_: release.wait(100) and "late"
    release.set()


@pytest.mark.parametrize(
    "duration", ["30s", "2m", "1h", "50000ms", " ３０ S ", 30, 30.5, timedelta(minutes=1)]
)
def test_durations(duration):
    ai = replying("ok")
    with ai.timeout(duration):
        assert ai.ask("x") == "ok"


@both
async def test_a_stuck_agent_times_out_and_records_nothing(stuck):
    ai = ail.AsyncRuntime(Replies(stuck, "next"))
    async with ai.context() as ctx:
        with pytest.raises(ail.TimeoutError, match=r"0\.2 s"):
            async with ai.timeout("200ms"):
                await ai.ask("one")
        await ai.ask("two")
    assert contents(ctx) == ["two", "next"]


@both
async def test_a_stuck_tool_times_out(stuck):
    ai = ail.AsyncRuntime(ScriptedAgent(act=("hang", {})))

    @ai.tool
    def hang():
        return stuck()

    with pytest.raises(ail.TimeoutError):
        async with ai.timeout(0.1):
            await ai.act("Go")


@both
async def test_except_inside_the_block_works_but_does_not_extend_the_deadline():
    agent, other = Slow(100), ail.AsyncRuntime(quick := Replies("ok"))
    ai = ail.AsyncRuntime(agent)
    caught = []
    async with ai.timeout(0.1):
        for runtime in (ai, other):
            try:
                await runtime.ask("x")
            except ail.AIError as error:
                caught.append(type(error))
    assert caught == [ail.TimeoutError] * 2
    assert agent.cancelled.is_set()
    assert quick.sent == []


@both
async def test_the_earliest_deadline_wins():
    ai = ail.AsyncRuntime(Slow(100))
    for outer, inner in ((0.05, 100), (100, 0.05)):
        with pytest.raises(ail.TimeoutError, match=r"0\.05 s"):
            async with ai.timeout(outer), ai.timeout(inner):
                await ai.ask("x")


@both
async def test_a_block_that_overran_in_plain_code_raises_as_it_exits():
    ai = ail.AsyncRuntime(Replies("ok"))
    with pytest.raises(ail.TimeoutError):
        async with ai.timeout(0.01):
            time.sleep(0.03)
    assert await ai.ask("x") == "ok"


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_an_async_block_cancels_its_other_awaits(backend):
    async def main():
        async with ail.AsyncRuntime(Replies("ok")).timeout(0.01):
            await anyio.sleep_forever()

    with pytest.raises(ail.TimeoutError):
        anyio.run(main, backend=backend)


@both
async def test_branches_start_together_at_the_end_and_join_in_the_order_written():
    together = threading.Barrier(3, timeout=30)

    def reply(message):
        if last_line(message) in "abc":
            together.wait()
            time.sleep(0.03 * (last_line(message) == "a"))
        return last_line(message).upper()

    agent = Replies(reply)
    ai = ail.AsyncRuntime(agent)
    async with ai.context() as ctx:
        async with ai.parallel() as p:
            r1 = p.ask("{x}", x="a")
            r2 = p.ask("b")
            r3 = p.ask("c")
            assert await ai.ask("now") == "NOW"
            assert len(agent.sent) == 1
    assert contents(ctx) == ["now", "NOW", "a", "A", "b", "B", "c", "C"]
    assert all(message.count("user:") == 2 for message in agent.sent[1:])
    assert json.dumps([r1, r2, r3]) == '["A", "B", "C"]' == json.dumps(p.results)


@both
async def test_every_verb_and_task_leaves_plain_values():
    agent = ScriptedAgent(
        ask="a", judge=True, pick=2, plan=["s"], extract=3, eval=0.5, validate=True, act="done"
    )
    ai = ail.AsyncRuntime(agent)
    ai.tool(json.dumps)
    pair = collections.namedtuple("pair", "left right")

    async def double(n, *, times):
        return [n] * times + [await ai.ask("inner")]

    earlier, table = ["kept"], collections.defaultdict(list)
    async with ai.parallel() as p:
        ok = p.judge("x")
        rs = [p.ask("x") for _ in range(2)]
        mixed = {"k": (p.pick("x", [1, 2]), [p.plan("x")]), "p": pair(p.extract("x", int), 0)}
        earlier.append(p.eval("x"))
        table["t"].append(p.act("x"))
        nothing = p.validate("x", "y")
        docs = p.task(double, 1, times=2)
    assert ok is True
    assert nothing is None
    assert "".join(rs) == "aa"
    assert (
        json.dumps([mixed, earlier, table])
        == '[{"k": [2, [["s"]]], "p": [3, 0]}, ["kept", 0.5], {"t": ["done"]}]'
    )
    assert mixed["p"].left == 3
    assert type(docs) is list
    assert docs == [1, 1, "a"]


@pytest.mark.parametrize("count", [1, 50])
def test_a_result_is_plain_wherever_it_was_put(count):
    @dataclasses.dataclass(frozen=True, slots=True)
    class Frozen:
        value: object

    class Guarded:
        shared = None
        value = property(lambda self: self._value, lambda self, new: vars(self).update(_value=new))

    def fill(p, box):
        box.nested.value = p.judge("x")
        box.guarded.value = p.judge("x")
        box.items["k"] = (0, (p.judge("x"),))
        box.queue.append(p.judge("x"))
        box.frozen += [Frozen(p.judge("x")) for _ in range(count)]
        Guarded.shared = p.judge("x")
        enclosed = p.judge("x")
        box.read = lambda: enclosed

    ai, boxes = replying("false"), []
    for is_named_in_the_block in (True, False):
        box = types.SimpleNamespace(nested=types.SimpleNamespace(), guarded=Guarded(), frozen=[])
        box.items, box.queue = collections.UserDict(), collections.deque()
        boxes.append(box)
        if is_named_in_the_block:
            with ai.parallel() as p:
                fill(p, box)
        else:
            with ai.parallel() as p:
                (lambda: fill(p, boxes[-1]))()
        values = [box.nested.value, box.guarded.value, box.items["k"][1][0], box.queue[0]]
        values += [Guarded.shared, box.read(), *(each.value for each in box.frozen)]
        assert [value is False for value in values] == [True] * (6 + count)


def test_a_handle_that_cannot_be_replaced_is_a_proxy():
    ai = replying("text")
    with ai.parallel() as p:
        held = slice(p.ask("x"), p.task(list, "ab"), p.task(int, "4"))
    box = types.SimpleNamespace(text=held.start, docs=held.stop, n=held.step)
    assert (box.text == "text", f"{box.text:>5}", box.text.upper(), repr(box.n)) == (
        True,
        " text",
        "TEXT",
        "4",
    )
    assert (box.docs + box.docs, len(box.docs), box.docs[0], 1 + box.n) == ([*"abab"], 2, "a", 5)
    assert isinstance(box.text, str)
    assert type(copy.deepcopy(box.text)) is str
    assert ai.pick("{x}", [box.text], x=[box.n]) == "text"


def test_every_name_for_a_result_is_replaced_and_none_keeps_it_alive():
    class Result:
        pass

    ai, box = replying("r"), types.SimpleNamespace()
    with ai.parallel() as p:
        first = second = box.kept = p.ask("x")
        listed = [first]
    assert [type(each) for each in (first, second, listed[0])] == [str] * 3
    assert box.kept == "r"
    made = []
    for _ in range(3):
        with ai.parallel() as p:
            result = p.task(Result)
        made.append(weakref.ref(result))
    gc.collect()
    assert made[0]() is None


def test_other_data_in_scope_is_not_searched():
    class Watched(dict):
        reads = 0

        def __getitem__(self, key):
            Watched.reads += 1
            return super().__getitem__(key)

    ai, box = replying("r"), types.SimpleNamespace()
    big = Watched.fromkeys(range(100_000))
    with ai.parallel() as p:
        box.result = p.ask("x")
    assert Watched.reads == 0
    with ai.parallel() as p:
        result = p.ask(f"{len(big)}")
    assert type(result) is str
    assert Watched.reads < 20


@both
async def test_reading_a_result_inside_the_block_raises():
    agent = Replies("r")
    ai = ail.AsyncRuntime(agent)
    for read in (
        str,
        bool,
        len,
        lambda r: r.upper(),
        lambda r: f"{[r]}",
        lambda r: p.ask("{x}", x=[r]),
        lambda r: p.task(print, r),
        lambda _: p.results,
    ):
        with pytest.raises(ail.ConfigError, match="after the block"):
            async with ai.parallel() as p:
                read(p.ask("x"))
    assert agent.sent == []
    with pytest.raises(ail.ConfigError, match="only inside"):
        p.ask("late")


@both
async def test_the_first_failure_cancels_the_rest_and_is_raised_as_itself():
    agent = Slow(100)
    ai = ail.AsyncRuntime(agent)

    def fail():
        agent.started.wait(30)
        raise KeyError("mine")

    async with ai.context() as ctx:
        with pytest.raises(KeyError, match="mine"):
            async with ai.parallel() as p:
                p.ask("x")
                p.task(fail)
    assert agent.cancelled.is_set()
    assert ctx.history == []


@both
async def test_a_branch_keeps_the_scopes_it_was_written_in():
    ai = ail.AsyncRuntime(Replies("r"))
    async with ai.parallel() as p:
        for user in "ab":
            async with ai.context(user=user):
                p.task(lambda: ai.user)
    assert p.results == ["a", "b"]
    assert ai.user is None


def test_nested_parallel_never_deadlocks():
    ai = replying(last_line)

    def inner(n):
        with ai.parallel() as p:
            p.ask(f"{n}")
            p.task(ai.ask, "x")
        return p.results[0]

    with ai.parallel() as p:
        results = [p.task(inner, n) for n in range(600)]
    assert results == [str(n) for n in range(600)]


@both
async def test_a_summary_is_kept_only_if_every_branch_succeeds():
    def reply(message):
        if message.endswith("fail"):
            raise ValueError("down")
        return "summary" if "note-taker" in message else "ok"

    ai = ail.AsyncRuntime(agent := Replies(reply))
    async with ai.context(compact_at=20) as ctx:
        await ai.ask("word " * 50)
        before = contents(ctx)
        with pytest.raises(ail.AgentError):
            async with ai.parallel() as p:
                p.ask("fine"), p.ask("fail")
        assert contents(ctx) == before
        async with ai.parallel() as p:
            p.ask("a"), p.ask("b")
        assert contents(ctx) == ["summary", "a", "ok", "b", "ok"]
    assert "summary" in agent.sent[-1]
    assert "word" not in agent.sent[-1]
