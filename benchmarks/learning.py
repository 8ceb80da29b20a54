"""What `ai.learn` achieves on public data, beside the simplest alternatives and DSPy.

    nox -s benchmark -- learning DATA [labels teacher yes-no dspy]

DATA has banking77-full.jsonl, clinc150.jsonl and poem-sentiment.jsonl, with one JSON object a line:
    {"split": "train", "text": ..., "label": ...}, and in some of BANKING77's also "teacher".
The parts yes-no and dspy need a llama.cpp server.
"""

import argparse
import json
import os
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from accuracy import load
from environments import ENVIRONMENTS, QUIET, ROOT, install
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import ail
from ail.agents import LocalEmbedder, OpenAIAgent
from ail.testing import ScriptedAgent

Rows = list[dict[str, Any]]
QUESTION = "What is this bank customer's message about?"


class KeptEmbedder:
    """Embeds each text once, and keeps the vectors for the next run."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self._model, self._known = name, None, {}
        self._file = folder / f"{Path(name).name}.npz"
        if self._file.exists():
            with np.load(self._file) as kept:
                self._known = dict(zip(kept["texts"].tolist(), kept["vectors"], strict=True))

    def embed(self, texts: list[str]) -> list[Any]:
        texts = [" ".join(text.split()) for text in texts]
        if new := sorted(set(texts) - self._known.keys()):
            self._model = self._model or LocalEmbedder(self.name)
            self._known |= zip(new, np.float32(self._model.embed(new)), strict=True)
        return [self._known[text] for text in texts]

    def keep(self) -> None:
        if self._model:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            np.savez(self._file, texts=list(self._known), vectors=list(self._known.values()))


def column(rows: Rows, name: str = "text") -> list[Any]:
    return [row[name] for row in rows]


def splits(name: str) -> tuple[Rows, Rows]:
    rows = load(args.data / f"{name}.jsonl")
    return [r for r in rows if r["split"] == "train"], [r for r in rows if r["split"] != "train"]


def each_class(rows: Rows, names: list[Any], count: int, rng: random.Random) -> Rows:
    return [
        row for name in names for row in rng.sample([r for r in rows if r["label"] == name], count)
    ]


def runtime(agent: Any, **options: Any) -> ail.Runtime:
    return ail.Runtime(agent, embedder=embedder, learned=tempfile.mkdtemp(dir=scratch), **options)


def picker(names: list[str], answers: dict[str, str]) -> tuple[ail.Runtime, Callable[[str], str]]:
    """A function to learn, whose model gives these recorded answers, or else the first option."""

    def recorded(call: Any) -> str:
        text = re.findall(r"Message: (.*?) Which intent\?", call.prompt, re.DOTALL)[-1]
        return answers.get(text, names[0])

    ai = runtime(ScriptedAgent(pick=recorded))
    return ai, lambda text: ai.pick("Message: {text} Which intent?", names, text=text)


def answered(ai: ail.Runtime, function: Callable[[str], Any], rows: Rows) -> tuple[Any, Any, Any]:
    """Each row's answer, its probability, and whether the classifier gave it."""
    embedder.embed(column(rows))
    with ai.decisions() as made:
        said = [function(row["text"]) for row in rows]
    local = np.array([each.source == "classifier" for each in made])
    return np.array(said), np.array([each.probability or 0 for each in made]), local


def fitted(model: Any, rows: Rows, name: str = "label") -> Any:
    return model.fit(embedder.embed(column(rows)), column(rows, name))


def regression() -> LogisticRegression:
    """The default, C=1, is far too cautious for vectors of length 1."""
    return LogisticRegression(C=100, max_iter=300)


def calibration_error(sure: Any, right: Any) -> float:
    """The mean gap between confidence and accuracy, in ten bins of equal size."""
    bins = np.array_split(np.argsort(sure), 10)
    return sum(abs(sure[each].sum() - right[each].sum()) for each in bins) / len(sure)


def show(title: str, runs: list[dict[str, float]]) -> None:
    print(f"{title}: mean (least to most) of {len(runs)}")
    for name in runs[0]:
        values = [run[name] for run in runs]
        print(f"  {name}: {np.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})")


def from_labels() -> None:
    for name in "banking77-full", "clinc150":
        train, rest = splits(name)
        names = sorted(set(column(train, "label")) - {"oos"})
        test, strays = ([r for r in rest if (r["label"] == "oos") == oos] for oos in (False, True))
        truth, vectors, runs = np.array(column(test, "label")), embedder.embed(column(test)), []
        for seed in range(args.seeds):
            given = each_class(train, names, 10, random.Random(seed))
            ai, function = picker(names, {r["text"]: r["teacher"] for r in test if "teacher" in r})
            ai.learn(function, column(given), column(given, "label"), calls=0, progress=False)
            said, sure, local = answered(ai, function, test)
            right, simple = said == truth, fitted(regression(), given)
            run = {
                "right, with the model's share counted wrong": (right & local).mean(),
                "sent to the model": 1 - local.mean(),
                "calibration error": calibration_error(sure[local], right[local]),
                "logistic regression": simple.score(vectors, truth),
                "its calibration error": calibration_error(
                    simple.predict_proba(vectors).max(axis=1), simple.predict(vectors) == truth
                ),
                "nearest neighbour": fitted(KNeighborsClassifier(1), given).score(vectors, truth),
            }
            if strays:
                run["oos sent to the model"] = 1 - answered(ai, function, strays)[2].mean()
            else:
                run["right, with the teacher as the model"] = right.mean()
                run["the teacher alone"] = (truth == column(test, "teacher")).mean()
            familiar, started = np.array(column(test))[local][::10].tolist(), time.process_time()
            for text in familiar:
                function(text)
            spent = time.process_time() - started
            runs.append(run | {"CPU ms an item, but for embedding": spent * 1000 / len(familiar)})
        show(f"{name}, 10 labels a class", runs)
    model, started = LocalEmbedder(args.embedder), time.process_time()
    for row in test[::20]:
        model.embed([row["text"]])
    print(f"CPU ms to embed one: {(time.process_time() - started) * 1000 / len(test[::20]):.1f}")


def from_the_teacher() -> None:
    rows = [row for row in load(args.data / "banking77-full.jsonl") if "teacher" in row]
    names, answers = sorted(set(column(rows, "label"))), {r["text"]: r["teacher"] for r in rows}
    for agree in 0.95, 0.9:
        runs = []
        for seed in range(args.seeds):
            mixed = random.Random(seed).sample(rows, len(rows))
            given, test = mixed[: args.calls], mixed[args.calls :]
            ai, function = picker(names, answers)
            report = ai.learn(function, column(given), agree=agree, calls=args.calls)
            said, _, local = answered(ai, function, test)
            teacher, truth = np.array(column(test, "teacher")), column(test, "label")
            # The simplest way: the same split, and the threshold that just meets `agree` on it.
            simple = fitted(regression(), given[: report.examples], "teacher")
            vectors = embedder.embed(column(mixed[report.examples :]))
            sure = simple.predict_proba(vectors).max(axis=1)
            differs = simple.predict(vectors) != column(mixed[report.examples :], "teacher")
            held = report.tested
            least = np.sort(sure[:held][differs[:held]])[::-1][round(held * (1 - agree))]
            runs.append(
                {
                    "local": local.mean(),
                    "local, as reported": report.local_share,
                    "agreement": (said == teacher).mean(),
                    "promise broken": (said == teacher).mean() < agree,
                    "accuracy": (said == truth).mean(),
                    "the teacher's accuracy": (teacher == truth).mean(),
                    "logistic regression, local": (sure > least)[held:].mean(),
                    "its agreement": (kept := 1 - (differs & (sure > least))[held:].mean()),
                    "its promise broken": kept < agree,
                }
            )
        show(f"agree={agree}, {args.calls} calls", [{k: float(r[k]) for k in r} for r in runs])


def served() -> OpenAIAgent:
    return OpenAIAgent(args.model, args.base_url, temperature=0)


def yes_or_no() -> None:
    topical = "The customer's message is about topping up their account. Message: {text}"
    judged("banking77-full", topical, lambda label: bool(re.search("top(ping)?_up", label)))
    mood = 'The line "{text}" expresses a positive feeling'
    judged("poem-sentiment", mood, {"positive": True, "negative": False}.get)


def judged(name: str, claim: str, truth_of: Callable[[str], bool | None]) -> None:
    train, rest = ([r | {"label": truth_of(r["label"])} for r in rows] for rows in splits(name))
    test = each_class(rest, [True, False], 33, random.Random(0))
    truth, runs = column(test, "label"), []

    def learned(seed: int, **options: Any) -> tuple[Any, Rows, Any]:
        given = each_class(train, [True, False], 16, random.Random(seed))
        ai = runtime(served(), cache=args.cache / "replies")
        function = lambda text: ai.judge(claim, text=text)  # noqa: E731
        report = ai.learn(function, column(given), column(given, "label"), limit=1, **options)
        return report, given, (answered(ai, function, test)[0] == truth).mean()

    report, _, accuracy = learned(0, calls=args.testing_calls)
    ai = ail.Runtime(served(), cache=args.cache / "replies")
    before = np.mean([ai.judge(claim, text=row["text"]) == row["label"] for row in test])
    print(f"{report}\n{name}: zero-shot {before:.3f}, after learning {accuracy:.3f}")
    for seed in range(20):
        _, given, accuracy = learned(seed, calls=0)
        simple = fitted(regression(), given).score(embedder.embed(column(test)), truth)
        runs.append({"with calls=0": accuracy, "logistic regression": simple})
    show(f"{name}, 32 labels", runs)


def beside_dspy() -> None:
    (train, rest), rng = splits("banking77-full"), random.Random(0)
    names = rng.sample(sorted(set(column(train, "label"))), 10)
    given = each_class(train, names, 10, rng)
    test = rng.sample([row for row in rest if row["label"] in names], 50)
    random.Random(0).shuffle(given)  # BootstrapFewShot takes them from the start
    print("| | wrong | tokens an item | tokens to learn |\n|---|---|---|---|")
    ai = runtime(served())
    function = lambda text: ai.pick(QUESTION + " {text}", names, text=text)  # noqa: E731
    with ai.budget(tokens=10**7) as spent:
        method = ai.learn(function, column(given), column(given, "label"), calls=20, limit=1).method
    report = ai.measure(function, column(test), column(test, "label"), 1)
    print(f"| AIL, {method} | {len(report.errors)} of 50 | {report.tokens:.0f} | {spent.tokens} |")
    simple = fitted(regression(), given).predict(embedder.embed(column(test)))
    print(f"| logistic regression | {(simple != column(test, 'label')).sum()} of 50 | 0 | 0 |")
    texts = column(given + test)
    task = {"model": args.model, "base_url": args.base_url, "options": names, "question": QUESTION}
    task["vectors"] = dict(zip(texts, np.array(embedder.embed(texts)).tolist(), strict=True))
    for part, rows in ("train", given), ("test", test):
        task[part] = [(row["text"], row["label"]) for row in rows]
    python = install(ENVIRONMENTS / "with_numpy", "dspy")
    subprocess.run(["uv", "pip", "install", "-q", "-p", python, "numpy"], check=True)
    command = [python, ROOT / "benchmarks/learning_dspy.py"]
    subprocess.run(command, input=json.dumps(task).encode(), env=os.environ | QUIET, check=True)


PARTS = {
    "labels": from_labels,
    "teacher": from_the_teacher,
    "yes-no": yes_or_no,
    "dspy": beside_dspy,
}
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("data", type=Path)
parser.add_argument("parts", nargs="*", default=["labels", "teacher"])
parser.add_argument("--seeds", type=int, default=5)
parser.add_argument("--calls", type=int, default=1_000, help="of the teacher")
parser.add_argument("--testing-calls", type=int, help="to choose a method, in yes-no")
parser.add_argument("--embedder", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
parser.add_argument("--base-url", default="http://127.0.0.1:8080/v1")
parser.add_argument("--cache", type=Path, default=ROOT / ".cache" / "learning")
args = parser.parse_args()
embedder = KeptEmbedder(args.embedder, args.cache)

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in args.parts:
            PARTS[part]()
            embedder.keep()
