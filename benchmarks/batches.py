"""Memory and throughput of `map`, jobs on one and two workers, and a million calls.

batches.py (memory | in-flight | soak | jobs [POSTGRESQL_URL])
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import threading
import time
import uuid

import psutil
import stand_in
from scaling import drain, instant

import ail

JOB_ITEMS = 1_500


def child(*arguments: object) -> subprocess.Popen:
    return subprocess.Popen(
        [sys.executable, __file__, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    )


def megabytes() -> float:
    return psutil.Process().memory_info().rss / 1e6


async def peak_of_map(count: str) -> None:
    ai, peak, seen = ail.AsyncRuntime(instant("ok " * 100, True)), 0.0, 0
    async for _ in ai.map(ai.ask, (f"Item {n} " * 50 for n in range(int(count))), limit=100):
        if (seen := seen + 1) % 1_000 == 0:
            peak = max(peak, megabytes())
    print(peak)


async def memory() -> None:
    small, large = (
        float(child("peak-of-map", count).communicate()[0]) for count in (10_000, 100_000)
    )
    print(f"10,000 items: {small:.1f} MB; 100,000: {large:.1f} MB; ratio {large / small:.2f}")


async def in_flight() -> None:
    """By Little's law: items a second, times the 0.2 s that each spends in the server."""
    with stand_in.running(0.2) as url:
        for kind in (ail.AsyncRuntime, ail.Runtime):
            ai, started = kind(ail.agents.OpenAIAgent("m", url)), time.perf_counter()
            count = len(await drain(ai.map(ai.ask, ["x"] * 6_000, limit=100)))
            print(
                f"{kind.__name__}: {count * 0.2 / (time.perf_counter() - started):.1f} "
                "of 100 in the server"
            )


async def soak() -> None:
    """One call in a hundred goes over HTTP, and one to a blocking agent under a timeout."""
    with stand_in.running() as url:
        agents = instant("ok", True), instant("ok", False), ail.agents.OpenAIAgent("m", url)
        quick, blocking, remote = map(ail.AsyncRuntime, agents)
        for n in range(10_000):
            async with quick.context(user=str(n)), quick.retry():
                for _ in range(8):
                    await quick.ask("x")
            for _ in range(90):
                await quick.ask("x")
            async with blocking.timeout("1m"):
                await blocking.ask("x")
            await remote.ask("x")
            if n + 1 in (1_000, 10_000):
                print(
                    f"{(n + 1) * 100:,} calls: {megabytes():.1f} MB, "
                    f"{threading.active_count()} threads, {psutil.Process().num_fds()} files"
                )


async def job_worker(store: str, job: str, url: str) -> None:
    async with ail.AsyncRuntime(ail.agents.OpenAIAgent("m", url), store=store) as ai:
        times = [
            time.time() async for _ in ai.map(ai.ask, map(str, range(JOB_ITEMS)), limit=32, job=job)
        ]
    print(len(times) / (times[-1] - times[0]))


async def jobs(store: str = "") -> None:
    with tempfile.TemporaryDirectory() as folder, stand_in.running(0.2) as url:
        for count in (1, 2):
            job = uuid.uuid4().hex
            workers = [
                child("job-worker", store or os.path.join(folder, "a.db"), job, url)
                for _ in range(count)
            ]
            print(
                f"{count} workers: {min(float(w.communicate()[0]) for w in workers):.0f} "
                "items a second"
            )


COMMANDS = {
    f.__name__.replace("_", "-"): f
    for f in (memory, in_flight, soak, jobs, peak_of_map, job_worker)
}
if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
    sys.exit(__doc__)
asyncio.run(COMMANDS[sys.argv[1]](*sys.argv[2:]))
