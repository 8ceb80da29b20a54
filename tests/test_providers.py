"""Streams over HTTP, `AnthropicAgent`, `FallbackAgent` and `OpenAIEmbedder`, against mocks."""

import pytest
from support import Replies, both
from test_streams import Pieces
from wire import KEY, URL, add, bodies, completion, delta, embeddings, events, failure, message

import ail
from ail.agents import AnthropicAgent, FallbackAgent, OpenAIAgent, OpenAIEmbedder
from ail.testing import ScriptedAgent


@pytest.fixture
def chat(httpx2_mock):
    return httpx2_mock.post(f"{URL}/chat/completions")


@pytest.fixture
def messages(httpx2_mock):
    return httpx2_mock.post("https://api.anthropic.com/v1/messages")


@both
async def test_an_openai_stream_with_every_oddity(chat):
    oddities = [": keep-alive", {"choices": []}, {"id": "x"}, delta(reasoning_content="hm")]
    chat.side_effect = [
        failure(503),
        events({"error": {"code": 502}}),
        events(
            *oddities,
            delta("a\u2028b\x85"),
            delta("好"),
            delta(finish="stop"),
            {"choices": [], "usage": {"prompt_tokens": 1}},
            "data: [DONE]",
        ),
        completion("not streamed"),
    ]
    async with ail.AsyncRuntime(OpenAIAgent("m", URL)) as ai:
        assert [piece async for piece in ai.stream("x")] == ["a\u2028b\x85", "好"]
        assert [piece async for piece in ai.stream("x")] == ["not streamed"]
    assert bodies(chat)[0]["stream_options"] == {"include_usage": True}


@pytest.mark.parametrize(
    "ending",
    [
        [],
        ["data: [DONE]"],
        ['data: {"choi'],
        [{"error": {"type": "server_error"}}],
        [delta(finish="length")],
        [delta(finish="content_filter")],
        [delta(finish="error")],
        [delta(refusal="No", finish="stop")],
    ],
)
def test_a_stream_that_ends_badly_is_an_error_and_is_not_repeated(chat, ending):
    chat.return_value = events(delta("a"), *ending)
    session, seen = ail.Runtime(OpenAIAgent("m", URL)).conversation(), []
    with pytest.raises((ail.AgentError, ail.ParseError)):
        seen.extend(session.stream("x"))
    assert (seen, chat.call_count, session.history) == (["a"], 1, [])


def claude(**options):
    return ail.Runtime(AnthropicAgent("claude", api_key=KEY, **options))


@both
async def test_anthropic_requests(messages, monkeypatch):
    with pytest.raises(ail.ConfigError, match="ANTHROPIC_API_KEY"):
        AnthropicAgent("claude")
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    messages.side_effect = [
        failure(529),
        message(""),
        message("1"),
        message("a", stop="pause_turn"),
        message("b"),
    ]
    async with ail.AsyncRuntime(AnthropicAgent("claude")) as ai, ai.context(system="S"):
        assert [await ai.ask("one"), await ai.ask("two")] == ["1", "ab"]
    headers, body = messages.calls.last.request.headers, bodies(messages)[-1]
    assert (headers["authorization"], headers["anthropic-version"]) == (
        f"Bearer {KEY}",
        "2026-10-21",
    )
    assert (body["system"], body["max_tokens"]) == ("S", 21_000)
    assert [turn["content"][0]["text"] for turn in body["messages"]] == [
        "one",
        "1",
        "two",
        "a",
    ]


def test_anthropic_tools_send_signed_thinking_back(messages):
    thinking = {"type": "thinking", "thinking": "hm", "signature": "sig"}
    uses = [
        {"type": "tool_use", "id": id, "name": "add", "input": {"a": 2} if id else None}
        for id in ("t", "")
    ]
    messages.side_effect = [
        message(thinking, *uses, stop="tool_use", odd=["content.input"]),
        message("done"),
    ]
    assert claude().conversation(tools=[add]).act("Sum", max_steps=2) == "done"
    first, second = bodies(messages)
    _, assistant, results = second["messages"]
    assert first["tools"][0]["input_schema"]["properties"]["a"] == {"type": "integer"}
    assert assistant["content"][0] == thinking
    assert [(r["tool_use_id"], r["content"]) for r in results["content"]] == [
        ("t", "3"),
        (assistant["content"][2]["id"], "1"),
    ]


def test_anthropic_schemas(messages):
    from test_types import Node, Optionals

    messages.side_effect = [
        failure(400, "output_config: not supported"),
        message("{}"),
        message('{"name": "a"}'),
    ]
    ai = claude()
    assert (ai.extract("x", Optionals), ai.extract("x", Node)) == (Optionals(), Node(name="a"))
    strict, plain, recursive = bodies(messages)
    schema = strict["output_config"]["format"]["schema"]
    assert (schema["required"], schema["additionalProperties"]) == ([], False)
    assert "output_config" not in plain | recursive


@pytest.mark.parametrize(
    "response",
    [
        *(
            message("partial", stop=stop)
            for stop in (
                "max_tokens",
                "refusal",
                "schema_enforcement_failed",
                "model_context_window_exceeded",
                "pause_turn",
            )
        ),
        failure(429, type="enforced_spend_limit_reached"),
    ],
)
def test_anthropic_endings_that_are_no_answer(messages, response):
    messages.return_value = response
    with pytest.raises((ail.AgentError, ail.ParseError)):
        claude(max_retries=0).ask("x")


def test_anthropic_streams(messages):
    start = [
        {"type": "message_start", "message": {"stop_reason": None, "usage": {"input_tokens": 3}}},
        {"type": "ping"},
        {"type": "content_block_start", "content_block": {"type": "thinking"}},
        {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "hm"}},
        {"type": "content_block_start", "content_block": {"type": "text"}},
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "a"}},
    ]
    end = [
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": 1},
        },
        {"type": "message_stop"},
    ]
    messages.side_effect = [
        events(*start, *end),
        events(*start, end[0]),
        events(*start, {"type": "error", "error": {"type": "overloaded_error"}}),
    ]
    assert list(claude().stream("x")) == ["a"]
    for reason in ("cut off", "overloaded"):
        with pytest.raises(ail.AgentError, match=reason):
            list(claude().stream("x"))


@both
async def test_fallback(chat):
    chat.side_effect = [completion("first"), failure(500), failure(500)]
    backup = Replies("second", OSError("also down"))
    async with (
        ail.AsyncRuntime(FallbackAgent(OpenAIAgent("m", URL, max_retries=0), backup)) as ai,
        ai.context(model="big"),
    ):
        assert [await ai.ask("one"), await ai.ask("two")] == ["first", "second"]
        assert "assistant: first" in backup.sent[0]
        with pytest.raises(ail.AgentError, match=r"(?s)also down.*500"):
            await ai.ask("three")


def test_fallback_in_the_middle_of_act_from_one_protocol_to_the_other(httpx2_mock, chat, messages):
    from wire import tool_call

    chat.side_effect = [completion(None, tool_calls=[tool_call()]), failure(402)]
    messages.return_value = message("three")
    agent = FallbackAgent(OpenAIAgent("m", URL), AnthropicAgent("claude", api_key=KEY))
    assert ail.Runtime(agent).conversation(tools=[add]).act("Sum", max_steps=2) == "three"
    assert bodies(messages)[0]["messages"][1]["content"] == [
        {"type": "tool_use", "id": "c1", "name": "add", "input": {"a": 2}}
    ]


def test_fallback_never_splices_a_stream_or_weakens_isolation():
    assert list(ail.Runtime(FallbackAgent(Pieces(OSError()), Pieces("b"))).stream("x")) == ["b"]
    with pytest.raises(ail.AgentError):
        list(ail.Runtime(FallbackAgent(Pieces("a", OSError()), Pieces("b"))).stream("x"))
    hidden = type("Hidden", (), {"send": str})()
    with pytest.raises(ail.ConfigError, match="stateless"):
        ail.Runtime(FallbackAgent(Replies(""), hidden)).conversation(user="u")
    with pytest.raises(ail.ConfigError, match="two agents"):
        FallbackAgent(hidden)


@both
async def test_the_openai_embedder(httpx2_mock):
    vectors = [[1, 0], [0, 1], [0.1, 0.9]]
    route = httpx2_mock.post(f"{URL}/embeddings")
    route.side_effect = [
        failure(500),
        *map(embeddings, vectors),
    ]
    async with ail.AsyncRuntime(ScriptedAgent(), embedder=OpenAIEmbedder("e", URL)) as ai:
        await ai.memory.save("east")
        await ai.memory.save("north")
        assert await ai.memory.search("up") == ["north", "east"]
    assert bodies(route)[1]["input"] == ["east"]


def test_openais_key_is_not_sent_to_another_vendor(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("DEEPSEEK_API_KEY", raising=False)
    with pytest.raises(ail.ConfigError, match="DEEPSEEK_API_KEY"):
        OpenAIAgent("m", URL, vendor="deepseek")


def test_a_tool_call_that_is_announced_and_missing_is_no_answer(httpx2_mock):
    httpx2_mock.post(f"{URL}/chat/completions").return_value = completion("Done", "tool_calls")
    with pytest.raises(ail.AgentError, match="has none"):
        ail.Runtime(OpenAIAgent("m", URL, max_retries=0)).conversation(tools=[add]).act("x")


@pytest.mark.parametrize(("own", "voting"), [(0, 1), (0.0, 1), (0.4, 0.4), (None, None)])
def test_votes_are_not_asked_at_temperature_zero(chat, messages, own, voting):
    chat.return_value, messages.return_value = completion("true"), message("true")
    openai = ail.Runtime(OpenAIAgent("m", URL, KEY, temperature=own))
    for ai, route in (openai, chat), (claude(extra_body={"temperature": own}), messages):
        ai.judge("Once.")
        single = len(route.calls)
        ai.conversation(votes=3).judge("Three times.")
        sent = [body.get("temperature") for body in bodies(route)]
        assert sent == [own] * single + [voting] * 3
