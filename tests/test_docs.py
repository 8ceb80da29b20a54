"""Runs each page's Python examples as one program, with the models' replies scripted."""

import re
import runpy
import shutil

import pytest
from fastapi.testclient import TestClient
from support import ROOT, example_program

import ail
from ail.testing import Cassette, ScriptedAgent

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
README = {"pick": "refunds", "extract": {"order_id": "A17"}, "ask": "Sorry.", "validate": True}
SCRIPTS = {
    "README": README,
    "README.zh-CN": README | {"pick": "退款"},
    "operations": {
        "ask": "We are sorry, and will refund you today.",
        "judge": True,
        "pick": "refunds",
        "plan": ["Look up the order", "Refund it"],
        "extract": [
            {"id": "A17", "paid": "19.99"},
            {"problem": "broken", "words": ["refund"]},
            19.99,
        ],
        "sort": ["outage", "slow page", "typo"],
        "eval": [0.75, {"clear": 1.0, "warm": 0.25}],
        "validate": "No order is named.",
        "act": [
            ("order_status", {"order_id": "A17"}),
            "It has been delivered.",
            ("Calendar.events", {"date": "today"}),
        ],
        "ask_user": "Ada",
        "confirm": True,
    },
    "blocks": {
        "ask": lambda call: "Sleep your way to Vienna." if "Rejected" in call.prompt else "Vienna",
        "validate": ["It does not mention sleep.", True],
        "act": [("refund", {"amount": 500}), "That needs a manager."],
    },
    "agents": {"act": ("math_add", {"a": 2, "b": 3})},
    "assistants": {
        "act": [
            ("order_status", {"order_id": "A17"}),
            "It has been delivered.",
            '{"order": "A17", "is_late": false}',
            ("order_status", {"order_id": "B22"}),
            ("refund", {"order_id": "A17"}),
            "A17 is refunded.",
        ]
    },
    "services": {"ask": "Hello there", "extract": {"name": "Ada", "age": 36}},
    "batches": {
        "pick": lambda call: "billing" if "charged" in call.prompt else "delivery",
        "ask": "It was broken.",
    },
    "tables": {
        "extract": [[{"party": "Supplier", "evidence": "shall deliver within 30 days"}]],
        "ask": "Your refund",
        "pick": lambda call: "billing" if "charged" in call.prompt else "delivery",
    },
    "learning": {
        "pick": lambda call: (
            "billing" if "charged" in call.prompt.split("team?")[-1] else "delivery"
        )
    },
    "testing": {"ask": "Hello!"},
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for vendor in ("OPENAI", "ANTHROPIC", "DEEPSEEK"):
        monkeypatch.setenv(f"{vendor}_API_KEY", "unused")
    (tmp_path / "photo.png").write_bytes(b"\x89PNG\r\n")
    (tmp_path / "invoice.pdf").write_bytes(b"%PDF-1.7")
    shutil.copy(ROOT / "tests" / "mcp_server.py", "server.py")
    made = []

    def run(page):
        def scripted(real):
            def make(*arguments, **options):
                real(*arguments, **options)  # it checks them
                return ScriptedAgent(**SCRIPTS[page.stem])

            return make

        for name in ("OpenAIAgent", "AnthropicAgent"):
            monkeypatch.setattr(ail.agents, name, scripted(getattr(ail.agents, name)))
        monkeypatch.setattr(ail.agents, "LocalAgent", scripted(lambda model: None))
        program, expected = example_program(page, tmp_path)
        names = runpy.run_path(str(program))
        made.extend(names.values())
        assert capsys.readouterr().out.splitlines() == expected
        return names

    yield run
    for each in made:
        if isinstance(each, ail.Runtime):
            each.close()


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda page: page.stem
)
def test_the_examples_print_what_the_page_says(run, page):
    assert run(page)["ail"] is ail


def test_the_handlers_of_the_services_page(run):
    with TestClient(run(ROOT / "docs" / "services.md")["app"]) as client:
        assert client.post("/chat/a", json={"text": "Hi"}).json() == "Hello there"
        assert client.post("/stream/a", json={"text": "Again"}).text == "Hello there"
        assert client.get("/chats").json() == {"a": ["Hi", "Hello there", "Again", "Hello there"]}
        client.delete("/me")
        assert client.get("/chats").json() == {}


def test_the_tests_of_the_testing_page(run):
    names = run(ROOT / "docs" / "testing.md")
    names["test_a_rude_draft_is_rewritten"]()
    names["test_with_a_real_model"](lambda make_agent: Cassette("real.json", make_agent()))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor
