import asyncio
import itertools
import sqlite3
import sys
import time

import anyio
import pytest
from support import Replies, Slow, both, contents, last_line

import ail
from ail.testing import ScriptedAgent


@both
async def test_results_come_in_order_with_limit_items_at_a_time():
    ai, running, peak = ail.AsyncRuntime(Slow(0)), set(), []

    async def work(n):
        running.add(n)
        peak.append(len(running))
        await anyio.sleep(0.03 if n % 5 == 0 else 0.01)
        running.remove(n)
        return await ai.ask(f"{n}")

    assert [result async for result in ai.map(work, range(40), limit=4)] == [
        str(n) for n in range(40)
    ]
    assert max(peak) == 4
    assert [result async for result in ai.map(work, [])] == []


@both
async def test_items_are_read_lazily_and_leaving_stops_the_work():
    ai, source = ail.AsyncRuntime(Replies("r")), itertools.count()
    async for result in ai.map(str, source, limit=2):
        if result == "5":
            break
    assert next(source) <= 6 + 4 * 2


@both
async def test_each_item_has_its_own_branch():
    ai = ail.AsyncRuntime(agent := Replies(last_line))

    async def work(n):
        await ai.ask(f"item{n}")
        return await ai.ask("next"), ai.user

    async with ai.context(user="u") as ctx:
        await ai.ask("shared")
        results = ai.map(work, range(3))
    assert [result async for result in results] == [("next", "u")] * 3
    assert all("shared" in message for message in agent.sent)
    assert {message.count("user: item") for message in agent.sent[1:]} == {1}
    assert contents(ctx) == ["shared", "shared"]


@both
async def test_a_failure_is_raised_in_its_place_or_returned_there():
    ai, seen = ail.AsyncRuntime(Replies("r")), []

    def invert(n):
        time.sleep(0.05 * (n == 2))
        return 1 / n

    with pytest.raises(ZeroDivisionError, match="item 2 "):
        async for result in ai.map(invert, [2, 1, 0, *range(1, 100)], limit=3):
            seen.append(result)
    assert seen == [0.5, 1]
    results = [result async for result in ai.map(invert, [1, 0, 4], return_exceptions=True)]
    assert (results[0], type(results[1]), results[2]) == (1, ZeroDivisionError, 0.25)


@both
async def test_a_failing_source_loses_no_result():
    def source():
        yield from "ab"
        raise OSError("disk")

    seen = []
    with pytest.raises(OSError, match="disk"):
        async for result in ail.AsyncRuntime(Replies("r")).map(str.upper, source()):
            seen.append(result)
    assert seen == ["A", "B"]


@both
async def test_maps_chain_and_obey_the_deadline():
    ai = ail.AsyncRuntime(Slow(100))
    assert [result async for result in ai.map(str, ai.map(abs, [-1, -2]))] == ["1", "2"]
    async with ai.timeout(0.1):
        results = ai.map(ai.ask, ["a", "b"], return_exceptions=True)
    assert [type(result) async for result in results] == [ail.TimeoutError] * 2


def test_a_cursor_is_read_on_the_callers_thread():
    database = sqlite3.connect(":memory:")
    assert list(ail.Runtime(Replies("r")).map(sum, database.execute("values (1, 2), (3, 4)"))) == [
        3,
        7,
    ]
    database.close()


def test_the_progress_bar(capsys, monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)  # another test may have loaded it
    ai = ail.Runtime(ScriptedAgent(ask=["a", ail.AgentError("down"), "c"]))
    with ai.budget(prices=(1000, 1000)):
        list(ai.map(ai.ask, list("abc"), return_exceptions=True, progress=True))
    shown = capsys.readouterr().err
    assert all(
        part in shown for part in ("3/3", "<00:00", "items/s", "1 failed", "3 calls", "cost 0.0")
    )
    assert list(ai.map(str, [1])) == ["1"]
    assert capsys.readouterr().err == ""
    assert list(ail.Runtime(Replies("r")).map(str, iter([1]), progress=True)) == ["1"]


def test_misuse():
    async def items():
        yield 1

    ai = ail.Runtime(ScriptedAgent())
    for arguments, options in (
        ((1, []), {}),
        ((str, "abc"), {}),
        ((str, []), {"limit": 0}),
        ((str, []), {"job": "j"}),
        ((str, items()), {}),
    ):
        with pytest.raises(ail.ConfigError):
            list(ai.map(*arguments, **options))
    with pytest.raises(AssertionError, match="not scripted"):
        list(ai.map(ai.ask, ["x"], return_exceptions=True))


@both
async def test_a_map_that_a_loop_has_left_does_not_pass_for_finished():
    results = ail.AsyncRuntime(Replies("r")).map(str, range(5))
    async for _ in results:
        break
    with pytest.raises(ail.ConfigError, match="in parts"):
        await anext(results)


def test_one_iterator_reads_a_map_in_parts():
    parts = iter(ail.Runtime(Replies("r")).map(str, range(5)))
    assert [list(itertools.islice(parts, 3)) for _ in range(3)] == [[*"012"], [*"34"], []]


@pytest.mark.parametrize("ending", [asyncio.CancelledError, StopAsyncIteration])
async def test_an_item_cannot_end_the_work_without_an_error(ending):
    ai = ail.AsyncRuntime(Replies("r"))

    async def work(n):
        if n == 1:
            raise ending
        return n

    with pytest.raises(RuntimeError):
        [result async for result in ai.map(work, range(3))]
    with pytest.raises((RuntimeError, StopAsyncIteration)):
        async with ai.parallel() as p:
            p.task(work, 1)


def test_exit_in_an_item_reaches_the_caller():
    with pytest.raises(SystemExit, match="bad row"):
        list(ail.Runtime(Replies("r")).map(sys.exit, ["bad row"], return_exceptions=True))


async def test_a_slow_source_does_not_hold_back_results():
    taken = []

    async def source():
        for n in range(8):
            await anyio.sleep(0.05)
            taken.append(n)
            yield n

    async def same(n):
        return n

    async with ail.AsyncRuntime(Replies("r")).map(same, source()) as results:
        assert await anext(results) == 0
        assert len(taken) < 8
