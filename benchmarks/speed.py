"""CPU a call, beside other libraries, interleaved in one run against one loopback server."""

import argparse
import contextlib
import os
import random
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import stand_in
from environments import ENVIRONMENTS, PACKAGES, QUIET, install
from workloads import CHECKS

HERE = Path(__file__).resolve().parent
UNITS = {"first_answer": "CPU ms", "fan_out": "CPU ms", "fan_out_wall": "ms"}


@contextlib.contextmanager
def worker(python: Path, row: str, url: str) -> Iterator[subprocess.Popen]:
    command = [python, HERE / "speed_worker.py", row, url]
    env = QUIET | {"PATH": os.environ["PATH"], "HOME": str(python.parent.parent)}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def sample(process: subprocess.Popen, workload: str) -> list[float]:
    print(workload, file=process.stdin, flush=True)
    line = process.stdout.readline()
    if not line:
        raise RuntimeError(f"{process.args[2]} failed at {workload}")
    return [float(figure) for figure in line.split()]


def measure(
    pythons: dict[str, Path], rounds: int, fan_outs: int
) -> dict[str, dict[str, list[float]]]:
    results: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def rows() -> list[str]:
        return random.sample(list(pythons), len(pythons))

    with (
        stand_in.running() as url,
        stand_in.running(0.2) as slow_url,
        contextlib.ExitStack() as stack,
    ):
        workers = {row: stack.enter_context(worker(pythons[row], row, url)) for row in pythons}
        for turn in range(rounds + 1):
            for workload in CHECKS:
                for row in rows():
                    figures = sample(workers[row], workload)
                    results[workload][row] += figures if turn else []  # the first turn warms up
        for workload, count, address in (
            ("first_answer", rounds, url),
            ("fan_out", fan_outs, slow_url),
        ):
            for row in (row for _ in range(count) for row in rows()):
                with worker(pythons[row], row, address) as process:
                    for suffix, figure in zip(
                        ("", "_wall"), sample(process, workload), strict=False
                    ):
                        results[workload + suffix][row].append(figure)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", default=list(PACKAGES), choices=list(PACKAGES))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--fan-outs", type=int, default=2)
    parser.add_argument("--environments", type=Path, default=ENVIRONMENTS)
    args = parser.parse_args()
    results = measure(
        {row: install(args.environments, row) for row in args.rows}, args.rounds, args.fan_outs
    )
    columns = ["workload", *args.rows, "ail / best peer"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for workload, samples in results.items():
        medians = {row: statistics.median(figures) for row, figures in samples.items() if figures}
        best = min((figure for row, figure in medians.items() if row != "ail"), default=None)
        cells = [f"{medians[row]:,.0f}" if row in medians else "" for row in args.rows]
        cells.append(f"{medians['ail'] / best:.2f}" if best and "ail" in medians else "")
        print(f"| {workload}, {UNITS.get(workload, 'CPU µs')} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
