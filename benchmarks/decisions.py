"""judge, pick, validate, eval and extract, each beside one plain call to the same llama.cpp server.

    nox -s decisions -- HuggingFaceTB/SmolLM2-360M-Instruct --set choosing --data folder

Choose a method on the `choosing` set, and report it on the `reporting` set. Each task is a JSON
file in decision_tasks/, and is model-labelled:
    verb, prompt  how AIL is called
    plain         the only message of the plain call, which a grammar holds to the answers
    options       for pick, unless each item has its own
    fields        for extract: {name: {type, optional, description}}. All must be right.
    items         [{text, label, and any other placeholder}], or else
    sample        {file, split, take: [{from, count, label}]}: rows {text, label, split} of a JSONL
                  file in --data. `from` lists the file's labels, or is "others".

Results in --out are reused, so give each model and each version of AIL a folder of its own.
"""

import argparse
import datetime
import hashlib
import json
import random
import sys
import urllib.request
from decimal import Decimal
from pathlib import Path
from statistics import fmean, median
from typing import Any, Literal

import pydantic

import ail
from ail.agents import OpenAIAgent, Reply

TASKS = Path(__file__).parent / "decision_tasks"
ROWS = ("plain", "ail")
MAX_TOKENS = 200
FIELD_TYPES = {"str": str, "int": int, "date": datetime.date, "Decimal": Decimal}
BANDS = {"0.9 or more": 0.9, "0.7 to 0.9": 0.7, "0.5 to 0.7": 0.5, "under 0.5": 0.0}

Data = dict[str, Any]


def drawn(sample: Data, path: Path) -> list[Data]:
    lines = path.read_text(encoding="utf-8-sig").split("\n")
    rows = [json.loads(line) for line in lines if line.strip()]
    rows = [row for row in rows if "split" not in sample or row["split"] == sample["split"]]
    named = {label for take in sample["take"] if take["from"] != "others" for label in take["from"]}
    others = {row["label"] for row in rows} - named
    rng, items = random.Random(0), []
    for take in sample["take"]:
        labels = others if take["from"] == "others" else take["from"]
        texts = rng.sample([row["text"] for row in rows if row["label"] in labels], take["count"])
        items += [{"text": text, "label": take["label"]} for text in texts]
    rng.shuffle(items)
    return items


def load(path: Path, data: Path | None, count: int | None) -> Data | None:
    """The task with its first `count` items, or None if they come from a file that is missing."""
    task = json.loads(path.read_text(encoding="utf-8"))
    if sample := task.get("sample"):
        if data is None or not (data / sample["file"]).exists():
            print(f"Skipped {path.stem}: it needs {sample['file']} in --data.", file=sys.stderr)
            return None
        task["items"] = drawn(sample, data / sample["file"])
    return task | {"items": task["items"][:count]}


def record_type(task: Data, plain: bool = False) -> type[pydantic.BaseModel]:
    """The plain call's has JSON numbers for amounts, and must give every field, if only as null."""
    fields: Any = {}
    for name, field in task["fields"].items():
        kind: Any = field["type"]
        kind = Literal[tuple(kind)] if isinstance(kind, list) else FIELD_TYPES[kind]
        kind = float if plain and kind is Decimal else kind
        default = None if field["optional"] and not plain else ...
        described = pydantic.Field(default, description=field.get("description"))
        fields[name] = (kind | None if field["optional"] else kind, described)
    return pydantic.create_model("Details", **fields)


def same_field(kind: object, value: Any, label: Any) -> bool:
    if value is None or label is None:
        return value is label
    if kind == "Decimal":
        return float(value) == label
    return str(value).casefold().strip(" .") == str(label).casefold().strip(" .")


def is_right(task: Data, result: Any, label: Any) -> bool:
    if task["verb"] == "eval":
        return result > 0.5 if label > 0.5 else result < 0.5
    if task["verb"] == "extract":
        fields = task["fields"].items()
        return all(same_field(field["type"], result[name], label[name]) for name, field in fields)
    return result == label


def placeholders(item: Data, *without: str) -> Data:
    return {name: item[name] for name in item if name not in ("label", "options", *without)}


def ask_plainly(base_url: str, task: Data, item: Data, notes: Data) -> Any:
    options = item.get("options", task.get("options", []))
    text = task["plain"].format(**placeholders(item), options=", ".join(options))
    messages = [{"role": "user", "content": text}]
    body: Data = {"messages": messages, "temperature": 0, "max_tokens": MAX_TOKENS}
    answers = {
        "pick": {option: option for option in options},
        "eval": {str(digit): digit / 4 for digit in range(5)},
    }.get(task["verb"], {"yes": True, "Yes": True, "no": False, "No": False})
    if model := task["verb"] == "extract" and record_type(task, plain=True):
        body["json_schema"] = model.model_json_schema()
    else:
        body["grammar"] = "root ::= " + " | ".join(map(json.dumps, answers))
    address, headers = f"{base_url}/chat/completions", {"Content-Type": "application/json"}
    request = urllib.request.Request(address, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request, timeout=600) as response:
        reply = json.load(response)
    notes["tokens"] = reply["usage"]["total_tokens"]
    answer = reply["choices"][0]["message"]["content"]
    return model.model_validate_json(answer).model_dump(mode="json") if model else answers[answer]


def call_verb(ai: ail.Runtime, task: Data, item: Data) -> Any:
    prompt, text = task["prompt"], item["text"]
    match task["verb"]:
        case "judge":
            return ai.judge(prompt, **placeholders(item))
        case "pick":
            return ai.pick(prompt, item.get("options", task.get("options")), **placeholders(item))
        case "eval":
            return ai.eval(text, prompt, **placeholders(item, "text"))
        case "extract":
            return ai.extract(text, record_type(task), prompt).model_dump(mode="json")
    with ai.decisions() as made:
        try:
            ai.validate(text, prompt, **placeholders(item, "text"))
        except ail.ValidationError:
            if not made:  # an unreadable reply is no verdict
                raise
            return False
    return True


def ask_ail(ai: ail.Runtime, task: Data, item: Data, notes: Data) -> Any:
    def count(call: ail.Call, proceed: Any) -> Reply:
        if made and task["verb"] == "validate":  # the reason for a failure is no part of deciding
            return Reply()
        reply = proceed(call)
        notes["tokens"] += reply.usage.input_tokens + reply.usage.output_tokens
        return reply

    with ai.decisions() as made, ai.around(count):
        result = call_verb(ai, task, item)
    notes["probability"] = made[-1].probability if made else None
    return result


def run(task: Data, row: str, base_url: str) -> list[Data]:
    """Each item's result. A new runtime, so that what is measured once is paid for in each task."""
    items = task["items"]
    notes: list[Data] = [{"tokens": 0, "probability": None} for _ in items]

    def answer(at: int) -> Any:
        try:
            if row == "plain":
                return ask_plainly(base_url, task, items[at], notes[at])
            return ask_ail(ai, task, items[at], notes[at])
        except (OSError, ail.AgentError) as error:  # ends the run, so it is not saved as wrong
            raise ail.ConfigError(f"The server at {base_url} failed: {error}") from error

    with ail.Runtime(OpenAIAgent("local", base_url, temperature=0, max_tokens=MAX_TOKENS)) as ai:
        report = ai.measure(
            answer,
            range(len(items)),
            [item["label"] for item in items],
            limit=1,
            metric=lambda result, label: is_right(task, result, label),
            progress=False,
        )
    kept = ("result", "label", "score", "error", "seconds")
    return [
        {key: getattr(each, key) for key in kept} | notes[each.position] for each in report.items
    ]


def results_for(name: str, task: Data, row: str, args: argparse.Namespace) -> list[Data]:
    """From the out folder if they are there. A changed task or --items has a file of its own."""
    digest = hashlib.sha256(json.dumps(task).encode()).hexdigest()[:8]
    path = args.out / args.set / f"{name}.{row}.{digest}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".part")
        draft.write_text(json.dumps(run(task, row, args.base_url), indent=1))
        draft.replace(path)
    return json.loads(path.read_text())


def figures(results: dict[str, list[Data]]) -> dict[str, float]:
    """A task's figures. The median leaves out the tokens that are spent once for a prompt."""
    found = {}
    for row, items in results.items():
        tokens = [item["tokens"] for item in items]
        found[row] = fmean(item["score"] for item in items)
        found |= {f"{row} median": median(tokens), f"{row} mean": fmean(tokens)}
    if len(results) == len(ROWS):
        found["gain"] = found["ail"] - found["plain"]
        found["ratio"] = found["ail median"] / found["plain median"]
        found["ratio of means"] = found["ail mean"] / found["plain mean"]
    return found


COLUMNS = {
    "plain": ("plain", ".2f"),
    "ail": ("AIL", ".2f"),
    "gain": ("gain", "+.2f"),
    "plain median": ("plain's tokens, median", ".0f"),
    "ail median": ("AIL's tokens, median", ".0f"),
    "ail mean": ("AIL's tokens, mean", ".0f"),
    "ratio": ("ratio of medians", ".1f"),
}


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_summary(tasks: dict[str, dict[str, float]]) -> None:
    def mean(key: str) -> float:
        return fmean(found[key] for found in tasks.values())

    worst = min(tasks, key=lambda name: tasks[name]["gain"])
    loss = f"{tasks[worst]['gain']:+.2f} ({worst})" if tasks[worst]["gain"] < 0 else "none"
    print(f"\nMean gain over {len(tasks)} tasks: {mean('gain'):+.3f}. Worst loss: {loss}.")
    print(f"Mean ratio of tokens: {mean('ratio'):.1f} by medians,", end=" ")
    print(f"{mean('ratio of means'):.1f} by means.")


def print_bands(decisions: list[Data]) -> None:
    scores: dict[str, list[float]] = {band: [] for band in (*BANDS, "none")}
    for each in decisions:
        given = each["probability"]
        band = "none" if given is None else next(b for b, low in BANDS.items() if given >= low)
        scores[band].append(each["score"])
    print()
    print_head("probability in judge, validate and pick", "answers", "share right")
    for band, found in scores.items():
        print_row(band, len(found), f"{fmean(found):.2f}" if found else "")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--base-url", default="http://127.0.0.1:8080/v1")
    parser.add_argument("--set", choices=["choosing", "reporting"], default="choosing")
    parser.add_argument("--tasks", nargs="+", default=[""], help="names, or how they begin")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--items", type=int, help="at most this many a task")
    parser.add_argument("--data", type=Path, help="the folder of the files that tasks sample")
    parser.add_argument("--out", type=Path, required=True, help="the folder for raw results")
    args = parser.parse_args()
    paths = sorted((TASKS / args.set).glob("*.json"))
    if args.items is not None and args.items < 1:
        parser.error("--items must be 1 or more")
    for start in args.tasks:
        if not any(path.stem.startswith(start) for path in paths):
            parser.error(f"no task of the {args.set} set begins with {start!r}")
    print_head("task", "items", *(title for title, _ in COLUMNS.values()))
    compared, decisions = {}, []
    for path in (path for path in paths if path.stem.startswith(tuple(args.tasks))):
        if (task := load(path, args.data, args.items)) is None:
            continue
        results = {row: results_for(path.stem, task, row, args) for row in args.rows}
        found = figures(results)
        cells = (format(found[k], style) if k in found else "" for k, (_, style) in COLUMNS.items())
        print_row(path.stem, len(task["items"]), *cells)
        if "gain" in found:
            compared[path.stem] = found
        if task["verb"] in ("judge", "validate", "pick"):
            decisions += results.get("ail", [])
    if compared:
        print_summary(compared)
    if decisions:
        print_bands(decisions)


if __name__ == "__main__":
    main()
