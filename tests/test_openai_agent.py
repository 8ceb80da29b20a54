"""`OpenAIAgent` against mocks of the hosted services. test_llama_cpp.py has a real server."""

import email.utils
import time
import traceback
from decimal import Decimal

import httpcore2
import httpx
import httpx2
import pytest
from pydantic import BaseModel, Field
from support import both
from wire import KEY, URL, add, bodies, completion, failure, responses, said, tool_call

import ail
from ail.agents import OpenAIAgent


@pytest.fixture
def chat(httpx2_mock):
    return httpx2_mock.post(url__regex=r".*/chat/completions")


def runtime(url=URL, model="m", **options):
    return ail.Runtime(OpenAIAgent(model, url, KEY, **options))


@both
async def test_real_roles_and_only_what_the_user_set(chat):
    chat.return_value = completion("好")
    async with ail.AsyncRuntime(OpenAIAgent("m", base_url=URL + "/", api_key=KEY + "\n")) as ai:
        async with ai.context(system="S", model="big"):
            assert await ai.ask("你好") == "好"
            await ai.ask("再见")
    request = chat.calls.last.request
    assert (str(request.url), request.headers["authorization"]) == (
        f"{URL}/chat/completions",
        f"Bearer {KEY}",
    )
    assert "再见".encode() in request.content
    turns = [("system", "S"), ("user", "你好"), ("assistant", "好"), ("user", "再见")]
    assert bodies(chat)[1] == {
        "model": "big",
        "messages": [{"role": r, "content": c} for r, c in turns],
    }


def test_environment_variables_and_settings(chat, monkeypatch):
    chat.return_value = completion()
    with pytest.raises(ail.ConfigError, match="OPENAI_API_KEY"):
        OpenAIAgent("m")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    ail.Runtime(OpenAIAgent("m", max_tokens=9, temperature=0, extra_body={"seed": 1})).ask("x")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{URL}?api-version=1")
    ail.Runtime(OpenAIAgent("m", max_tokens=9, headers={"X-Team": "a"})).ask("x")
    monkeypatch.setenv("DEEPSEEK_API_KEY", "its-own-key")
    ail.Runtime(OpenAIAgent("m", "https://api.deepseek.com")).ask("x")
    first, second, third = (call.request for call in chat.calls)
    assert (first.url.host, str(second.url)) == (
        "api.openai.com",
        f"{URL}/chat/completions?api-version=1",
    )
    assert (
        bodies(chat)[0].items() >= {"max_completion_tokens": 9, "temperature": 0, "seed": 1}.items()
    )
    assert (bodies(chat)[1]["max_tokens"], second.headers["x-team"]) == (9, "a")
    assert third.headers["authorization"] == "Bearer its-own-key"


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": "localhost:8080"},
        {"base_url": "https://me:hunter2@llm.test"},
        {"api_key": "hunter2\r\nX: 1"},
        {"api_key": "hunter2密"},
        {"vendor": "acme"},
        {"max_retries": -1},
        {"http_client": object()},
    ],
)
def test_bad_settings(options):
    with pytest.raises(ail.ConfigError) as caught:
        OpenAIAgent("m", **{"base_url": URL} | options)
    assert "hunter2" not in str(caught.value)


@both
async def test_an_injected_client_of_either_kind():
    def handler(request):
        if b"break" in request.content:
            raise httpx2.ConnectError("refused")
        return httpx2.Response(200, content=completion(request.headers["x-mine"]).content)

    for kind in (httpx2.Client, httpx2.AsyncClient):
        client = kind(transport=httpx2.MockTransport(handler), headers={"x-mine": "yes"})
        async with ail.AsyncRuntime(OpenAIAgent("m", URL, http_client=client, max_retries=0)) as ai:
            assert await ai.ask("x") == "yes"
            with pytest.raises(ail.AgentError, match="refused"):
                await ai.ask("break")
        assert not client.is_closed


PASSING = [
    *(failure(status) for status in (408, 409, 429, 500, 503, 529)),
    failure(400, headers={"x-should-retry": "true", "retry-after-ms": "1"}),
    failure(503, headers={"retry-after": email.utils.formatdate(0, usegmt=True)}),
]


@pytest.mark.parametrize("response", PASSING)
def test_a_passing_failure_is_tried_again_a_bounded_number_of_times(chat, response):
    chat.side_effect = [response, response, completion(), response, response, response]
    assert runtime().ask("x") == "ok"
    with pytest.raises(ail.AgentError) as caught:
        runtime().ask("x")
    assert (chat.call_count, caught.value.status) == (6, response.status_code)


@pytest.mark.parametrize(
    "response",
    [
        httpcore2.ConnectError("refused"),
        httpcore2.ReadTimeout(),
        httpx.Response(200, text="<html>"),
        httpx.Response(502, text="<html>"),
        httpx.Response(200, json={"choices": []}),
        httpx.Response(200, json={"error": {"code": 502, "message": "upstream"}}),
        completion(None),
        completion("half", "error"),
    ],
)
def test_broken_replies_are_errors(chat, response):
    chat.side_effect = [response]
    with pytest.raises(ail.AgentError, match=r"llm\.test|provider"):
        runtime(max_retries=0).ask("x")


@both
async def test_a_dropped_connection_is_tried_again(chat):
    chat.side_effect = [httpcore2.RemoteProtocolError("closed"), completion()]
    assert await ail.AsyncRuntime(OpenAIAgent("m", URL)).ask("x") == "ok"


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (failure(401, f"Incorrect key {KEY}"), "Check the API key"),
        (failure(404), "Check base_url"),
        (failure(400, "bad role"), "bad role"),
        (failure(402), "spent"),
        (failure(429, type="insufficient_quota"), "spent"),
        (failure(429, code="credit_balance_exhausted"), "spent"),
        (failure(429, headers={"retry-after": "3600"}), "429"),
        (failure(500, headers={"x-should-retry": "false"}), "500"),
        (failure(200, "flagged"), "flagged"),
        (failure(400, "too big", type="exceed_context_size_error"), "too big"),
        (httpx.Response(307, headers={"location": "https://other.test"}), "307"),
        (completion(None, refusal="No."), "refused"),
        (completion("par", "content_filter"), "refused"),
    ],
)
def test_a_lasting_failure_is_raised_at_once_without_the_key(chat, response, message):
    chat.return_value = response
    agent = OpenAIAgent("m", URL, KEY)
    with pytest.raises(ail.AgentError, match=message) as caught:
        ail.Runtime(agent).ask("x")
    assert chat.call_count == 1
    assert KEY not in "".join(traceback.format_exception(caught.value)) + repr(agent) + repr(
        vars(agent)
    )


def test_retry_after_is_obeyed_but_never_beyond_the_deadline(chat):
    chat.side_effect = [
        failure(429, headers={"retry-after": "0.2"}),
        completion(),
        failure(503, headers={"retry-after": "100"}),
    ]
    ai, started = runtime(), time.monotonic()
    assert ai.ask("x") == "ok"
    assert time.monotonic() - started >= 0.2
    with pytest.raises(ail.AgentError, match="503"), ai.timeout("50s"):
        ai.ask("x")


def test_a_length_cut_reply_is_never_an_answer(chat):
    chat.return_value = completion('{"value": 1}', "length")
    for call in (lambda ai: ai.ask("x"), lambda ai: ai.extract("x", int)):
        with pytest.raises(ail.ParseError, match="cut off"):
            call(runtime())


class Line(BaseModel):
    price: Decimal


class Order(BaseModel):
    first: Line = Field(description="the first")
    rest: list["Order"] = []
    note: str = Field("none", max_length=9)


def test_a_schema_follows_the_strict_rules(chat):
    chat.return_value = completion('{"first": {"price": 1.50}, "rest": null, "note": null}')
    assert runtime().extract("x", Order) == Order(first=Line(price="1.50"))
    sent = bodies(chat)[0]["response_format"]["json_schema"]
    schema = sent["schema"]
    assert (sent["strict"], schema["type"], schema["additionalProperties"]) == (
        True,
        "object",
        False,
    )
    assert schema["required"] == ["first", "rest", "note"]
    assert schema["properties"]["first"] == {"$ref": "#/$defs/Line"}
    assert schema["properties"]["note"] == {"anyOf": [{"type": "string"}, {"type": "null"}]}
    assert schema["$defs"]["Line"]["properties"] == {"price": {"type": "number"}}


@pytest.mark.parametrize(
    ("kind", "reply", "value", "strict"),
    [
        (list[str], '{"value": ["a"]}', ["a"], True),
        (dict[str, int], '{"value": 1}', {"value": 1}, False),
        (tuple[int, str], '{"value": [1, "a"]}', (1, "a"), False),
        (object, '{"value": 1}', 1, False),
        (dict[str, int] | None, '{"value": {"a": 1}}', {"a": 1}, False),
    ],
)
def test_the_root_is_an_object_and_open_types_are_not_strict(chat, kind, reply, value, strict):
    chat.return_value = completion(reply)
    assert runtime().extract("x", kind) == value
    sent = bodies(chat)[0]["response_format"]["json_schema"]
    assert (sent["schema"]["type"], sent["strict"]) == ("object", strict)


def test_a_server_that_lacks_schemas_is_asked_more_plainly_from_then_on(chat):
    refusal = failure(400, "response_format type is unavailable")
    chat.side_effect = [
        failure(400, "Invalid schema for response_format"),
        completion("1"),
        refusal,
        refusal,
        completion("2"),
        completion("3"),
    ]
    ai = runtime()
    assert [ai.extract("x", int) for _ in range(3)] == [1, 2, 3]
    modes = [body.get("response_format", {}).get("type") for body in bodies(chat)]
    assert modes == ["json_schema", "json_object", "json_schema", "json_object", None, None]


@pytest.mark.parametrize(
    "url", ["https://api.deepseek.com", "https://dashscope.aliyuncs.com/compatible-mode/v1"]
)
def test_json_mode_vendors(chat, url):
    chat.return_value = completion('{"a": 1}')
    runtime(url).extract("x", {"a": int})
    assert bodies(chat)[0]["response_format"] == {"type": "json_object"}
    assert "JSON" in bodies(chat)[0]["messages"][1]["content"]


def test_native_tools_send_reasoning_and_signatures_back(chat):
    odd = ["choices.message.tool_calls.function.arguments"]
    signature = {"google": {"thought_signature": "sig"}}
    calls = [
        tool_call(id="", extra_content=signature),
        tool_call(None, id=""),
        tool_call({"a": 5}, id="c"),
    ]
    chat.side_effect = [
        completion(None, "tool_calls", tool_calls=calls, reasoning_content="hm", odd=odd),
        completion("done"),
    ]
    result = runtime().conversation(tools=[add]).act("Sum", max_steps=2)
    assert (result, [call.result for call in result.calls]) == ("done", [3, 1, 6])
    first, second = bodies(chat)
    assert first["tools"][0]["function"]["description"] == "Add two integers."
    assistant, *results = second["messages"][2:]
    ids = [call["id"] for call in assistant["tool_calls"]]
    assert len(set(ids) - {""}) == 3
    assert [(m["tool_call_id"], m["content"]) for m in results] == list(
        zip(ids, "316", strict=True)
    )
    assert (assistant["reasoning_content"], assistant["tool_calls"][0]["extra_content"]) == (
        "hm",
        signature,
    )


def test_deepseek_gets_its_reasoning_field_even_when_empty(chat):
    chat.side_effect = [completion("", "tool_calls", tool_calls=[tool_call()]), completion("done")]
    runtime(vendor="deepseek").conversation(tools=[add]).act("Sum", max_steps=2)
    assert bodies(chat)[1]["messages"][2]["reasoning_content"] == ""


def test_bad_native_arguments_and_calls_written_as_text(chat):
    written = '<tool_call>\n{"name": "add", "arguments": {"a": 4}}\n</tool_call>'
    chat.side_effect = [
        completion(None, tool_calls=[tool_call('{"a": ')]),
        completion(""),
        completion(written),
        completion("five"),
    ]
    result = runtime().conversation(tools=[add]).act("Sum", max_steps=2)
    assert (result, result.calls[0].result) == ("five", 5)


def test_a_server_without_tools_gets_the_prompt_instead(chat):
    chat.side_effect = [
        failure(400, "m does not support tools"),
        *[completion('{"tool": "add", "args": {}}')] * 2,
    ]
    session = runtime().conversation(tools=[add])
    assert [session.act("Sum"), session.act("Sum")] == ["1", "1"]
    assert ["tools" in body for body in bodies(chat)] == [True, False, False]
    assert len(bodies(chat)[1]["response_format"]["json_schema"]["schema"]["anyOf"]) == 2


@pytest.mark.httpx2(assert_all_called=False)
@pytest.mark.parametrize(
    ("url", "model"), [("https://api.openai.com/v1", "gpt-5.4"), (URL, "newer")]
)
def test_the_responses_api_where_a_model_needs_it_for_tools(httpx2_mock, chat, url, model):
    chat.return_value = failure(
        400, "Function tools are not supported here. Please use /v1/responses instead."
    )
    reasoning = {"type": "reasoning", "id": "r", "encrypted_content": "sealed", "summary": []}
    call = {"type": "function_call", "call_id": "c", "name": "add", "arguments": '{"a": 2}'}
    route = httpx2_mock.post(f"{url}/responses")
    route.side_effect = [
        responses(reasoning, call),
        responses(said("output_text", text="three")),
        responses(said("refusal", refusal="No.")),
        responses(status="failed"),
        *[responses(call, status="incomplete")] * 3,
    ]
    session = runtime(url, model, max_tokens=9, max_retries=0).conversation(tools=[add])
    assert session.act("Sum", max_steps=2) == "three"
    second = bodies(route)[1]
    assert second["input"][1:] == [
        reasoning,
        call,
        {"type": "function_call_output", "call_id": "c", "output": "3"},
    ]
    assert (second["store"], second["max_output_tokens"], chat.call_count) == (
        False,
        9,
        int(url == URL),
    )
    for message in ("refused", "failed", "cut off"):
        with pytest.raises(ail.AIError, match=message):
            session.act("Sum")
