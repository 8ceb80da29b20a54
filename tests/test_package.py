"""The public surface, and what importing costs."""

import inspect
import re

import pytest
from support import ROOT, python

import ail
import ail.testing


def test_the_export_lists():
    assert sorted(ail.__all__) == sorted(
        """AIError AgentError BudgetError CancelError ConfigError ParseError StoreError
        TimeoutError ToolError ValidationError ActResult AsyncConversation AsyncRuntime
        Budget Call Conversation FRAMES Image PDF Record Runtime agents
        sorted""".split()
    )
    for module in (ail, ail.agents, ail.testing):
        assert {n for n in vars(module) if n[0].isalpha()} - {"testing"} == set(module.__all__)


def signatures(thing):
    found = {}
    for name in dir(type(thing)):
        if not name.startswith("_"):
            member = getattr(type(thing), name)
            parameters = (
                str(inspect.signature(member)).rpartition("->")[0] if callable(member) else ""
            )
            found[name.replace("aclose", "close")] = re.sub(
                r" \| [\w.]*AsyncIterable\[\S*\]", "", parameters
            )
    return found


@pytest.mark.parametrize(
    "part", [lambda ai: ai, lambda ai: ai.conversation(), lambda ai: ai.memory, lambda ai: ai.agent]
)
def test_the_two_runtimes_have_the_same_signatures(part):
    agent = ail.testing.ScriptedAgent()
    assert signatures(part(ail.Runtime(agent))) == signatures(part(ail.AsyncRuntime(agent)))


def test_two_files_alone_touch_frames():
    touching = [
        p.name
        for p in ROOT.glob("ail*/**/*.py")
        if re.search(r"_getframe|\.f_locals|currentframe", p.read_text("utf-8"))
    ]
    assert sorted(touching) == ["bytecode.py", "caller.py"]


@pytest.mark.parametrize("first", ["ail", "ail_sync"])
def test_importing_loads_nothing_heavy(first):
    heavy = {
        "httpx2",
        "torch",
        "transformers",
        "pydantic",
        "sqlalchemy",
        "tenacity",
        "tqdm",
    }
    code = f"import sys, {first}, ail, ail_sync\n"
    code += f"print(ail.Runtime is ail_sync.Runtime, {heavy} & set(sys.modules))"
    assert python(code) == "True set()\n"


def test_types_as_a_user_sees_them():
    arguments = (
        "-m mypy --strict --follow-imports=silent --ignore-missing-imports tests/typing_api.py"
    )
    assert "Success" in python("", *arguments.split(), cwd=ROOT)
