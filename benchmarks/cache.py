"""CPU of a cache hit beside DSPy's from disk, and the memory of mapping cached rows."""

import argparse
import asyncio
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import environments
import stand_in
import workloads

HITS = 2_000
ROUNDS = 5


def prompts(count: int, words: int):
    return (f"Ticket {n}: " + "word " * words for n in range(count))


def askers(library: str, url: str, folder: str):
    if library == "dspy":
        import dspy

        dspy.configure_cache(enable_memory_cache=False, disk_cache_dir=folder)
        lm = dspy.LM(
            f"openai/{workloads.MODEL}", "chat", api_base=url, api_key=workloads.KEY, engine="lm15"
        )
        return lm, lm.acall
    import ail

    agent = ail.agents.OpenAIAgent(workloads.MODEL, url, workloads.KEY)
    return ail.Runtime(agent, cache=folder).ask, ail.AsyncRuntime(agent, cache=folder).ask


def hits(library: str, url: str, folder: str, words: str) -> None:
    """Prints the microseconds of a blocking hit and of an awaited one."""
    ask, ask_async = askers(library, url, folder)

    def blocking() -> None:
        for prompt in prompts(HITS, int(words)):
            ask(prompt)

    async def awaiting() -> None:
        for prompt in prompts(HITS, int(words)):
            await ask_async(prompt)

    for work in blocking, lambda: asyncio.run(awaiting()):
        work()
        started = time.process_time()
        work()
        print((time.process_time() - started) / HITS * 1e6)


def rows(url: str, folder: str, count: str) -> None:
    """Prints the peak megabytes, the seconds and the paid calls of one pass."""
    import ail

    with ail.Runtime(ail.agents.OpenAIAgent(workloads.MODEL, url), cache=folder) as ai:
        started = time.perf_counter()
        with ai.budget() as spent:
            for _ in ai.map(ai.ask, prompts(int(count), 50), progress=False):
                pass
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(peak, time.perf_counter() - started, spent.calls)


def child(python: Path, *arguments: object) -> list[float]:
    command = [python, __file__, "--child", *map(str, arguments)]
    output = subprocess.check_output(command, env=os.environ | environments.QUIET, text=True)
    return list(map(float, output.split()))


def compare(folder: Path) -> None:
    pythons = {name: environments.install(folder, name) for name in ("ail", "dspy")}
    with stand_in.running() as url, tempfile.TemporaryDirectory() as scratch:
        for words in 20, 2_000:
            times = {name: [] for name in pythons}
            for _ in range(ROUNDS):
                for name, python in pythons.items():
                    cache = f"{scratch}/{name}{words}/"
                    times[name].append(child(python, "hits", name, url, cache, words))
            for at, api in enumerate(("sync", "async")):
                ours, theirs = (statistics.median(t[at] for t in times[n]) for n in pythons)
                print(f"{words} words, {api}: {ours:.0f} and {theirs:.0f} µs, {ours / theirs:.2f}")
        for count in 100_000, 10_000, 100_000:
            peak, seconds, paid = child(pythons["ail"], "rows", url, f"{scratch}/rows/", count)
            print(f"{count:,} rows, {paid:,.0f} paid: {peak:.1f} MB, {seconds:.1f} s")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        {"hits": hits, "rows": rows}[sys.argv[2]](*sys.argv[3:])
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("--environments", type=Path, default=environments.ENVIRONMENTS)
        compare(parser.parse_args().environments)
