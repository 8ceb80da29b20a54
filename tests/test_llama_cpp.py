"""The HTTP agents against real llama.cpp servers, which `nox -s llama` starts."""

import os
import sys

import pytest
from real_model import get_weather, run_every_operation
from support import ROOT, both, python

import ail
from ail.agents import OpenAIAgent

pytestmark = pytest.mark.llama


def openai(server="LLAMA_URL", **options):
    return OpenAIAgent(
        "smol", os.environ[server], **{"temperature": 0, "max_tokens": 200} | options
    )


def test_every_operation():
    with ail.Runtime(openai()) as ai:
        run_every_operation(ai)


@both
async def test_a_template_that_drops_tools_is_noticed():
    for server, native in (("LLAMA_URL", False), ("LLAMA_TOOLS_URL", True)):
        async with ail.AsyncRuntime(
            agent := openai(server, extra_body={"tool_choice": "required"} if native else {})
        ) as ai:
            result = await ai.conversation(tools=[get_weather]).act("What is the weather in Paris?")
        assert ("tools" in agent.features) is native
        assert result.calls or not native


@both
async def test_overflow_length_and_timeout():
    async with ail.AsyncRuntime(openai(max_tokens=2)) as ai:
        with pytest.raises(ail.AgentError, match="context size"):
            await ai.ask("word " * 5000)
        with pytest.raises(ail.ParseError, match="cut off"):
            await ai.ask("Tell me a long story.")
        with pytest.raises(ail.TimeoutError):
            async with ai.timeout("5ms"):
                await ai.ask("word " * 200)


def test_the_examples_that_use_a_server(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", os.environ["LLAMA_URL"])
    assert python("", "examples/hello_async.py", cwd=ROOT).strip()
    printed = python(
        "", "examples/rag.py", "Who won the cup?", "--base-url", os.environ["LLAMA_URL"], cwd=ROOT
    )
    assert "Answer: " in printed or "UNCHECKED" in printed
    from fastapi.testclient import TestClient

    monkeypatch.setattr(sys, "path", [str(ROOT / "examples"), *sys.path])
    from fastapi_handler import app

    with TestClient(app) as client:
        assert client.post("/route", json={"message": "Refund me"}).json()["team"] in (
            "sales",
            "refunds",
            "jobs",
        )
