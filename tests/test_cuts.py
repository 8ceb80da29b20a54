"""A run is cut at every await and every store write, and the same call is made again.

The rule: each effect has one idempotency key, a tool that was seen to end is not run again, and
the turns reach the conversation once. AIL_SEED gives the steps another order.
"""

import asyncio
import itertools
import os
import time
import types
from contextlib import suppress

import anyio
import pytest
import sqlalchemy as sa
from faults import at_commit, in_background
from support import ROOT, python
from till import Till

import ail

SEED = int(os.environ.get("AIL_SEED", "0"))


def breaches(till, database, sales):
    """How each sale differs from the one named "whole", which was not cut."""
    with ail.Runtime(till, store=database) as reader:
        turns = {
            sale: [m.content.replace(sale, "") for m in reader.conversations.read(sale, user="ada")]
            for sale in ("whole", *sales)
        }
        found = [(run.conversation, "is unfinished") for run in reader.runs.list(user="ada")]
    items = {event[1] for event in till.log("whole") if event[0] == "effect"}
    assert (len(items), sum("DESCRIBE" in turn for turn in turns["whole"])) == (5, 2)
    assert len(sales) > 5
    for sale in sales:
        log = till.log(sale)
        for item in items:
            events = [event for event in log if event[1] == item]
            keys = {event[2] for event in events if event[0] == "effect"}
            if len(keys) != 1 or None in keys:
                found.append((sale, f"item {item} has the keys {keys}"))
            if any(a[0] == "seen" and b[0] == "effect" for a, b in itertools.pairwise(events)):
                found.append((sale, f"item {item} was charged after it had ended"))
        if turns[sale] != turns["whole"]:
            found.append((sale, f"has the turns {turns[sale]}"))
    return found


@types.coroutine
def stepping(coroutine, number, cut):
    """Awaits `coroutine`, and calls `cut` as it suspends for the `number`th time."""
    resume, value = coroutine.send, None
    for count in itertools.count():
        try:
            waiting_for = resume(value)
        except StopIteration as stop:
            return stop.value
        if count == number:
            cut()
        try:
            resume, value = coroutine.send, (yield waiting_for)
        except BaseException as error:
            resume, value = coroutine.throw, error


async def by_scope(till, sell, _):
    with anyio.CancelScope() as scope:
        return await sell(scope.cancel)


async def by_task(till, sell, _):
    """As asyncio.wait_for and a web server do it, which no shield of anyio's holds back."""
    task = asyncio.ensure_future(sell(lambda: task.cancel()))
    await asyncio.wait([task])
    return None if task.cancelled() else task.result()


async def by_timeout(till, sell, seconds):
    deadline = time.monotonic() + seconds
    with suppress(ail.TimeoutError):
        async with till.ai.timeout(seconds):
            return await sell(lambda: time.sleep(max(0, deadline - time.monotonic()) + 0.002))


@pytest.mark.parametrize(
    ("cutting", "backend"), [(by_scope, "trio"), (by_task, "asyncio"), (by_timeout, "asyncio")]
)
def test_a_run_cut_at_every_await(database, tmp_path, cutting, backend):
    till, sales = Till(ail.AsyncRuntime, database, tmp_path, SEED + 1), []

    async def is_cut(sale, number, seconds):
        reached = []

        async def sell(cut):
            return await stepping(till.asell(sale), number, lambda: (reached.append(True), cut()))

        if (result := await cutting(till, sell, seconds)) is None:
            with anyio.fail_after(20):
                assert await till.asell(sale) == "sold"
        return reached or result is None

    async def main():
        async with till.ai:
            await till.asell("warm")
            start = time.monotonic()
            await till.asell("whole")
            seconds = 1.5 * (time.monotonic() - start)
            for number in itertools.count():
                sales.append(f"await-{number}")
                if not await is_cut(sales[-1], number, seconds):
                    break
                seconds *= 1.02  # so that the loop ends on a machine that has slowed down

    anyio.run(main, backend=backend)
    assert breaches(till, database, sales) == []


@pytest.mark.parametrize("cut", ["refused", "unacknowledged", "timeout"])
def test_a_run_cut_at_every_write(database, tmp_path, cut):
    till, sales = Till(ail.Runtime, database, tmp_path, SEED + 2), []
    failure = ail.TimeoutError if cut == "timeout" else ail.StoreError

    def spoil(connection):
        if cut == "timeout":
            return time.sleep(max(0, start + seconds - time.monotonic()) + 0.01)
        connection.rollback() if cut == "refused" else connection.commit()
        raise sa.exc.OperationalError("COMMIT", None, OSError("The connection was lost."))

    with till.ai as ai:
        till.sell("warm")
        start = time.monotonic()
        till.sell("whole")
        seconds = 0.02 + 2 * (time.monotonic() - start) if cut == "timeout" else 20
        for number in itertools.count():
            sales.append(sale := f"write-{number}")
            start = time.monotonic()
            try:
                with at_commit(number, spoil) as reached, ai.timeout(seconds):
                    till.sell(sale)
            except failure:
                with ai.timeout(20):
                    assert till.sell(sale) == "sold"
            if not reached:
                break
    assert breaches(till, database, sales) == []


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_run_killed_at_every_write(database, tmp_path):
    program = ROOT / "tests" / "till.py"
    sales = python("", program, database, tmp_path, str(SEED)).split()
    till = Till(ail.Runtime, database, tmp_path, SEED)
    with till.ai:
        cut = [sale for sale in sales if ["returned", "sold"] not in till.log(sale)]
        again = [in_background(till.sell, sale) for sale in ("whole", *cut)]
        assert {each.result(90) for each in again} == {"sold"}
    assert breaches(till, database, sales) == []
