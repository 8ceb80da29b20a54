"""Where providers differ: their errors, limits and endpoints, in their own words."""

import json
import re
import typing

import httpx
import openai
import pytest
from openai.types.shared import ChatModel, ResponsesModel
from support import both
from test_providers import message
from wire import KEY, URL, add, bodies, completion, delta, events, failure

import ail
from ail.agents import AnthropicAgent, OpenAIAgent, OpenAIEmbedder
from ail.testing import ScriptedAgent


@pytest.fixture
def chat(httpx2_mock):
    return httpx2_mock.post(f"{URL}/chat/completions")


@pytest.fixture
def responses(httpx2_mock):
    return httpx2_mock.post(f"{URL}/responses")


@pytest.fixture
def messages(httpx2_mock):
    return httpx2_mock.post(f"{URL}/messages")


def response(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    return httpx.Response(200, json={"output": [item | {"content": content}]})


def served(model="m", vendor=None, **options):
    return ail.Runtime(OpenAIAgent(model, URL, KEY, vendor=vendor, **options))


def test_fields_of_chat_completions_are_respelt_for_responses(chat, responses):
    chat.return_value, responses.return_value = completion(), response("done")
    own = {"reasoning_effort": "none", "verbosity": "low", "max_completion_tokens": 50}
    session = served("gpt-6-luna", "openai", extra_body=own).conversation(tools=[add])
    assert (session.ask("Hi"), session.act("Add")) == ("ok", "done")
    (asked,), (acted,) = bodies(chat), bodies(responses)
    assert own.items() <= asked.items()
    assert own.keys().isdisjoint(acted)
    assert (acted["reasoning"], acted["text"], acted["max_output_tokens"]) == (
        {"effort": "none"},
        {"verbosity": "low"},
        50,
    )


def test_a_field_of_responses_takes_every_request_there(responses):
    responses.return_value = response("Hi")
    assert (
        served("gpt-6-luna", "openai", extra_body={"reasoning": {"effort": "low"}}).ask("x") == "Hi"
    )
    assert bodies(responses)[0]["reasoning"] == {"effort": "low"}


def test_models_that_only_responses_serves_are_those_of_openais_types(chat, responses):
    chat.return_value, responses.return_value = completion("chat"), response("responses")
    only = typing.get_args(typing.get_args(ResponsesModel)[-1])
    ai = served("gpt-6-luna", "openai")
    asked = {name: ai.conversation(model=name).ask("x") for name in only}
    assert asked == dict.fromkeys(only, "responses")
    plain = [n for n in typing.get_args(ChatModel) if not re.search("-pro|-codex", n)]
    assert {ai.conversation(model=name).ask("x") for name in plain} == {"chat"}


@both
async def test_every_verb_works_with_such_a_model(responses):
    responses.side_effect = [response("true"), response('{"name": "Li"}'), response("Hi")]
    async with ail.AsyncRuntime(OpenAIAgent("gpt-5.5-pro", URL, KEY, vendor="openai")) as ai:
        assert await ai.judge("Snow is white.") is True
        assert await ai.extract("I am Li", {"name": str}) == {"name": "Li"}
        assert [piece async for piece in ai.stream("x")] == ["Hi"]


def test_such_a_model_is_learnt_from_its_refusal_and_no_other_with_it(chat, responses):
    said = "This model is only supported in v1/responses and not in v1/chat/completions."
    chat.side_effect = [failure(404, said), completion("plain")]
    responses.return_value = response("true")
    ai = served("my-deployment", "azure")
    assert (ai.judge("Snow is white."), ai.ask("x")) == (True, "true")
    assert ai.conversation(model="other").ask("x") == "plain"


@pytest.mark.parametrize(
    ("model", "limits"),
    [("claude-sonnet-5-6", [21_000, 64_000]), ("deepseek-flash", [8_192, 8_192])],
)
def test_claude_has_room_to_think(messages, model, limits):
    messages.return_value = message("42")
    ai = ail.Runtime(AnthropicAgent(model, URL, KEY))
    assert [ai.ask("x"), *ai.stream("x")] == ["42", "42"]
    assert [body["max_tokens"] for body in bodies(messages)] == limits


@pytest.mark.parametrize(("text", "calls"), [("", 1), ("It is", 3)])
def test_a_cut_reply_names_the_limit_and_mere_thinking_is_paid_for_once(messages, text, calls):
    thought = {"type": "thinking", "thinking": "", "signature": "s"}
    messages.return_value = message(thought, text, stop="max_tokens")
    with pytest.raises(ail.ParseError, match="Raise `max_tokens`"):
        ail.Runtime(AnthropicAgent("claude", URL, KEY)).ask("x")
    assert messages.call_count == calls


def test_claudes_thinking_goes_back_after_the_prefix_that_it_was_signed_over(messages):
    def thinking(n, **arguments):
        thought = {"type": "thinking", "thinking": "", "signature": str(n)}
        call = {"type": "tool_use", "id": f"t{n}", "name": "add", "input": arguments}
        return message(thought, call, stop="tool_use")

    messages.side_effect = [thinking(0, a="two"), thinking(1, a=2), message("3")]
    search = {"type": "web_search_20260209", "name": "web_search"}
    agent = AnthropicAgent("claude", URL, KEY, extra_body={"tools": [search]})
    assert ail.Runtime(agent).conversation(tools=[add]).act("Add", max_steps=3) == "3"
    *earlier, last = bodies(messages)
    assert [tool["name"] for tool in last["tools"]] == ["add", "web_search"]
    for n, body in enumerate(earlier):
        at = len(body["messages"])
        assert last["messages"][:at] == body["messages"]
        assert last["messages"][at]["content"][0]["signature"] == str(n)


@pytest.mark.parametrize(
    ("link", "calls"),
    [("https://help.aliyun.com/zh/model-studio/error-code#token-limit", 2), ("the docs", 1)],
)
def test_dashscopes_throttle_is_retried_but_a_spent_quota_is_not(chat, link, calls):
    said = f"You exceeded your current quota. For details, see: {link}"
    chat.return_value = failure(429, said, code="insufficient_quota")
    with pytest.raises(ail.AgentError) as caught:
        served(max_retries=1).ask("x")
    assert (chat.call_count, "is spent" in str(caught.value)) == (calls, calls == 1)


def test_dashscope_is_asked_without_json_mode_and_in_a_stream_while_it_thinks(chat):
    def server(request):
        body = json.loads(request.content)
        if body["model"] == "other":
            return completion()
        if not body.get("stream"):
            return failure(
                400, "parameter.enable_thinking must be set to false for non-streaming calls"
            )
        if "response_format" in body:
            return failure(400, "Json mode response is not supported when enable_thinking is true")
        return events(delta(reasoning_content="hm"), delta('{"name": "Li"}', "stop"))

    chat.side_effect = server
    ai = served("qwen-plus", "dashscope", extra_body={"enable_thinking": True})
    assert [ai.extract("I am Li", {"name": str}) for _ in range(2)] == [{"name": "Li"}] * 2
    assert ai.conversation(model="other").ask("x") == "ok"
    assert [body.get("stream") for body in bodies(chat)] == [None, True, True, True, None]


@pytest.mark.parametrize(("said", "wait"), [("Please retry in 300.5s.", 300.5), ("", 300)])
def test_geminis_wait_is_read_from_the_body(chat, said, wait):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "300s"}]
    chat.respond(429, json=[{"error": {"code": 429, "message": said, "details": details}}])
    with pytest.raises(ail.AgentError) as caught:
        served().ask("x")
    assert (caught.value.wait, chat.call_count) == (wait, 1)  # too long to wait for


@pytest.mark.parametrize("form", [str, lambda said: json.dumps({"error": {"message": said}})])
def test_openrouters_upstream_error_is_read(chat, form):
    def upstream(said):
        return failure(400, "Provider returned error", metadata={"raw": form(said)})

    chat.side_effect = [
        upstream("This response_format type is unavailable now"),
        completion('{"name": "Li"}'),
        upstream("Images are not allowed"),
    ]
    ai = served(vendor="openrouter")
    assert ai.extract("I am Li", {"name": str}) == {"name": "Li"}
    with pytest.raises(ail.AgentError, match="Provider returned error: Images are not allowed"):
        ai.ask("x")


def test_deepseek_gets_reasoning_content_in_plain_turns_beside_tools(chat):
    chat.return_value = completion(reasoning_content="hm")
    session = served("deepseek-flash", "deepseek").conversation(tools=[add])
    session.ask("Hi")
    session.act("Add")
    assert bodies(chat)[1]["messages"][2] == {
        "role": "assistant",
        "content": "ok",
        "reasoning_content": "",
    }


@pytest.mark.parametrize(
    ("reason", "said"),
    [
        ("sensitive", "refused"),
        ("network_error", "may not be whole"),
        ("model_context_window_exceeded", "context window"),
    ],
)
def test_glms_endings_are_no_answer(chat, reason, said):
    chat.return_value = completion("Half", reason)
    with pytest.raises(ail.AgentError, match=said):
        served(max_retries=0).ask("x")


@pytest.mark.parametrize(
    "said", ["Prompt exceeds max length", "Your request exceeded model token limit: 262144"]
)
def test_the_overflows_of_glm_and_kimi_lead_to_a_summary(chat, said):
    chat.side_effect = [completion(), failure(400, said), completion("In brief"), completion("Yes")]
    session = served().conversation()
    session.ask("A long story. " * 50)
    assert session.ask("And then?") == "Yes"
    assert "In brief" in bodies(chat)[-1]["messages"][1]["content"]


def test_kimi_is_sent_no_empty_assistant_turn(chat):
    chat.return_value = completion()
    ai = served()

    def blank_answers(call, proceed):
        call.request.history = tuple(
            m._replace(content="") if m.role == "assistant" else m for m in call.request.history
        )
        return proceed(call)

    with ai.around(blank_answers), ai.context():
        ai.ask("One")
        ai.ask("Two")
    assert bodies(chat)[1]["messages"][2] == {"role": "assistant", "content": "(empty)"}


@pytest.mark.parametrize(
    ("written", "role"),
    [('{"name": "add", "arguments": {"a": "context window"}}', "tool"), ("<function=add", "user")],
)
def test_a_call_that_groq_rejects_is_asked_for_again(chat, written, role):
    said = "tool call validation failed: parameters for tool add did not match schema"
    rejected = failure(400, said, code="tool_use_failed", failed_generation=written)
    chat.side_effect = [rejected, completion("done")]
    ai = served()
    with ai.budget(tokens=1_000):
        result = ai.conversation(tools=[add]).act("Add", max_steps=2)
    assert (result, result.calls) == ("done", [])
    again = bodies(chat)[1]
    assert (again["messages"][-1]["role"], len(again["tools"])) == (role, 1)


@both
async def test_mistral_streams_without_stream_options(chat):
    detail = [{"type": "extra_forbidden", "loc": ["body", "stream_options", "include_usage"]}]
    refusal = httpx.Response(422, json={"object": "error", "message": {"detail": detail}})
    chat.side_effect = [refusal, events(delta("a", "stop")), events(delta("b", "stop"))]
    async with ail.AsyncRuntime(OpenAIAgent("m", URL)) as ai:
        assert [piece async for piece in ai.stream("x")] == ["a"]
        assert [piece async for piece in ai.stream("x")] == ["b"]
    assert ["stream_options" in body for body in bodies(chat)] == [True, False, False]


def test_a_refusal_that_doing_without_does_not_cure_is_raised(chat):
    chat.return_value = failure(400, "stream_options is wrong")
    with pytest.raises(ail.AgentError, match="stream_options"):
        list(served().stream("x"))
    assert chat.call_count == 2


def test_a_prompt_that_ollama_cut_is_an_overflow(chat):
    body = completion("false").json() | {"usage": {"prompt_tokens": 4096, "completion_tokens": 1}}
    chat.respond(json=body)
    with pytest.raises(ail.AgentError, match="read 4096 tokens"):
        served(vendor="ollama").judge("It is a refund: {t}", t="Many more words. " * 8000)


def test_azures_other_hosts_are_not_sent_openais_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("AZURE_OPENAI_API_KEY", raising=False)
    with pytest.raises(ail.ConfigError, match="AZURE_OPENAI_API_KEY"):
        OpenAIAgent("m", "https://mine.cognitiveservices.azure.com/openai/v1")


@pytest.fixture
def embeddings(httpx2_mock):
    def server(request):
        texts = json.loads(request.content)["input"]
        if len(texts) > 10:
            return failure(400, "batch size is invalid, it should not be larger than 10.")
        if max(map(len, texts)) > 8192 * 4:
            return failure(400, "Invalid 'input[1]': maximum input length is 8192 tokens.")
        vectors = [[text.count("cat") + text.count("kitten"), 0.01] for text in texts]
        data = [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]
        return httpx.Response(200, json={"data": data})

    return httpx2_mock.post(f"{URL}/embeddings").mock(side_effect=server)


@pytest.mark.parametrize(("vendor", "sizes"), [("dashscope", [1, 10, 1]), (None, [1, 11, 5, 6])])
def test_embeddings_go_in_batches_that_the_server_takes(embeddings, tmp_path, vendor, sizes):
    with ail.Runtime(ScriptedAgent(), store=tmp_path / "a.db") as ai:
        for text in [*"0123456789", "a cat"]:
            ai.memory.save(text)
    embedder = OpenAIEmbedder("e", URL, KEY, vendor=vendor)
    with ail.Runtime(ScriptedAgent(), store=tmp_path / "a.db", embedder=embedder) as ai:
        assert ai.memory.search("kitten", top_k=1) == ["a cat"]
    assert [len(body["input"]) for body in bodies(embeddings)] == sizes


@both
async def test_a_long_memory_is_found_by_its_end_and_blocks_no_search(embeddings, tmp_path):
    report, path = "a report " * 9000 + "cat", tmp_path / "a.db"
    async with ail.AsyncRuntime(ScriptedAgent(), store=path) as ai:
        await ai.memory.save("a fact")
        await ai.memory.save(report)
    embedder = OpenAIEmbedder("e", URL)
    async with ail.AsyncRuntime(ScriptedAgent(), store=path, embedder=embedder) as ai:
        await ai.memory.save("a diary " * 9000)
        assert await ai.memory.search("kitten", top_k=1) == [report]


@pytest.mark.parametrize(("status", "calls"), [(400, 4), (401, 1)])
def test_an_embedder_that_refuses_everything_soon_fails(httpx2_mock, status, calls):
    route = httpx2_mock.post(f"{URL}/embeddings").mock(failure(status, "No such model"))
    with pytest.raises(ail.AgentError, match="No such model"):
        ail.Runtime(ScriptedAgent(), embedder=OpenAIEmbedder("e", URL)).memory.save("x" * 300)
    assert route.call_count <= calls


def test_the_embedder_takes_the_official_client(embeddings):
    with openai.OpenAI(base_url=URL, api_key=KEY) as client:
        ai = ail.Runtime(ScriptedAgent(), embedder=OpenAIEmbedder("e", client=client))
        ai.memory.save("a cat")
    assert embeddings.calls.last.request.headers["authorization"] == f"Bearer {KEY}"
