"""DSPy's few-shot optimisers on the task that learning.py gives on standard input, as JSON."""

import json
import sys
from contextlib import redirect_stdout
from typing import Literal

import dspy
import numpy as np
from accuracy_peers.dspy import Peer

task = json.load(sys.stdin)
peer = Peer(task["model"], task["base_url"])
peer.lm.model_type = "chat"  # llama.cpp refuses its examples in the Responses API
fields = {
    "text": (str, dspy.InputField()),
    "answer": (Literal[tuple(task["options"])], dspy.OutputField()),
}
program = dspy.Predict(dspy.Signature(fields, task["question"]))
examples = [dspy.Example(text=t, answer=a).with_inputs("text") for t, a in task["train"]]
embedder = dspy.Embedder(
    lambda texts: np.array([task["vectors"][text.removeprefix("text: ")] for text in texts]),
    caching=False,
)
OPTIMISERS = {
    "LabeledFewShot": lambda: dspy.LabeledFewShot().compile(program, trainset=examples),
    "BootstrapFewShot": lambda: dspy.BootstrapFewShot(
        metric=lambda example, said, trace=None: example.answer == said.answer
    ).compile(program, trainset=examples),
    # By default it would bootstrap again for each item, at up to eight more calls.
    "KNNFewShot": lambda: dspy.KNNFewShot(8, examples, embedder, max_bootstrapped_demos=0).compile(
        program
    ),
}
for name, optimised in OPTIMISERS.items():
    start = peer.tokens
    with redirect_stdout(sys.stderr):  # it prints its progress
        answer, learned = optimised(), peer.tokens
        said = [answer(text=text).answer for text, _ in task["test"]]
        print(name, said)
    right = sum(each == label for each, (_, label) in zip(said, task["test"], strict=True))
    count = len(task["test"])
    print(
        f"| DSPy {dspy.__version__}, {name} | {count - right} of {count} "
        f"| {(peer.tokens - learned) / count:.0f} | {learned - start} |",
        flush=True,
    )
