"""What caches, thinking and broken streams cost, and when Claude's cache is used."""

import json

import genai_prices
import httpx
import pydantic_ai
import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage
from support import ROOT, both
from test_providers import message
from test_vendors import response
from wire import KEY, URL, add, bodies, completion, delta, events, failure

import ail
from ail.agents import AnthropicAgent, LangChainAgent, OpenAIAgent, PydanticAIAgent, Usage
from ail.testing import Cassette

GPT, CLAUDE = "gpt-6.2-sol", "claude-sonnet-5-6"
USED = Usage(10_000, 900, cached_tokens=6_000, cache_write_tokens=3_000, thinking_tokens=800)
CACHE = {"cached_tokens": 6_000, "cache_write_tokens": 3_000}


def counting(reply, **usage):
    return httpx.Response(200, json=reply.json() | {"usage": usage})


def chat_completions(mock):
    mock.post(f"{URL}/chat/completions").return_value = counting(
        completion(),
        prompt_tokens=10_000,
        completion_tokens=900,
        total_tokens=10_900,
        prompt_tokens_details=CACHE,
        completion_tokens_details={"reasoning_tokens": 800},
    )
    return OpenAIAgent(GPT, URL, KEY, vendor="openai")


def responses(mock):
    mock.post(f"{URL}/responses").return_value = counting(
        response("ok"),
        input_tokens=10_000,
        output_tokens=900,
        total_tokens=10_900,
        input_tokens_details=CACHE,
        output_tokens_details={"reasoning_tokens": 800},
    )
    return OpenAIAgent(GPT, URL, KEY, vendor="openai", provider_tools=[{"type": "web_search"}])


def anthropic(mock, hour=0):
    mock.post(f"{URL}/messages").return_value = counting(
        message("ok"),
        input_tokens=1_000,
        output_tokens=900,
        cache_read_input_tokens=6_000,
        cache_creation_input_tokens=3_000,
        cache_creation={
            "ephemeral_1h_input_tokens": hour,
            "ephemeral_5m_input_tokens": 3_000 - hour,
        },
        output_tokens_details={"thinking_tokens": 800},
    )
    return AnthropicAgent(CLAUDE, URL, KEY)


def langchain(mock, hour=0):
    writes = {"ephemeral_1h_input_tokens": hour} if hour else {"cache_creation": 3_000}
    usage = {
        "input_tokens": 10_000,
        "output_tokens": 900,
        "total_tokens": 10_900,
        "input_token_details": {"cache_read": 6_000, **writes},
        "output_token_details": {"reasoning": 800},
    }
    agent = LangChainAgent(
        GenericFakeChatModel(messages=iter([AIMessage("ok", usage_metadata=usage)]))
    )
    agent.model = CLAUDE
    return agent


def pydantic(mock, hour=0):
    usage = RequestUsage(
        input_tokens=10_000,
        output_tokens=900,
        cache_read_tokens=6_000,
        cache_write_tokens=3_000,
        cache_write_1h_tokens=hour,
        output_reasoning_tokens=800,
    )
    reply = pydantic_ai.ModelResponse([pydantic_ai.TextPart("ok")], usage=usage)
    return PydanticAIAgent(pydantic_ai.Agent(FunctionModel(lambda *_: reply, model_name=CLAUDE)))


def published(model, **more):
    counts = {"cache_read_tokens": 6_000, "cache_write_tokens": 3_000, **more}
    usage = genai_prices.Usage(input_tokens=10_000, output_tokens=900, **counts)
    return pytest.approx(float(genai_prices.calc_price(usage, model).total_price))


def spent_by(agent, **options):
    with ail.Runtime(agent) as ai, ai.budget(cost=9, **options) as budget:
        ai.ask("x")
    return budget


@pytest.mark.parametrize("make", [chat_completions, responses, anthropic, langchain, pydantic])
def test_each_kind_of_token_is_counted_and_priced(httpx2_mock, make):
    budget = spent_by(agent := make(httpx2_mock))
    assert (budget.usage, budget.tokens, budget.cost) == (USED, 10_900, published(agent.model))
    assert repr(budget).endswith(
        "input 10,000 (6,000 read from the cache, 3,000 written), output 900 (800 thinking)"
    )


@pytest.mark.parametrize("make", [anthropic, langchain, pydantic])
def test_a_write_for_an_hour_has_its_own_price(httpx2_mock, make):
    cost = spent_by(make(httpx2_mock, hour=3_000)).cost
    assert published(CLAUDE) != cost == published(CLAUDE, cache_write_1h_tokens=3_000)


@pytest.mark.parametrize(
    ("prices", "cost"),
    [((2, 10), 0.029), ((2, 10, 0.5), 0.020), ({GPT: (2, 10, 0.5, 3)}, 0.023)],
)
def test_your_own_prices_may_include_the_caches(httpx2_mock, prices, cost):
    assert spent_by(chat_completions(httpx2_mock), prices=prices).cost == pytest.approx(cost)


def test_there_is_no_fifth_price():
    with pytest.raises(ail.ConfigError, match="cache read, cache write"):
        ail.Budget(prices=(1, 2, 3, 4, 5))


@pytest.mark.parametrize(
    ("total", "cache", "used", "cost"),
    [
        (901, {}, Usage(100, 801, thinking_tokens=800), 100 * 2 + 801 * 10),  # Gemini
        (901, {"cached_tokens": 800}, Usage(100, 1, 800), 100 * 2 + 10 + 800),
        (101, {"cached_tokens": 60, "cache_write_tokens": 90}, Usage(100, 1, 60, 90), 190),
    ],
)
def test_counts_that_do_not_add_up(httpx2_mock, total, cache, used, cost):
    httpx2_mock.post(f"{URL}/chat/completions").return_value = counting(
        completion(),
        prompt_tokens=100,
        completion_tokens=1,
        total_tokens=total,
        prompt_tokens_details=cache,
    )
    budget = spent_by(OpenAIAgent(GPT, URL), prices=(2, 10, 1, 3))
    assert (budget.usage, budget.cost) == (used, pytest.approx(cost / 1e6))
    assert spent_by(OpenAIAgent(GPT, URL)).cost > 0


THOUGHT = "hmm " * 300
BROKEN_STREAMS = {
    "chat/completions": [delta(reasoning_content=THOUGHT), delta("Well")],
    "responses": [
        {"type": "response.reasoning_summary_text.delta", "delta": THOUGHT},
        {"type": "response.output_text.delta", "delta": "Well"},
    ],
    "messages": [
        {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}},
        {"type": "content_block_start", "content_block": {"type": "thinking"}},
        {"type": "content_block_delta", "delta": {"thinking": THOUGHT}},
        {"type": "content_block_start", "content_block": {"type": "text"}},
        {"type": "content_block_delta", "delta": {"text": "Well"}},
    ],
}


@pytest.mark.parametrize("path", BROKEN_STREAMS)
@both
async def test_a_stream_that_is_left_is_charged_for_its_thinking(httpx2_mock, path):
    httpx2_mock.post(f"{URL}/{path}").return_value = events(*BROKEN_STREAMS[path])
    model = "gpt-5.5-pro" if path == "responses" else GPT
    agent = OpenAIAgent(model, URL, KEY, vendor="openai")
    agent = AnthropicAgent(CLAUDE, URL, KEY) if path == "messages" else agent
    async with ail.AsyncRuntime(agent) as ai, ai.budget(cost=9) as budget:
        async with ai.stream("x") as stream:
            assert await anext(stream) == "Well"
    assert (budget.usage.output_tokens, budget.usage.thinking_tokens) == (301, 300)
    assert budget.usage.input_tokens > 0
    assert budget.unfinished == (1, budget.tokens, budget.cost)


def test_a_try_that_broke_off_while_thinking_is_charged_with_the_next(httpx2_mock):
    usage = {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}
    httpx2_mock.post(f"{URL}/chat/completions").side_effect = [
        events(delta(reasoning_content=THOUGHT)),
        events(delta("Hi", "stop"), usage),
    ]
    ai = ail.Runtime(OpenAIAgent(GPT, URL))
    with ai.budget() as budget:
        assert list(ai.stream("x")) == ["Hi"]
    assert (budget.calls, budget.usage.output_tokens) == (1, 305)


def test_a_cassette_keeps_the_split_and_one_without_it_still_plays(httpx2_mock, tmp_path):
    path = tmp_path / "calls.json"
    spent_by(Cassette(path, chat_completions(httpx2_mock)))
    assert spent_by(Cassette(path)).usage == USED
    assert spent_by(Cassette(ROOT / "tests" / "formats" / "cassette-2.json")).usage == USED

    def older(data):
        return data | {"usage": data["usage"][:3]} if "usage" in data else data

    path.write_text(json.dumps(json.loads(path.read_text(), object_hook=older)))
    assert spent_by(Cassette(path)).usage == Usage(10_000, 900, 6_000)


@pytest.fixture
def messages(httpx2_mock):
    return httpx2_mock.post(f"{URL}/messages").mock(message("true"))


def cached(body):
    """The turns that a cache entry ends with. -1 is the whole request."""
    marked = [
        n for n, turn in enumerate(body["messages"]) if "cache_control" in turn["content"][-1]
    ]
    return marked + [-1] * bool(body.get("cache_control"))


@both
async def test_claude_caches_only_what_will_be_sent_again(messages):
    async with ail.AsyncRuntime(AnthropicAgent(CLAUDE, URL, KEY)) as ai:
        await ai.ask("Once")
        await ai.judge("Once")
        async with ai.context():
            await ai.ask("One")
            await ai.ask("Two")
            await ai.judge("It is kept as a note, in other words.")
            await ai.ask("Three")
        async with ai.context(tools=[add]):
            await ai.act("Add")
    assert [*map(cached, bodies(messages))] == [[], [], [], [1, -1], [3], [3, -1], [-1]]


@pytest.mark.parametrize("own", [None, {"type": "ephemeral", "ttl": "1h"}])
def test_your_own_cache_control_takes_its_place(messages, own):
    agent = AnthropicAgent(CLAUDE, URL, KEY, extra_body={"cache_control": own})
    session = ail.Runtime(agent).conversation()
    session.ask("One")
    session.ask("Two")
    body = bodies(messages)[1]
    assert (body["cache_control"], cached(body)) == (own, [-1] if own else [])


def test_a_server_without_the_cache_is_asked_without_it(messages):
    refusal = failure(400, "cache_control: Extra inputs are not permitted")
    messages.side_effect = [refusal, message("a"), message("b")]
    session = ail.Runtime(AnthropicAgent(CLAUDE, URL, KEY)).conversation(tools=[add])
    assert [session.act("One"), session.act("Two")] == ["a", "b"]
    assert [*map(cached, bodies(messages))] == [[-1], [], []]
