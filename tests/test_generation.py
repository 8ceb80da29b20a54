"""`temperature`, `max_tokens` and `effort`, as each agent passes them on. All against mocks."""

import pydantic_ai
import pytest
from langchain_core.language_models import FakeListChatModel
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel
from support import Replies, both
from test_providers import message
from wire import KEY, URL, add, bodies, completion, delta, events, failure, responses, said

import ail
from ail.agents import (
    AnthropicAgent,
    FallbackAgent,
    LangChainAgent,
    LocalAgent,
    OpenAIAgent,
    PydanticAIAgent,
)
from ail.testing import Cassette, ScriptedAgent

OFF, ON = {"thinking": {"type": "disabled"}}, {"thinking": {"type": "enabled"}}


@pytest.fixture
def chat(httpx2_mock):
    return httpx2_mock.post(f"{URL}/chat/completions").mock(return_value=completion("true"))


def options_sent(route):
    chat = ("model", "messages", "system", "stream", "stream_options")
    return {name: value for name, value in bodies(route)[-1].items() if name not in chat}


def ask(agent, **options):
    return ail.Runtime(agent).conversation(**options).ask("x")


@pytest.mark.parametrize(
    ("vendor", "model", "options", "fields"),
    [
        ("openai", "m", {"max_tokens": 9}, {"max_completion_tokens": 9}),
        ("azure", "m", {"effort": "Low"}, {"reasoning_effort": "low"}),
        ("gemini", "m", {"max_tokens": 9, "temperature": 0}, {"max_tokens": 9, "temperature": 0}),
        ("ollama", "m", {"effort": "none"}, {"reasoning_effort": "none"}),
        ("openrouter", "m", {"effort": "high"}, {"reasoning": {"effort": "high"}}),
        ("deepseek", "deepseek-v4", {"effort": "max"}, ON | {"reasoning_effort": "max"}),
        ("deepseek", "deepseek-v4", {"effort": "none", "temperature": 1}, OFF | {"temperature": 1}),
        ("deepseek", "deepseek-chat", {"temperature": 1}, {"temperature": 1}),
        ("dashscope", "qwen-plus", {"effort": "none"}, {"enable_thinking": False}),
        (
            "dashscope",
            "qwen3.8-max",
            {"effort": "low"},
            {"enable_thinking": True, "reasoning_effort": "low"},
        ),
    ],
)
def test_each_vendor_gets_its_own_spelling(chat, vendor, model, options, fields):
    ask(OpenAIAgent(model, URL, KEY, vendor=vendor), **options)
    assert options_sent(chat) == fields
    ask(OpenAIAgent(model, URL, KEY, vendor=vendor, **options))
    assert options_sent(chat) == fields


@pytest.mark.parametrize(
    ("vendor", "model", "options", "named"),
    [
        ("deepseek", "deepseek-v4-pro", {"temperature": 0}, "temperature"),
        ("deepseek", "deepseek-chat", {"temperature": 0, "effort": "high"}, "temperature"),
        ("deepseek", "deepseek-v4-pro", {"effort": "minimal"}, "effort"),
        ("dashscope", "qwen-plus", {"effort": "high"}, "effort"),
    ],
)
def test_what_a_vendor_would_ignore_is_an_error(vendor, model, options, named):
    with pytest.raises(ail.ConfigError, match=f"`{named}`"):
        ask(OpenAIAgent(model, URL, KEY, vendor=vendor), **options)


@both
async def test_the_context_wins_in_its_block_and_in_streams(chat):
    extra = {"temperature": 2, "max_completion_tokens": 1, "reasoning": {"exclude": True}}
    agent = OpenAIAgent("m", URL, KEY, vendor="openrouter", effort="low", extra_body=extra)
    chat.side_effect = [events(delta("a", "stop")), completion()]
    async with ail.AsyncRuntime(agent) as ai:
        async with ai.context(temperature=0, max_tokens=9, effort="high"):
            assert [piece async for piece in ai.stream("x")] == ["a"]
        reasoning = {"exclude": True, "effort": "high"}
        assert options_sent(chat) == {"temperature": 0, "max_tokens": 9, "reasoning": reasoning}
        await ai.ask("x")
        assert options_sent(chat) == extra | {"reasoning": {"exclude": True, "effort": "low"}}


def test_the_responses_api(httpx2_mock):
    route = httpx2_mock.post(f"{URL}/responses").mock(responses(said("output_text", text="3")))
    agent = OpenAIAgent("gpt-6", URL, KEY, vendor="openai", extra_body={"reasoning_effort": "max"})
    ail.Runtime(agent).conversation(tools=[add], effort="low", max_tokens=9).act("x")
    sent = options_sent(route)
    assert (sent["reasoning"], sent["max_output_tokens"]) == ({"effort": "low"}, 9)
    assert "reasoning_effort" not in sent


def test_anthropic(httpx2_mock):
    route = httpx2_mock.post("https://api.anthropic.com/v1/messages").mock(message('["a"]'))
    agent = AnthropicAgent("m", api_key=KEY, effort="max")
    ail.Runtime(agent).conversation(max_tokens=9).extract("x", type=list[str])
    sent = options_sent(route)
    assert (sent["max_tokens"], sent["output_config"]["effort"]) == (9, "max")
    assert "format" in sent["output_config"]
    ask(agent, effort="none")
    assert options_sent(route) == OFF | {"max_tokens": 8192}
    with pytest.raises(ail.ConfigError, match="`effort`"):
        ask(agent, effort="minimal")


@pytest.mark.unofficial("temperature")  # the last request names a version of its own
def test_only_a_request_with_a_temperature_goes_under_anthropics_older_version(httpx2_mock):
    route = httpx2_mock.post("https://api.anthropic.com/v1/messages").mock(message("a"))
    agent = AnthropicAgent("m", api_key=KEY)
    ask(agent)
    ask(agent, temperature=0)
    assert options_sent(route)["temperature"] == 0
    ask(agent)
    list(ail.Runtime(AnthropicAgent("m", api_key=KEY, extra_body={"top_k": 5})).stream("x"))
    ask(AnthropicAgent("m", api_key=KEY, headers={"Anthropic-Version": "2025"}), temperature=0)
    years = [call.request.headers["anthropic-version"][:4] for call in route.calls]
    assert years == ["2026", "2023", "2026", "2023", "2025"]


@pytest.mark.parametrize(
    ("options", "text", "param"),
    [
        ({"temperature": 0}, "'temperature' does not support 0 with this model.", "temperature"),
        ({"max_tokens": 9}, "max_completion_tokens is too small.", None),
        ({"effort": "none"}, "Unsupported value: 'none'.", "reasoning_effort"),
    ],
)
def test_a_refusal_names_the_option_and_teaches_nothing(chat, options, text, param):
    chat.return_value = failure(400, text, param=param)
    agent = OpenAIAgent("m", URL, KEY)
    features = agent.features
    with pytest.raises(ail.ConfigError, match=f"does not take `{next(iter(options))}="):
        ail.Runtime(agent).conversation(**options).judge("x")
    assert agent.features == features
    with pytest.raises(ail.ConfigError):
        ask(FallbackAgent(OpenAIAgent("m", URL, KEY, **options), ScriptedAgent(ask="ok")))
    with pytest.raises(ail.AgentError):  # nobody chose it
        ask(agent)


def test_an_overflow_that_names_the_limit_is_no_refusal(chat):
    chat.return_value = failure(400, "input length and max_tokens exceed context limit")
    with pytest.raises(ail.AgentError):
        ask(OpenAIAgent("m", URL, KEY), max_tokens=9)


def test_a_decision_keeps_its_own_limit(chat):
    chat.return_value = completion("true", logprobs={"true": 0.55, "false": 0.45})
    ai = ail.Runtime(OpenAIAgent("m", URL, KEY))
    ai.conversation(max_tokens=999, effort="none").judge("x")
    assert [(b["max_tokens"], b["reasoning_effort"]) for b in bodies(chat)] == [(16, "none")]


def test_a_model_told_to_think_is_not_cut_short_and_keeps_its_probabilities_for_later(chat):
    ai = ail.Runtime(OpenAIAgent("m", URL, KEY))
    thinker = ail.Runtime(OpenAIAgent("m", URL, KEY, effort="high"))
    for each in ai.conversation(effort="high"), thinker:
        assert each.judge("x")
        assert options_sent(chat) == {"reasoning_effort": "high"}
    for each in ai, thinker.conversation(effort="none"):
        each.judge("x")
        assert options_sent(chat)["logprobs"]


def test_votes_in_a_context_at_temperature_zero_still_differ(chat):
    agent = OpenAIAgent("m", URL, KEY, vendor="gemini")
    ail.Runtime(agent).conversation(temperature=0, votes=3).judge("x")
    assert [body["temperature"] for body in bodies(chat)] == [1, 1, 1]


@pytest.mark.parametrize("kind", [OpenAIAgent, AnthropicAgent, LocalAgent])
def test_a_constructor_checks_its_options(kind):
    with pytest.raises(ail.ConfigError, match="`max_tokens` must"):
        kind("m", *([] if kind is LocalAgent else [URL]), max_tokens=0)


def test_stored_replies_are_known_by_the_options():
    for kind in OpenAIAgent, AnthropicAgent:
        choices = {}, {"effort": "low"}, {"effort": "max"}, {"temperature": 0}, {"max_tokens": 9}
        assert len({str(kind("m", URL, **each)._identity()) for each in choices}) == 5


def test_langchain_sets_fields_on_a_copy():
    class Model(FakeListChatModel):
        temperature: float = 0.7
        num_predict: int = 1

        def _call(self, *args, **options):
            return f"{self.temperature} {self.num_predict}"

    agent = LangChainAgent(Model(responses=[]), max_tokens=9)
    assert (ask(agent, temperature=0), ask(agent)) == ("0 9", "0.7 9")
    with pytest.raises(ail.ConfigError, match="`effort`"):
        ask(agent, effort="low")
    with pytest.raises(ail.ConfigError, match="`temperature`"):
        LangChainAgent(FakeListChatModel(responses=[]), temperature=0)


@pytest.mark.parametrize("own", [{"seed": 1, "max_tokens": 1}, lambda _: {"seed": 1}])
def test_pydantic_ai_gets_model_settings(own):
    seen = []

    def reply(_, info):
        seen.append((info.model_settings, info.model_request_parameters.thinking))
        return ModelResponse([TextPart("ok")])

    def agent(**profile):
        model = FunctionModel(reply, profile=profile)
        return PydanticAIAgent(pydantic_ai.Agent(model), max_tokens=9, model_settings=own)

    ask(agent(supports_thinking=True), temperature=0, effort="low")
    assert seen == [({"seed": 1, "max_tokens": 9, "temperature": 0}, "low")]
    reasoner = agent(thinking_always_enabled=True, openai_supports_reasoning=True)
    for each, name, value in (
        (agent(), "effort", "low"),
        (reasoner, "effort", "none"),
        (reasoner, "temperature", 0),
    ):
        with pytest.raises(ail.ConfigError, match=f"`{name}`"):
            ask(each, **{name: value})


def test_wrappers_pass_the_options_on(tmp_path):
    scripted = ScriptedAgent(ask="ok")
    ask(FallbackAgent(ScriptedAgent(ask=ail.AgentError), scripted), temperature=0)
    ail.Runtime(agent_factory=lambda: scripted).conversation(max_tokens=9).ask("x")
    ask(Cassette(tmp_path / "c", scripted), effort="low")
    assert [call.generation.chosen() for call in scripted.calls] == [
        {"temperature": 0},
        {"max_tokens": 9},
        {"effort": "low"},
    ]
    assert ask(Cassette(tmp_path / "c"), effort="low") == "ok"
    with pytest.raises(AssertionError, match="no such call"):
        ask(Cassette(tmp_path / "c"), effort="high")
    with pytest.raises(ail.ConfigError, match="`temperature`"):
        ask(FallbackAgent(scripted, Replies("ok")), temperature=0)


def test_a_cassette_replays_a_refusal(chat, tmp_path):
    chat.return_value = failure(400, "temperature is not supported")
    for agent in OpenAIAgent("m", URL, KEY), None:
        with pytest.raises(ail.ConfigError, match="`temperature=0`"):
            ask(Cassette(tmp_path / "c", agent), temperature=0)
