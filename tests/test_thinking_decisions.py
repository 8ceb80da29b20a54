"""A model that reasons is asked once for each decision, and is never cut short."""

import json

import pytest
from pydantic_ai.profiles.openai import _REASONING_SUPPORT_BY_PREFIX as OPENAI_FAMILIES
from support import both
from wire import KEY, URL, bodies, completion, failure, message, responses, said

import ail
from ail.agents import AnthropicAgent, FallbackAgent, OpenAIAgent
from ail.testing import Cassette

pytestmark = pytest.mark.httpx2(assert_all_called=False)
LOCAL = "http://127.0.0.1:8080/v1"
ANSWERS = {
    "true or false": "false",
    "pass or fail": "fail\\nIt is rude.",
    "the letter": "B",
    "the number": "2",
    "one digit": "3",
    "Return only JSON": '{"score": 0.75}',
}


def thinker(style):
    """A server whose model thinks for 100 tokens. `style` is how that shows."""

    def reply(request):
        body = json.loads(request.content)
        text = next(a for cue, a in ANSWERS.items() if cue in request.content.decode())
        text = text.replace("\\n", "\n")
        is_cut = min([body[n] for n in body if n.startswith("max_")], default=999) < 100
        text, finish = ("", "length") if is_cut else (text, "stop")
        if request.url.path.endswith("/messages"):
            return message({"type": "thinking", "thinking": "", "signature": "s"}, text)
        if request.url.path.endswith("/responses"):
            return responses(said("output_text", text=text))
        if style == "refuses" and "logprobs" in body:
            return failure(400, "Unsupported parameter: 'logprobs'.")
        if style == "field":
            return completion(text, finish, {"Hm": 0.9}, reasoning_content="Hm")
        if style in ("<think>Hm</think>", "[THINK]Hm[/THINK]"):
            return completion(style[:9] if is_cut else style + text, finish, {style[:7]: 0.9})
        return completion(text, finish)

    return reply


def refused(ai):
    with pytest.raises(ail.ValidationError) as caught:
        ai.validate("x", "Polite")
    return "It is rude" in str(caught.value)


VERBS = [
    lambda ai: ai.judge("x") is False,
    lambda ai: ai.pick("x", ["a", "b"]) == "b",
    lambda ai: ai.pick("x", list("abcdefghijkl")) == "b",
    lambda ai: ai.eval("x") == 0.75,
    refused,
]


def served(model, vendor=None, url=URL, **options):
    return lambda: OpenAIAgent(model, url, KEY, vendor=vendor, **options)


@pytest.mark.parametrize(
    ("agent", "style", "first"),
    [
        (served("gpt-6.2-sol", "openai"), "refuses", 1),
        (served("gpt-5.5-pro", "openai"), "refuses", 1),
        (served("o3", "azure"), "refuses", 1),
        (served("gpt-5.4", "openai", effort="low"), "refuses", 1),
        (served("gpt-5.4", "openai", extra_body={"reasoning_effort": "low"}), "refuses", 1),
        (served("gpt-6.2-sol", "openai", provider_tools=[{"type": "web_search"}]), "refuses", 1),
        (served("openai/gpt-6-sol", "openrouter"), "refuses", 1),
        (served("deepseek-v4-pro", "deepseek"), "field", 1),
        (served("qwen3.8-max", "dashscope"), "field", 1),
        (served("gemini-3.5-flash", "gemini"), "hidden", 1),
        (served("qwen3-30b-a3b-thinking-2507", url=LOCAL), "field", 1),
        (lambda: AnthropicAgent("claude", URL, KEY), "hidden", 1),
        (lambda: FallbackAgent(served("o3")(), served("gpt-4o")()), "refuses", 1),
        (served("m"), "hidden", 1),
        (served("m"), "field", 1),
        (served("m"), "<think>Hm</think>", 1),
        (served("m"), "[THINK]Hm[/THINK]", 1),
        (served("m"), "refuses", 2),
        (served("m", url=LOCAL), "field", 2),
        (served("m", url=LOCAL), "[THINK]Hm[/THINK]", 2),
    ],
)
def test_requests_for_the_first_decision_and_for_later_ones(httpx2_mock, agent, style, first):
    route = httpx2_mock.post().mock(side_effect=thinker(style))
    for opening in VERBS:
        ai, counts = ail.Runtime(agent()), []
        for verb in opening, *VERBS:
            before = route.call_count
            assert verb(ai)
            counts.append(route.call_count - before)
        assert counts == [first, 1, 1, 1, 1, 1]


@both
async def test_decisions_that_start_together_waste_nothing(httpx2_mock):
    route = httpx2_mock.post().mock(side_effect=thinker("field"))
    ai = ail.AsyncRuntime(OpenAIAgent("m", URL))
    assert [each async for each in ai.map(ai.judge, list("abcdefgh"))] == [False] * 8
    assert route.call_count == 8


def test_what_is_known_or_learnt_holds_for_one_model_at_one_effort(httpx2_mock):
    route = httpx2_mock.post().mock(completion("true", reasoning_content="Hm"))
    ai = ail.Runtime(OpenAIAgent("gpt-6-sol", URL))
    ai.conversation(model="m").ask("x")
    route.mock(completion("true", logprobs={"true": 0.9}))
    for options in [{}, {"model": "m"}, {"model": "n"}, {"model": "n"}, {"effort": "none"}]:
        ai.conversation(**options).judge("x")
    sent = [("logprobs" in body, body.get("max_tokens")) for body in bodies(route)[1:]]
    assert sent == [(False, None), (False, None), (True, None), (True, 16), (True, 16)]


def test_a_cassette_of_an_agent_that_was_told_to_think(httpx2_mock, tmp_path):
    httpx2_mock.post().mock(side_effect=thinker("field"))
    for agent in OpenAIAgent("m", URL, effort="high"), None:
        ai = ail.Runtime(Cassette(tmp_path / "c.json", agent))
        assert all(verb(ai) for verb in VERBS)


def test_the_models_known_to_think_agree_with_pydantic_ais_table():
    known = {name: "thinking" in OpenAIAgent(name, URL).features for name in OPENAI_FAMILIES}
    assert known == {name: row.enabled_by_default for name, row in OPENAI_FAMILIES.items()}
