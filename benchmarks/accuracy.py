"""Accuracy of judge, pick, extract and act on labelled files, beside other libraries.

    nox -s accuracy -- --intents a.jsonl --slots b.jsonl --tools c.jsonl

Each file has one JSON object a line:
    intents  {"text": ..., "label": ...}
    slots    {"text": ..., "slots": {name: text}}
    tools    {"question": ..., "tools": [{name, description, parameters}], "accepted": [...]}
             as in the Berkeley Function Calling Leaderboard; none accepted means no tool fits.
"""

import argparse
import importlib
import inspect
import json
import os
import random
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pydantic
from environments import ENVIRONMENTS, QUIET, install

import ail
from ail.testing import ScriptedAgent

ROWS = ["ail-local", "ail", "instructor", "pydantic_ai", "dspy"]
SLOT_HINT = "Extract the details that the message gives, in its own words. Use null for the others."
PYTHON_TYPES = {"string": str, "integer": int, "float": float, "boolean": bool, "dict": dict}


class Case(NamedTuple):
    method: str
    arguments: tuple[Any, ...]
    is_right: Callable[[Any], bool]


def load(path: Path) -> list[dict[str, Any]]:
    lines = path.read_text(encoding="utf-8-sig").split("\n")
    return [json.loads(line) for line in lines if line.strip()]


def equals(expected: object) -> Callable[[Any], bool]:
    return lambda result: result == expected


def judge_cases(rows: list[Any], chosen: list[Any], rng: random.Random) -> Iterator[Case]:
    labels = sorted({row["label"] for row in rows})
    for index, row in enumerate(chosen):
        holds = index < len(chosen) / 2
        label = row["label"] if holds else rng.choice([x for x in labels if x != row["label"]])
        values = {"topic": label.replace("_", " ").lower(), "text": row["text"]}
        yield Case("judge", ('This message is about "{topic}": {text}', values), equals(holds))


def pick_cases(rows: list[Any], chosen: list[Any], rng: random.Random) -> Iterator[Case]:
    labels = sorted({row["label"] for row in rows})
    for row in chosen:
        options = [*rng.sample([x for x in labels if x != row["label"]], 7), row["label"]]
        rng.shuffle(options)
        question = "What is this customer asking about? {text}"
        yield Case("pick", (question, {"text": row["text"]}, options), equals(row["label"]))


def plain(text: object) -> str:
    return re.sub(r"[\W_]+", "", str(text or "").casefold())


def extract_cases(rows: list[Any], chosen: list[Any]) -> Iterator[Case]:
    names = sorted({name for row in rows for name in row["slots"]})
    fields: Any = dict.fromkeys(names, (str | None, None))
    model = pydantic.create_model("Details", **fields)
    for row in chosen:

        def is_right(result: Any, slots: dict[str, str] = row["slots"]) -> bool:
            """Every slot is empty where it should be, and otherwise overlaps the label."""
            pairs = [(plain(getattr(result, name)), plain(slots.get(name))) for name in names]
            return all(bool(a) == bool(b) and (a in b or b in a) for a, b in pairs)

        yield Case("extract", (row["text"], model, SLOT_HINT), is_right)


def function_for(tool: dict[str, Any], calls: list[Any]) -> Callable[..., str]:
    def function(**arguments: Any) -> str:
        calls.append((tool["name"], arguments))
        return "done"

    parameters, documented = [], []
    for name, field in tool["parameters"]["properties"].items():
        kind: Any = PYTHON_TYPES.get(field.get("type"), Any)
        if field.get("type") == "array":
            kind = list[PYTHON_TYPES.get(field.get("items", {}).get("type"), Any)]
        options = {"annotation": kind}
        if name not in tool["parameters"].get("required", ()):
            options = {"annotation": kind | None, "default": None}
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, **options))
        documented.append(f"    {name}: {field.get('description', '')}")
    function.__name__ = function.__qualname__ = tool["name"].replace(".", "_")
    function.__doc__ = "\n".join([tool["description"], "", "Args:", *documented])
    function.__signature__ = inspect.Signature(parameters, return_annotation=str)
    function.__annotations__ = {p.name: p.annotation for p in parameters} | {"return": str}
    return function


def same(value: object, accepted: object) -> bool:
    if isinstance(value, list) and isinstance(accepted, list):
        return len(value) == len(accepted) and all(map(same, value, accepted))
    return plain(value) == plain(accepted) if isinstance(accepted, str) else value == accepted


def act_cases(chosen: list[Any]) -> Iterator[Case]:
    for row in chosen:
        calls: list[Any] = []

        def is_right(
            _: object, calls: list[Any] = calls, accepted: list[Any] = row["accepted"]
        ) -> bool:
            """The first call has the right tool and arguments, or there is none if none fits."""
            if not (calls and accepted):
                return not calls and not accepted
            name, arguments = calls[0]
            wanted = accepted[0].get(name)
            return wanted is not None and all(
                any(same(arguments.get(key), value) for value in values)
                for key, values in wanted.items()
            )

        yield Case(
            "act", (row["question"], [function_for(t, calls) for t in row["tools"]]), is_right
        )


def cases_for(task: str, args: argparse.Namespace) -> list[Case]:
    path = {"extract": args.slots, "act": args.tools}.get(task, args.intents)
    if path is None:
        return []
    rng, rows = random.Random(args.seed), load(path)
    chosen = rng.sample(rows, min(args.items, len(rows)))
    if task == "judge":
        return list(judge_cases(rows, chosen, rng))
    if task == "pick":
        return list(pick_cases(rows, chosen, rng))
    return list(extract_cases(rows, chosen) if task == "extract" else act_cases(chosen))


def table_cells(peer: Any, cases: list[Case], verbose: bool) -> str:
    tokens, positions = peer.tokens, range(len(cases))
    report = ail.Runtime(ScriptedAgent()).measure(  # the peer calls the model, and counts tokens
        lambda at: getattr(peer, cases[at].method)(*cases[at].arguments),
        positions,
        positions,
        limit=1,
        metric=lambda result, at: cases[at].is_right(result),
        progress=False,
    )
    for each in report.errors if verbose else ():
        asked = cases[each.position].arguments[:2]
        print(f"  wrong: {asked!r:.150} -> {each.error or each.result!r:.200}")
    valid = sum(not each.error for each in report.items) / len(cases)
    used = (peer.tokens - tokens) / len(cases)
    return f"{report.accuracy:.2f} | {valid:.2f} | {used:.0f} | {report.seconds:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("intents", "slots", "tools"):
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument(
        "--rows",
        nargs="+",
        choices=ROWS,
        default=ROWS,
        help="ail-local runs the model in process",
    )
    tasks = ["judge", "pick", "extract", "act"]
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--base-url", default="http://127.0.0.1:8080/v1")
    parser.add_argument("--items", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true")
    parser.add_argument("--environments", type=Path, default=ENVIRONMENTS)
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.as_peer:
        print("| row | task | accuracy | valid | tokens an item | seconds an item |")
        print("|---|---|---|---|---|---|", flush=True)
    for row in args.rows:
        name, *variants = row.split("-")
        if name != "ail" and not args.as_peer:
            python = install(args.environments / "with_ail", name, "ail")
            command = [python, *sys.argv, "--as-peer", "--rows", row]
            subprocess.run(command, check=True, env=os.environ | QUIET)
            continue
        peer = importlib.import_module(f"accuracy_peers.{name}").Peer(
            args.model, args.base_url, *variants
        )
        for task in args.tasks:
            if cases := cases_for(task, args):
                print(f"| {row} | {task} | {table_cells(peer, cases, args.verbose)} |", flush=True)


if __name__ == "__main__":
    main()
