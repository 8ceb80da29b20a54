"""A chat assistant with tools, beside Pydantic AI: assistants.py [ROUNDS].

Each side has a process of its own. They take turns against one mock, and every result is checked.
"""

import asyncio
import contextlib
import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from functools import partial
from importlib.metadata import version

import assistant_model
from assistant_chats import Ail, AilSync, PydanticAi
from assistant_model import ANSWER, PREAMBLE
from environments import QUIET

PEER = "Pydantic AI"
SIDES = {
    "AIL": Ail,
    "AIL, sync": AilSync,
    PEER: PydanticAi,
}
TIMED_TURNS = 40
refunds: list[str] = []
pages: list[int] = []


async def status(order: str) -> str:
    """Look up an order."""
    return f"{order} is delivered"


def blocking_status(order: str) -> str:
    """Look up an order."""
    return f"{order} is delivered"


blocking_status.__name__ = "status"


async def slow_status(order: str) -> str:
    """Look up an order at the warehouse."""
    await asyncio.sleep(0.5)
    return f"{order} is delivered"


async def manual() -> str:
    """Fetch the manual."""
    return "Returns within thirty days. " * 1_420 + "End of the manual."


async def page(number: int) -> str:
    """Fetch one page."""
    pages.append(number)
    return f"Page {number}. " + "Shipping takes three working days. " * 571


async def refund(order: str) -> str:
    """Refund an order."""
    refunds.append(order)
    return "refunded 19.99"


async def notify() -> str:
    """Write to the customer."""
    raise AssertionError("A declined tool ran.")


class Workloads:
    """Each gives its figures by name."""

    def __init__(self, side: str, url: str) -> None:
        lookup = blocking_status if SIDES[side] is AilSync else status
        make = partial(SIDES[side], url, tools=[lookup, slow_status, manual, page, refund])
        self.quick, self.paced = (make(model, guarded=notify) for model in ("quick", "paced"))
        self.compacting = make("quick", guarded=notify, compacts=True)

    async def first_text(self) -> dict:
        pieces, times, start = [], [], time.perf_counter()
        self.paced.new_chat()
        await self.paced.stream(
            "Where is A17?", lambda p: (pieces.append(p), times.append(time.perf_counter()))
        )
        assert "".join("".join(pieces).split()) == "".join((PREAMBLE + ANSWER).split()), pieces
        answer_at = next(at for at, piece in zip(times, pieces, strict=True) if "word" in piece)
        return {
            "first text of a turn with tools, wall ms": (times[0] - start) * 1e3,
            "first text after the tool, wall ms": (answer_at - start) * 1e3,
        }

    async def five_tools(self) -> dict:
        self.quick.new_chat()
        start = time.perf_counter()
        assert await self.quick.turn("Look up five orders.") == ANSWER
        return {"five tools of 0.5 s in one reply, wall ms": (time.perf_counter() - start) * 1e3}

    async def cache(self) -> dict:
        self.quick.new_chat()
        assert await self.quick.turn(f"{os.urandom(4).hex()}: fetch the manual.") == ANSWER
        cached, total, is_whole = (await self.quick.turn("How much was cached?")).split()
        assert is_whole == "True"
        return {
            "second turn's tokens": int(total),
            "of those in the prefix cache, %": 100 * int(cached) / int(total),
        }

    async def refund_again(self) -> dict:
        figures = {}
        for fault, text, calls in (
            ("a 503", "Refund A17 before the outage.", None),
            ("a spent budget", "Refund A17.", 1),
            ("a declined tool", "Refund A17.", None),
        ):
            refunds.clear()
            self.quick.new_chat()
            with contextlib.suppress(*self.quick.errors):
                said = await self.quick.turn(text, calls)
                assert "declined" in fault, f"{fault} did not end the turn: {said}"
            assert refunds == ["A17"]
            assert await self.quick.turn("Try again.") == ANSWER
            figures[f'refunds after {fault} and "try again"'] = len(refunds)
        return figures

    async def long_tasks(self) -> dict:
        figures = {}
        for steps, chat in ((40, self.compacting), (100, self.compacting), (100, self.quick)):
            pages.clear()
            chat.new_chat()
            start = time.process_time()
            with contextlib.suppress(*(chat.errors if chat is self.quick else ())):
                assert await chat.turn(f"Read {steps} pages.") == ANSWER
                assert len(pages) == steps
            assert pages == list(range(1, len(pages) + 1))
            if chat is self.quick:
                figures["steps done of 100, with nothing set"] = len(pages)
            else:
                figures[f"{steps} steps of 20 KB, CPU ms"] = (time.process_time() - start) * 1e3
        return figures

    async def cpu(self) -> dict:
        start = time.process_time()
        for _ in range(TIMED_TURNS):
            self.quick.new_chat()
            assert await self.quick.turn("Where is A17?") == ANSWER
        middle = time.process_time()
        for _ in range(TIMED_TURNS):
            self.quick.new_chat()
            await self.quick.stream("Where is A17?", (pieces := []).append)
            assert "".join(pieces).endswith(ANSWER), pieces
        return {
            "plain tool turn, CPU µs": (middle - start) / TIMED_TURNS * 1e6,
            "streamed tool turn, CPU µs": (time.process_time() - middle) / TIMED_TURNS * 1e6,
        }


WORKLOADS = ("first_text", "five_tools", "cache", "refund_again", "long_tasks", "cpu")


def without_a_loop(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("The sync API waited.")


def work(side: str, url: str) -> None:
    workloads = Workloads(side, url)
    with asyncio.Runner() as runner:
        run = without_a_loop if SIDES[side] is AilSync else runner.run
        for name in sys.stdin:
            print(json.dumps(run(getattr(workloads, name.strip())())), flush=True)


@contextlib.contextmanager
def started(*arguments: str):
    env = os.environ | QUIET | {"AIL_DEBUG": "0", "AIL_HTTP_CLIENT": ""}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *arguments], env=env, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def measure(rounds: int) -> dict[str, dict[str, list[float]]]:
    results = defaultdict(lambda: defaultdict(list))
    with contextlib.ExitStack() as stack:
        port = int(stack.enter_context(started(assistant_model.__file__)).stdout.readline())
        url = f"http://127.0.0.1:{port}/v1"
        workers = {side: stack.enter_context(started(__file__, side, url)) for side in SIDES}
        for turn in range(rounds + 1):  # the first warms up
            for workload in WORKLOADS:
                for side in random.sample(list(SIDES), len(SIDES)):
                    print(workload, file=workers[side].stdin, flush=True)
                    if not (line := workers[side].stdout.readline()):
                        raise SystemExit(f"{side} failed at {workload}.")
                    for name, figure in json.loads(line).items() if turn else ():
                        results[name][side].append(figure)
    return results


def main(rounds: int) -> None:
    ours = [side for side in SIDES if side != PEER]
    rows = [["", *ours, f"{PEER} {version('pydantic-ai-slim')}"], ["---"] * (len(SIDES) + 1)]
    for name, samples in measure(rounds).items():
        # One double refund must not hide behind a median.
        typical = max if "refunds" in name else statistics.median
        figures = {side: typical(samples[side]) for side in SIDES}
        cells = {side: f"{f:.1f}" if "%" in name else f"{f:,.0f}" for side, f in figures.items()}
        for side in ours if "CPU" in name else ():
            cells[side] += f" ({figures[side] / figures[PEER]:.2f})"
        rows.append([name, *cells.values()])
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


if __name__ == "__main__":
    if len(sys.argv) == 3:
        work(*sys.argv[1:])
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 5)
