"""The check that every test's requests go through can fail."""

import pytest
from official import faults, named, request_faults
from wire import KEY, URL, completion, decision, delta, message, responses

import ail
from ail.agents import AnthropicAgent, OpenAIAgent

HI = {"role": "user", "content": "Hi"}
CHAT = {"model": "m", "messages": [HI]}
CLAUDE = CHAT | {"max_tokens": 9}
CHOICE = {"type": "choice", "instructions": "?", "choices": [{"label": "a"}]}


@pytest.mark.parametrize(
    ("path", "body", "fault"),
    [
        ("chat/completions", CHAT | {"max_output_tokens": 9}, "`max_output_tokens` is not a known"),
        ("chat/completions", CHAT | {"logprobs": 1}, "`logprobs` cannot be 1"),
        ("chat/completions", CHAT | {"reasoning_effort": "some"}, "`reasoning_effort` cannot"),
        ("chat/completions", CHAT | {"enable_thinking": True}, "`enable_thinking` is not a known"),
        ("chat/completions", {"model": "m"}, "`messages` is missing"),
        (
            "chat/completions",
            CHAT | {"messages": [{"role": "tool", "content": "3"}]},
            "`messages.tool_call_id` is missing",
        ),
        (
            "chat/completions",
            CHAT | {"messages": [HI | {"content": [{"type": "text", "text": "", "x": 1}]}]},
            "`messages.content.x` is not a known",
        ),
        ("responses", {"input": [HI], "reasoning_effort": "low"}, "`reasoning_effort` is not a"),
        ("embeddings", {"model": "m", "input": [None]}, "`input` cannot be None"),
        ("decisions", {"model": "m", "input": "", "questions": [CHOICE]}, "choices.value` is miss"),
        ("v1/messages", CHAT, "`max_tokens` is missing"),
        ("v1/messages", CLAUDE | {"temperature": 0}, "`temperature` is not a known"),
        ("v1/messages", CLAUDE | {"tools": [{"name": "f", "parameters": {}}]}, "`tools."),
    ],
)
def test_a_wrong_request_is_found(path, body, fault):
    assert fault in " ".join(request_faults("api.openai.com", path, body))


def test_what_the_agents_send_is_checked(httpx2_mock, request_check):
    httpx2_mock.post(f"{URL}/chat/completions").mock(completion())
    httpx2_mock.post(f"{URL}/messages").mock(message("ok"))
    for kind in OpenAIAgent, AnthropicAgent:
        ail.Runtime(kind("m", URL, KEY)).ask("x")
        assert request_check() == []
        ail.Runtime(kind("m", URL, KEY, extra_body={"colour": "red"})).ask("x")
        (fault,) = request_check()
        assert "`colour` is not a known field" in fault


@pytest.mark.parametrize(
    "build",
    [
        lambda: completion(text="Hi"),
        lambda: delta(3),
        lambda: message({"type": "thinking", "thinking": "unsigned"}),
        lambda: responses({"type": "message", "content": []}),
        lambda: decision({"type": "predicate", "noul": 0.5}),
    ],
)
def test_a_mock_cannot_give_a_wrong_reply(build):
    with pytest.raises(AssertionError, match="The mock's reply is no"):
        build()


def test_an_extension_is_allowed_only_at_its_place():
    kind = named("openai.types.chat ChatCompletionMessageParam")
    assert faults(kind, HI | {"reasoning_content": ""}, place="messages") == []
    assert faults(kind, HI | {"enable_thinking": True}, ["enable_thinking"], "messages")
