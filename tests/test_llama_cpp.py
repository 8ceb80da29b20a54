"""The HTTP agents against real llama.cpp servers, which `nox -s llama` starts."""

import json
import os
import sys

import pytest
from real_model import get_weather, run_every_operation
from support import ROOT, both, python

import ail
from ail.agents import AnthropicAgent, Message, OpenAIAgent, Request, ToolSpec

pytestmark = pytest.mark.llama


def openai(server="LLAMA_URL", **options):
    return OpenAIAgent(
        "smol", os.environ[server], **{"temperature": 0, "max_tokens": 100} | options
    )


def anthropic(server="LLAMA_URL"):
    return AnthropicAgent("smol", os.environ[server], max_tokens=100, extra_body={"temperature": 0})


def test_every_operation():
    with ail.Runtime(openai()) as ai:
        run_every_operation(ai)


@pytest.mark.parametrize("make", [openai, anthropic])
@both
async def test_a_chat_and_its_streams(make):
    async with ail.AsyncRuntime(make()) as ai, ai.budget(tokens=10_000) as budget:
        chat = ai.conversation("Reply in one short sentence.")
        assert "Paris" in await chat.ask("What is the capital of France?")
        pieces = [piece async for piece in chat.stream("What is the capital of Italy?")]
        assert len(pieces) > 2
        assert chat.history[-1].content == "".join(pieces)
        assert (budget.calls, budget.tokens > 50) == (2, True)


async def test_any_text_is_scored_and_in_its_own_tokens():
    agent, turns = openai(), (Message("user", "Hi"),)

    async def score(*choices):
        return await agent.complete(Request("pick", "", turns, choices=choices, prefill=""))

    assert (await score("Answer: pending top up")).usage.output_tokens == 5
    odd = (
        "退款 🙂",
        "é £5 “a”",
        'a\\ "b"\n\tc',
        "a\0\b\f\u2028\ud83d",
        "<|im_end|>",
        "\ufffd",
        " ",
        "",
    )
    assert all(-500 < each <= 0 for each in (await score(*odd)).logprobs)
    await agent.aclose()


def test_a_growing_object():
    with ail.Runtime(openai()) as ai:
        *growing, last = ai.stream("Ada is 36.", type={"name": str, "age": int})
    assert growing
    assert (type(last.name), type(last.age)) == (str, int)


# So small a model calls a tool natively only when it is shown how.
SHOWN = (
    "Reply only with a <tool_call>. Example: <tool_call>\n"
    '{"name": "get_weather", "arguments": {"city": "Rome"}}\n</tool_call>'
)


@pytest.mark.parametrize("make", [openai, anthropic])
@both
async def test_native_tool_calls(make):
    async with ail.AsyncRuntime(agent := make("LLAMA_TOOLS_URL")) as ai:
        chat = ai.conversation(SHOWN, tools=[get_weather])
        result = await chat.act("Call get_weather for Paris.")
    assert "tools" in agent.features
    assert result == f"Sunny in {result.calls[-1].args['city']}"


@pytest.mark.parametrize("make", [openai, anthropic])
@both
async def test_a_streamed_turn_with_a_tool(make):
    async with ail.AsyncRuntime(agent := make("LLAMA_TOOLS_URL")) as ai:
        chat = ai.conversation(SHOWN, tools=[get_weather])
        items = [item async for item in chat.stream("Call get_weather for Paris.", max_steps=1)]
        started, finished = (item for item in items if not isinstance(item, str))
        assert (type(started), type(finished)) == (ail.ToolStarted, ail.ToolFinished)
        call, result = chat.history[1:3]
        assert call.native  # it was read from the stream, and not from text
        assert result.content == f"Sunny in {json.loads(call.tool_calls[0].arguments)['city']}"
        # The server takes those turns back, also where no tools are offered.
        assert await chat.ask("What is the weather there?")
    assert "tools" in agent.features


@pytest.mark.parametrize("make", [openai, anthropic])
async def test_no_text_is_streamed_by_a_model_that_never_saw_the_tools(make):
    tools = (ToolSpec("get_weather", "Get the weather.", {"type": "object", "properties": {}}),)
    request = Request("act", "Be brief.", (Message("user", "Name three colours."),), tools=tools)
    blind, sighted, pieces = make(), make("LLAMA_TOOLS_URL"), []
    with pytest.raises(ail.AgentError, match="does not take tools"):
        await blind.complete_streaming(request, pieces.append)
    assert not pieces
    reply = await sighted.complete_streaming(request, pieces.append)
    assert (len(pieces) > 2, "".join(pieces)) == (True, reply.text)
    for agent in blind, sighted:
        await agent.aclose()


def test_a_model_too_small_to_call_tools_itself_is_led_to_one():
    with ail.Runtime(openai("LLAMA_TOOLS_URL")) as ai:
        result = ai.conversation(tools=[get_weather]).act("Get the weather in Paris.")
    assert [call.name for call in result.calls] == ["get_weather"]


def test_a_template_that_drops_tools_is_noticed():
    with ail.Runtime(agent := openai()) as ai:
        result = ai.conversation("Be brief.", tools=[get_weather]).act("Get the weather in Paris.")
    assert "tools" not in agent.features
    assert result.calls or result.finished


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
    options = ["--base-url", os.environ["LLAMA_URL"], "--max-tokens", "60"]
    printed = python("", "examples/rag.py", "Which bus goes there?", *options, cwd=ROOT)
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


async def test_one_request_scores_all_choices_of_one_token_as_forcing_each_would():
    agent, turns = openai(), (Message("user", "Name a colour."),)

    async def score(*choices, **options):
        asked = Request("pick", "", turns, choices=choices, prefill="Answer:", **options)
        return await agent.complete(asked)

    red, blue, both = await score(" red"), await score(" blue"), await score(" red", " blue")
    assert both.logprobs == pytest.approx(red.logprobs + blue.logprobs, abs=0.2)
    assert both.usage.input_tokens == red.usage.input_tokens
    assert (await score(" red wine")).logprobs < red.logprobs
    start = await score(" red wine", max_tokens=1)
    assert start.logprobs == pytest.approx(red.logprobs, abs=0.2)
    await agent.aclose()
