"""Agents that are shared, subclassed, throttled or cut short."""

import functools
import itertools
import json
import threading

import anyio
import httpx
import httpx2
import pytest
from support import Replies, both, contents, last_line
from test_streams import Pieces
from wire import KEY, URL, add, bodies, completion, delta, events, failure

import ail
from ail.agents import AnthropicAgent, ChatAgent, FallbackAgent, FunctionAgent, OpenAIAgent, Reply
from ail.testing import Cassette, ScriptedAgent


@pytest.fixture
def chat(httpx2_mock):
    return httpx2_mock.post(url__regex=r".*/chat/completions")


class Diary:
    def __init__(self):
        self.pages = []

    def send(self, message):
        self.pages.append(message)
        return " ".join(self.pages)

    def chat(self, message):
        return self.send(message)


class Logged:
    __slots__ = ("inner",)

    def __init__(self, inner):
        self.inner = inner

    def send(self, message):
        return self.inner.send(message)


class Relay(ChatAgent):
    def __init__(self, inner):
        self.inner = inner

    def complete(self, request):
        return Reply(self.inner.send(request.turns[-1].content))


WRAPPERS = [
    lambda agent: agent,
    lambda agent: FallbackAgent(agent, Replies("x")),
    lambda agent: FallbackAgent(Replies(OSError()), FallbackAgent(Logged(agent), Replies("x"))),
    lambda agent: FunctionAgent(agent.chat),
    lambda agent: FunctionAgent(functools.partial(agent.chat)),
    lambda agent: FunctionAgent(lambda message: agent.send(message)),
    Logged,
    Relay,
]


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("size", [1, 3])
def test_a_factory_cannot_hand_one_users_agent_to_another(wrapper, size):
    pool = itertools.cycle([Diary() for _ in range(size)])
    ai = ail.Runtime(agent_factory=lambda: wrapper(next(pool)))
    for user in range(size):
        ai.conversation(user=str(user)).ask("secret")
    with pytest.raises(ail.ConfigError, match="same object twice"):
        ai.conversation(user="late").ask("hi")


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_fresh_agents_may_share_a_client_and_a_stateless_helper(wrapper):
    def make():
        diary = Diary()
        diary.shared = shared
        return wrapper(diary)

    with httpx2.Client() as client:
        shared = [client, Replies("x"), OpenAIAgent("m", URL)]
        ai = ail.Runtime(agent_factory=make)
        for user in range(20):
            assert ai.conversation(user=str(user)).ask("mark").count("mark") == 1


@both
async def test_a_thread_that_send_started_never_writes_into_the_next_call():
    release, wrote = threading.Event(), threading.Event()

    def work(history, message):
        if "secret" in message:
            release.wait(30)
        history.append(last_line(message))
        wrote.set()

    ai = ail.AsyncRuntime(Threaded(work, wrote))
    with pytest.raises(ail.TimeoutError):
        async with ai.timeout(0.1):
            await ai.conversation(user="a").ask("secret")
    threading.Timer(0.1, release.set).start()
    assert await ai.conversation(user="b").ask("hello") == "hello"


class Threaded(Diary):
    def __init__(self, work, wrote):
        self.pages, self.work, self.wrote = [], work, wrote

    async def send(self, message):
        if "secret" not in message:
            await anyio.to_thread.run_sync(self.wrote.wait, 30)
        await anyio.to_thread.run_sync(self.work, self.pages, message, abandon_on_cancel=True)
        return " ".join(self.pages)

    def reset(self):
        self.pages.clear()


@pytest.mark.parametrize("rate", [None, "6000/m"])
@both
async def test_a_throttled_agent_is_passed_over_until_its_pause_ends(chat, rate):
    chat.return_value = failure(429, headers={"retry-after": "100"})
    ai = ail.AsyncRuntime(FallbackAgent(OpenAIAgent("m", URL), Replies("spare")), rate=rate)
    assert await ai.ask("x") == "spare"
    async with ai.timeout("20s"):
        assert [await ai.ask("x"), await ai.ask("x")] == ["spare", "spare"]
    assert chat.call_count == 1


def test_a_throttled_agent_is_waited_for_if_its_standby_is_down(chat):
    chat.side_effect = [failure(429, headers={"retry-after-ms": "20"}), completion("late")]
    assert ail.Runtime(FallbackAgent(OpenAIAgent("m", URL), Replies(OSError()))).ask("x") == "late"


@pytest.mark.parametrize("refusing", ["small", "large"])
@pytest.mark.parametrize("kind", ["plain", "fallback", "factory", "cassette"])
def test_a_refusal_counts_only_for_the_model_that_gave_it(chat, tmp_path, kind, refusing):
    def answer(request):
        body = json.loads(request.content)
        if body["model"] == refusing and "tools" in body:
            return failure(400, "This model does not support tools")
        if body["model"] == refusing and "json_schema" in body.get("response_format", ()):
            return failure(400, "response_format is not supported")
        return completion("native" if "tools" in body else '{"answer": "text"}')

    def results(ai):
        models = [refusing, "small", "large", "other"]
        return [ai.conversation(model=model, tools=[add]).act("Go") for model in models]

    chat.side_effect = answer
    agent, tape = OpenAIAgent("large", URL), tmp_path / "tape.json"
    ai = {
        "plain": lambda: ail.Runtime(agent),
        "fallback": lambda: ail.Runtime(FallbackAgent(agent, OpenAIAgent("spare", URL))),
        "factory": lambda: ail.Runtime(agent_factory=lambda: agent),
        "cassette": lambda: ail.Runtime(Cassette(tape, agent)),
    }[kind]()
    expected = ["text", *("text" if m == refusing else "native" for m in ("small", "large"))]
    assert results(ai) == [*expected, "native"]
    assert sum(body["model"] == refusing and "tools" in body for body in bodies(chat)) == 1
    if kind == "cassette":
        assert results(ail.Runtime(Cassette(tape))) == [*expected, "native"]
    else:
        ai.conversation(model="other").extract("x", type=dict[str, str])
        assert bodies(chat)[-1]["response_format"]["type"] == "json_schema"


class Redacting:
    async def complete(self, request):
        reply = await super().complete(request)
        return Reply(reply.text.replace("secret", "***"))


@both
async def test_a_stream_goes_through_an_overridden_method(chat):
    chat.side_effect = lambda _: completion("a secret")
    agents = [
        type("Own", (Redacting, OpenAIAgent), {})("m", URL),
        type("Own", (Redacting, FallbackAgent), {})(OpenAIAgent("m", URL), Replies("")),
        FallbackAgent(type("Own", (Redacting, OpenAIAgent), {})("m", URL), Replies("")),
        type("Own", (Pieces,), {"send": lambda *_: "a ***"})("a ", "secret"),
    ]
    for agent in agents:
        assert [piece async for piece in ail.AsyncRuntime(agent).stream("x")] == ["a ***"]


@pytest.mark.parametrize("reason", ["sensitive", "network_error", "something_new"])
def test_a_reply_that_ended_oddly_is_no_answer(httpx2_mock, chat, reason):
    chat.side_effect = [
        completion("half", reason),
        events(delta("half", reason), delta("", "stop")),
    ]
    text = {"type": "text", "text": "half"}
    httpx2_mock.post(f"{URL}/messages").side_effect = [
        httpx.Response(200, json={"content": [text], "stop_reason": reason}),
        events(
            {"type": "content_block_delta", "delta": text},
            {"type": "message_delta", "delta": {"stop_reason": reason}},
            {"type": "message_stop"},
        ),
    ]
    for kind in (OpenAIAgent, AnthropicAgent):
        ai = ail.Runtime(kind("m", URL, max_retries=0))
        with pytest.raises(ail.AgentError, match=f"refused|{reason}"):
            ai.ask("x")
        with pytest.raises(ail.AgentError, match=f"refused|{reason}"):
            list(ai.stream("x"))
    output = [{"type": "message", "content": [text]}]
    httpx2_mock.post(f"{URL}/responses").respond(
        json={"output": output, "incomplete_details": {"reason": reason}}
    )
    ai = ail.Runtime(OpenAIAgent("gpt-6", URL, KEY, vendor="openai", max_retries=0))
    with pytest.raises(ail.AgentError, match=f"refused|{reason}"):
        ai.conversation(tools=[add]).act("x")


@pytest.mark.parametrize(
    ("vendor", "prompt", "read", "cached", "is_cut"),
    [
        ("ollama", "word " * 9000, 4096, 0, True),
        ("ollama", "word " * 9000, 3000, 0, True),
        ("ollama", "这是很长的文字。" * 2000, 2050, 0, True),
        (None, "word " * 9000, 8191, 8000, True),
        ("ollama", "word " * 9000, 14, 0, False),
        ("ollama", "word " * 9000, 1500, 7600, False),
        (None, "word " * 9000, 1500, 0, False),
        ("ollama", "word " * 4000, 4096, 0, False),
        ("ollama", "=" * 60_000 + " " * 60_000 + "end", 2048, 0, False),
    ],
    ids=lambda value: str(value)[:8],
)
def test_a_prompt_that_the_server_cut(chat, vendor, prompt, read, cached, is_cut):
    usage = {"prompt_tokens": read, "prompt_tokens_details": {"cached_tokens": cached}}
    chat.side_effect = [
        httpx.Response(200, json=completion().json() | {"usage": usage}),
        events(delta("ok", "stop"), {"usage": usage}),
    ]
    ai = ail.Runtime(OpenAIAgent("m", URL, vendor=vendor))
    for call in (ai.ask, lambda text: "".join(ai.stream(text))):
        if is_cut:
            with pytest.raises(ail.AgentError, match=f"read {read} tokens"):
                call(prompt)
        else:
            assert call(prompt) == "ok"


@pytest.mark.parametrize("compact_at", [None, 20])
@both
async def test_a_summary_is_kept_only_if_its_call_succeeds(chat, store, compact_at):
    def answer(request):
        if len(request.content) > 3000:
            return failure(400, "maximum context length exceeded")
        return completion("gist" if b"note-taker" in request.content else "ok")

    chat.side_effect = answer
    async with ail.AsyncRuntime(OpenAIAgent("m", URL), store=store) as ai:
        async with ai.context(user="u", id=store and "c", compact_at=compact_at) as ctx:
            await ai.ask("a" * 2000)
            with pytest.raises(ail.AgentError, match="context length"):
                await ai.ask("b" * 4000)
            with pytest.raises(ail.AgentError, match="context length"):
                [piece async for piece in ai.stream("b" * 4000)]
            assert contents(ctx) == ["a" * 2000, "ok"]
            assert await ai.ask("c" * 2000) == "ok"
            assert contents(ctx) == ["gist", "c" * 2000, "ok"]
        if store:
            async with ai.context(user="u", id="c") as ctx:
                assert contents(ctx) == ["gist", "c" * 2000, "ok"]


def test_a_scripted_pick_among_many():
    options = [f"option {number}" for number in range(350)]
    ai = ail.Runtime(ScriptedAgent(pick=["option 349", "option 7", "absent"]))
    assert [ai.pick("Which?", options), ai.pick("Which?", options)] == ["option 349", "option 7"]
    with pytest.raises(AssertionError, match="not among"):
        ai.pick("Which?", options)


def test_a_stream_that_overflows_after_it_began_is_not_repeated(chat):
    chat.side_effect = [completion(), events(delta("half", "model_context_window_exceeded"))]
    conversation = ail.Runtime(OpenAIAgent("m", URL)).conversation()
    conversation.ask("x")
    with pytest.raises(ail.AgentError, match="context window"):
        list(conversation.stream("y"))
    assert (chat.call_count, contents(conversation)) == (2, ["x", "ok"])
