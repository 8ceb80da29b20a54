"""The example notebook, in a real kernel, with the model's replies scripted."""

import json
import shutil

import pytest
from support import ROOT

import ail

# It knows the answers once the teams are described, and until then says "billing".
MODEL = """
import csv, pathlib, ail.testing
rows = list(csv.reader(pathlib.Path("labelled_tickets.csv").read_text("utf-8").splitlines()))[1:]
def pick(call):
    known = (team for text, team in rows if text in call.prompt)
    return next(known) if "saved cards" in call.prompt else "billing"
agent = ail.testing.ScriptedAgent(pick=pick)
ail.agents.OpenAIAgent = lambda model: agent
"""


@pytest.mark.filterwarnings("ignore")
def test_the_notebook_labels_measures_and_compares(tmp_path):
    from jupyter_client.manager import start_new_kernel

    shutil.copy(ROOT / "examples" / "labelled_tickets.csv", tmp_path)
    notebook = json.loads((ROOT / "examples" / "measure.ipynb").read_bytes())
    cells = ["".join(each["source"]) for each in notebook["cells"] if each["cell_type"] == "code"]
    manager, client = start_new_kernel(cwd=str(tmp_path))
    shown = []
    try:
        for cell in [MODEL, *cells, *cells, "len(agent.calls), set(tickets.guess)"]:
            reply = client.execute_interactive(
                cell, timeout=60, output_hook=lambda m: shown.append(m["content"].get("data", {}))
            )
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    *outputs, last = filter(None, shown)
    first, second = [each for each in outputs if "<svg" in each.get("text/html", "")][:2]
    assert "Accuracy 25.0% on 32 items" in first["text/plain"]
    assert "better (p = 1.2e-07). 24 fixed, 0 broke" in second["text/html"]
    assert last["text/plain"] == "(64, {'billing'})"  # each prompt was paid for once
    assert ail.Report.load(tmp_path / "report.json").accuracy == 1
