"""Cancellation and Ctrl-C at random moments leave no lock held, task running or half turn."""

import asyncio
import contextlib
import contextvars
import random
import signal
import time

import pytest
from support import last_line

import ail


class Stateful:
    def __init__(self):
        self.history = []

    def send(self, message):
        self.history.append(message)
        time.sleep(0.0005)
        return last_line(message)

    def save(self):
        return self.history

    def restore(self, snapshot):
        self.history = snapshot


class AsyncStateful(Stateful):
    async def send(self, message):
        self.history.append(message)
        await asyncio.sleep(0.0005)
        return last_line(message)


def assert_whole(history):
    assert [m.role for m in history] == ["user", "assistant"] * (len(history) // 2)
    assert [m.content for m in history[::2]] == [m.content for m in history[1::2]]


@pytest.mark.parametrize("kind", [Stateful, AsyncStateful])
async def test_cancellation(kind, store):
    rng, agent, seen = random.Random(0), kind(), []
    async with ail.AsyncRuntime(agent, store=store, rate="5000/s") as ai:

        async def everything():
            async with (
                ai.context(id=store and "c") as ctx,
                ai.timeout("1m"),
                ai.budget(calls=99),
                ai.trace(),
            ):
                seen.append(ctx)
                async with ai.retry(on=KeyError):
                    await ai.ask("a")
                    async with ai.parallel() as p:
                        p.ask("b")
                        p.task(ai.ask, "c")
                return [x async for x in ai.stream("d")] + [
                    x async for x in ai.map(ai.ask, ["e", "f"])
                ]

        before, started = asyncio.all_tasks(), time.monotonic()
        await everything()
        whole = time.monotonic() - started
        for _ in range(40):
            task = asyncio.create_task(everything())
            await asyncio.sleep(rng.uniform(0, whole))
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task
        assert await everything() == ["d", "e", "f"]
        await asyncio.sleep(0.05)
        assert (asyncio.all_tasks(), agent.history) == (before, [])
        for ctx in seen:
            assert_whole(ctx.history)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
@pytest.mark.timeout(method="thread")
@pytest.mark.filterwarnings(
    "ignore::RuntimeWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.parametrize("kind", [Stateful, AsyncStateful])
def test_ctrl_c(kind):
    rng, agent, seen = random.Random(0), kind(), []
    ai = ail.Runtime(agent)

    def everything():
        with ai.context(user="u") as ctx, ai.budget(calls=99):
            seen.append(ctx)
            with ai.retry():
                ai.ask("a")
                with ai.timeout("1m"), ai.parallel() as p:
                    p.ask("b")
                    p.task(ai.ask, "c")
            return [*ai.stream("d"), *ai.map(ai.ask, ["e", "f"])]

    everything()
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(150):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(0.0001, 0.01))
                try:
                    # Python cannot shield the first step of an `__exit__`, so scopes may stay set.
                    contextvars.copy_context().run(everything)
                finally:
                    signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.signal(signal.SIGALRM, handler)
    assert everything() == ["d", "e", "f"]
    assert agent.history == []
    for ctx in seen:
        assert_whole(ctx.history)
