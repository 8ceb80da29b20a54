"""One library's side of speed.py: speed_worker.py LIBRARY URL, with workloads on its input."""

import asyncio
import importlib
import os
import sys
import time

from workloads import CHECKS

BATCH_SECONDS = 0.15
FAN_OUT = 1_000


def checked(name: str, result: object) -> None:
    if CHECKS[name](result) is not True:
        raise AssertionError(f"{name} returned {result!r:.200}")


def steady(name: str, call, loop: asyncio.AbstractEventLoop) -> float:
    """CPU microseconds a call, in all threads."""

    async def batch() -> float:
        wall = cpu = 0.0
        count = -1  # the first call reconnects, and is not counted
        while count < 3 or time.perf_counter() - wall < BATCH_SECONDS:
            checked(name, call() if name.endswith("sync") else await call())
            if (count := count + 1) == 0:
                wall, cpu = time.perf_counter(), time.process_time()
        return (time.process_time() - cpu) / count * 1e6

    if not name.endswith("sync"):
        return loop.run_until_complete(batch())
    try:
        batch().send(None)  # it never suspends, and no loop may be running
    except StopIteration as stop:
        return stop.value
    raise AssertionError


async def fan_out(peer) -> str:
    checked("ask", await peer.ask())
    wall, cpu = time.perf_counter(), time.process_time()
    for result in await asyncio.gather(*(peer.ask() for _ in range(FAN_OUT))):
        checked("ask", result)
    return f"{(time.process_time() - cpu) * 1e3} {(time.perf_counter() - wall) * 1e3}"


def main() -> None:
    library, url = sys.argv[1:]
    report = open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(2, 1)  # some libraries print
    make = importlib.import_module(f"speed_peers.{library}").Peer
    loop, peers = asyncio.new_event_loop(), {}
    for name in map(str.strip, sys.stdin):
        is_sync = name.endswith("sync")  # a sync facade may own a loop, so it gets its own client
        peer = peers[is_sync] = peers.get(is_sync) or make(url)
        if name == "first_answer":
            checked("ask", loop.run_until_complete(peer.ask()))
            result = time.process_time() * 1e3
        elif name == "fan_out":
            result = loop.run_until_complete(fan_out(peer))
        else:
            result = steady(name, getattr(peer, name), loop) if hasattr(peer, name) else ""
        print(result, file=report, flush=True)
    os._exit(0)


main()
