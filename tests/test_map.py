import itertools
import sqlite3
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


def test_the_progress_bar(capsys):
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
