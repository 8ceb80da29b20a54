"""The RAG example on its own folder, with the questions of rag_questions.json.

An argument is the URL of a llama.cpp server. Without one, the model runs in process.
"""

import json
import re
import runpy
import sys
from pathlib import Path

import ail
from ail.testing import ScriptedUI

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parent / "examples"

rag = runpy.run_path(str(EXAMPLES / "rag.py"))
if sys.argv[1:]:
    agent = ail.agents.OpenAIAgent("local", sys.argv[1], temperature=0, max_tokens=200)
else:
    agent = ail.agents.LocalAgent(rag["DEFAULT_MODEL"], max_tokens=200)
ai = ail.Runtime(agent, ui=ScriptedUI())
index = rag["Index"](rag["read_passages"](EXAMPLES / "handbook"))
questions = json.loads((HERE / "rag_questions.json").read_text("utf-8"))
refusals = [(question, "^i cannot answer") for question in questions["uncovered"]]
for kind, cases in (("answered", questions["covered"]), ("refused", refusals)):
    right = 0
    for question, expected in cases:
        answer = rag["answer_question"](ai, index, question)
        right += answer.checked and bool(re.search(expected, answer.text.lower()))
        print(question, answer, flush=True)
    print(f"{kind}: {right} of {len(cases)}")
