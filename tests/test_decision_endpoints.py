"""Decision endpoints, through the whole chain."""

import json
from contextlib import suppress
from typing import Literal

import httpx
import pytest
from pydantic import TypeAdapter
from support import both
from wire import KEY, URL, add, bodies, completion, decision, failure, responses, said

import ail
from ail.agents import AnthropicAgent, FallbackAgent, OpenAIAgent
from ail.testing import Cassette

pytestmark = pytest.mark.httpx2(assert_all_called=False)
API = "https://api.openai.com/v1"
PHOTO = ail.Image(b"\x89PNG\r\n\x1a\n")
LEVELS = [0, 0, 0.1, 0.6, 0.3]


def shares(labels):
    """The last option is the likeliest."""
    return dict.fromkeys(labels, 0.25 / (len(labels) - 1)) | {labels[-1]: 0.75}


def answer(question, yes):
    if question["type"] == "predicate":
        return {"type": "predicate", "probability": yes}
    if question["type"] == "score":
        labels = [level["label"] for level in question["levels"]]
        listed = [{"label": labels[n], "value": n, "probability": p} for n, p in enumerate(LEVELS)]
        return {"type": "score", "score": 3.2, "confidence": 0.6, "probabilities": listed}
    values = [each["value"] for each in question["choices"]]
    assert 2 <= len(set(values)) == len(values) <= 255
    listed = [{"value": value, "probability": p} for value, p in shares(values).items()]
    return {
        "type": "choice",
        "choice": values[-1],
        "confidence": 0.7,
        "probabilities": listed[::-1],
    }


def decide(request):
    yes = 0.2 if b"rude" in request.content else 0.9
    questions = json.loads(request.content)["questions"]
    return decision(*(answer(each, yes) | {"name": each["name"]} for each in questions))


def decide_as_system_one(request):
    """No package has this API's types but Pydantic AI, so both ways are held to those."""
    from pydantic_ai.models.decision import DecisionAnswer, DecisionQuestion, _answer_fits, _wire

    answers = {}
    for name, question in json.loads(request.content)["questions"].items():
        given = {"type": question["type"], "confidence": 0.7}
        if question["type"] == "noul":
            given = {"type": "noul", "noul": 0.2 if b"rude" in request.content else 0.9}
        elif question["type"] == "score":
            given |= {"score": 3.2, "probabilities": dict(enumerate(LEVELS))}
        else:
            labels = list(question["criteria"])
            given |= {"choice": labels[-1], "probabilities": shares(labels)}
        typed = TypeAdapter(DecisionQuestion).validate_python(question)
        assert _wire(typed) == question
        assert _answer_fits(typed, TypeAdapter(DecisionAnswer).validate_python(given))
        answers[name] = given
    usage = {"input_tokens": 1_000, "output_tokens": 0}
    return httpx.Response(200, json={"model": "jev-1.14", "answers": answers, "usage": usage})


@pytest.fixture
def endpoint(httpx2_mock):
    return httpx2_mock.post(f"{API}/decisions").mock(side_effect=decide)


@pytest.fixture
def system_one(httpx2_mock):
    return httpx2_mock.post(path__regex="/systemone$").mock(side_effect=decide_as_system_one)


@pytest.fixture
def chat(httpx2_mock):
    return httpx2_mock.post(path__regex="/chat/completions$").mock(completion("true"))


def luna(**options):
    return OpenAIAgent("gpt-6-luna", api_key=KEY, **options)


def jev(**options):
    return OpenAIAgent("jev-latest", "https://api.typesafe.ai/v1", KEY, **options)


@pytest.mark.parametrize("agent", [luna, jev])
@both
async def test_each_verb_takes_one_call(endpoint, system_one, chat, agent):
    ai = ail.AsyncRuntime(agent())
    async with ai.decisions() as made, ai.budget(cost=1) as spent:
        assert await ai.judge("Polite: {text}", text="rude") is False
        await ai.validate("Thank you.", "Polite")
        assert await ai.pick("Team?", {"sales": "new orders", "refunds": None}) == "refunds"
        assert await ai.eval("x", "depth") == 0.8
        assert await ai.eval("x", type={"a": float, "b": "brevity"}) == {"a": 0.8, "b": 0.8}
    assert [each.probabilities for each in made] == [
        pytest.approx({True: 0.2, False: 0.8}),
        pytest.approx({True: 0.9, False: 0.1}),
        pytest.approx({"sales": 0.25, "refunds": 0.75}),
    ]
    route = endpoint if agent is luna else system_one
    assert (route.call_count, chat.call_count, spent.tokens) == (5, 0, 5_000)
    assert 0 < spent.cost < 0.01
    asked = [json.dumps(body["questions"]) for body in bodies(route)]
    assert ("Polite" in asked[1], "new orders" in asked[2], "brevity" in asked[4]) == (True,) * 3


@pytest.mark.parametrize("agent", [luna, jev])
def test_the_system_text_history_and_examples_are_sent(httpx2_mock, endpoint, system_one, agent):
    call = {"type": "function_call", "call_id": "c", "name": "add", "arguments": '{"a": 41}'}
    replies = [responses(call), responses(said("output_text", text="Done"))]
    httpx2_mock.post(f"{API}/responses").side_effect = replies
    ai = ail.Runtime(luna())
    with ai.context(system="Be strict.", tools=[add]):
        ai.act("Add them.", max_steps=2)
        with ai.context(agent=agent(), examples=[("Money back", "refunds")]):
            ai.pick("Team? {m}", ["sales", "refunds"], m="Hello")
    (body,) = bodies(endpoint if agent is luna else system_one)
    sent = json.dumps(body.get("input") or body["state"])
    parts = ["Be strict.", "returned: 42", "Add them.", "Done", "Money back", "Answer: refunds"]
    assert [part for part in [*parts, "Hello"] if part not in sent] == []


def by_map_text(call, proceed):
    return proceed(call.map_text(lambda text: text.replace("Ada", "[name]")))


def by_hand(call, proceed):
    turns = [t._replace(content=t.content.replace("Ada", "[name]")) for t in call.request.turns]
    call.request.turns = tuple(turns)
    return proceed(call)


@pytest.mark.parametrize("hook", [by_map_text, by_hand])
@pytest.mark.parametrize("agent", [luna, jev])
def test_what_a_hook_takes_out_is_not_sent(endpoint, system_one, agent, hook):
    ai = ail.Runtime(agent())
    with ai.around(hook):
        assert ai.judge("Ada is here")
        ai.validate("Ada", "It names Ada")
        assert ai.pick("Who, Ada?", {"[name]": "not Ada", "Ada": "Ada L."}) == "Ada"
        ai.eval("Ada", "for Ada", type={"fit": "suits Ada"})
    sent = bodies(endpoint) + bodies(system_one)
    assert (len(sent), "Ada" in json.dumps(sent)) == (4, False)


def test_a_hook_may_answer_in_words_or_choose_another_model(endpoint, chat):
    def reroute(call, proceed):
        call.request.model = "gpt-4o"
        return proceed(call)

    ai = ail.Runtime(luna())
    with ai.around(lambda call, proceed: "false"):
        assert ai.judge("x") is False
    with ai.around(reroute):
        assert ai.judge("x") is True
    assert (endpoint.call_count, chat.call_count) == (0, 1)


def test_a_trace_shows_the_questions(endpoint):
    ai = ail.Runtime(luna())
    with ai.trace() as trace:
        ai.pick("Team?", ["sales", "refunds"])
    (span,) = [span for span in trace.walk() if span.kind == "model"]
    assert "sales | refunds" in dict(span.messages)["question"]
    assert (span.tokens, "-0.29" in span.output) == (1_000, True)


def work(ai):
    with ai.decisions() as made:
        ai.judge("x")
        ai.pick("x", ["a", "b"])
    return [each.probabilities for each in made], ai.eval("x")


def test_a_cache_a_cassette_and_a_job_replay_the_probabilities(endpoint, tmp_path):
    first = work(ail.Runtime(Cassette(tmp_path / "c.json", luna())))
    assert work(ail.Runtime(Cassette(tmp_path / "c.json"))) == first
    for _ in range(2):
        with ail.Runtime(luna(), cache=tmp_path / "cache") as ai:
            assert work(ai) == first
        with ail.Runtime(luna(), store=tmp_path / "s.db") as ai:
            assert list(ai.map(lambda _: work(ai), [1], job="j")) == [first]
    assert endpoint.call_count == 9


@pytest.mark.parametrize("is_missing", [False, True])
def test_a_durable_run_resumes_with_the_same_decision(endpoint, chat, tmp_path, is_missing):
    endpoint.side_effect = [failure(404)] if is_missing else decide
    seen = []
    for outage in OSError(), None:
        with ail.Runtime(luna(), store=tmp_path / "s.db") as ai, suppress(OSError):

            @ai.skill(durable=True)
            def review(ai=ai, outage=outage):
                seen.append(ai.judge("rude"))
                if outage:
                    raise outage

            review()
    assert (seen, endpoint.call_count, chat.call_count) == ([is_missing] * 2, 1, is_missing)


def test_retry_is_told_why_the_endpoint_failed_a_draft(endpoint, chat):
    chat.side_effect = [completion(text) for text in ("rude", "It sneers.", "Thank you.")]
    ai = ail.Runtime(luna())
    for attempt in ai.retry():
        with attempt:
            ai.validate(draft := ai.ask("Reply."), "Polite")
    assert (draft, "It sneers." in json.dumps(bodies(chat)[-1])) == ("Thank you.", True)


def test_a_model_chosen_by_a_context_is_known_through_wrappers(system_one, chat, tmp_path):
    def agent():
        return OpenAIAgent("openai/gpt-4o", "https://openrouter.ai/api/v1", KEY)

    def judge(ai):
        return ai.conversation(model="liquid/d1.3").judge("rude"), ai.judge("x")

    assert judge(ail.Runtime(agent_factory=agent)) == (False, True)
    assert judge(ail.Runtime(Cassette(tmp_path / "c.json", agent()))) == (False, True)
    assert judge(ail.Runtime(Cassette(tmp_path / "c.json"))) == (False, True)
    assert (system_one.call_count, chat.call_count) == (2, 2)


@pytest.mark.parametrize(
    ("refusal", "tries"),
    [
        (failure(404), 1),
        (failure(400, "This model is not supported."), 1),
        (failure(400, "Too many images."), 3),
    ],
)
@both
async def test_only_a_missing_endpoint_is_given_up(endpoint, chat, refusal, tries):
    endpoint.side_effect, chat.return_value = lambda _: refusal, completion("2")
    ai = ail.AsyncRuntime(luna())
    assert [await ai.pick("x", ["a", "b"]) for _ in range(3)] == ["b"] * 3
    assert (endpoint.call_count, chat.call_count) == (tries, 3)


def test_what_the_endpoint_cannot_serve_is_asked_in_words(endpoint, chat, httpx2_mock):
    httpx2_mock.post(f"{API}/responses").mock(responses(said("output_text", text="true")))
    ai = ail.Runtime(luna())
    assert ai.judge("Signed: {file}", file=ail.PDF(b"%PDF-1.4"))
    assert ai.conversation(effort="high").judge("x")
    assert ail.Runtime(luna(effort="high")).judge("x")
    assert ail.Runtime(luna(provider_tools=[{"type": "web_search"}])).judge("x")
    chat.return_value = completion('{"depth": 0.5, "tone": "warm"}')
    assert ai.eval("x", type={"depth": float, "tone": Literal["warm", "cold"]})["tone"] == "warm"
    assert not endpoint.called
    assert ai.judge("A cat: {photo}", photo=PHOTO)
    assert bodies(endpoint)[0]["input"][-1]["content"][0]["type"] == "input_image"


def test_only_the_fields_of_extra_body_that_it_takes_go_to_the_endpoint(endpoint):
    extra = {"seed": 1, "safety_identifier": "u"}
    ail.Runtime(luna(extra_body=extra, max_tokens=9)).judge("x")
    assert bodies(endpoint)[0].keys() == {"model", "input", "questions", "safety_identifier"}


@pytest.mark.parametrize(("size", "calls"), [(1, 0), (255, 1), (256, 4)])
def test_any_number_of_options(endpoint, size, calls):
    assert ail.Runtime(luna()).pick("x", [f"n{n}" for n in range(size)]) == f"n{size - 1}"
    assert endpoint.call_count == calls


def test_options_that_overflow_go_fewer_at_a_time(endpoint):
    def reply(request):
        is_long = len(json.loads(request.content)["questions"][0]["choices"]) > 3
        return failure(400, "maximum context length") if is_long else decide(request)

    endpoint.side_effect = reply
    assert ail.Runtime(luna()).pick("x", list("abcde")) == "e"


def test_a_tie_goes_to_the_models_own_choice(endpoint):
    listed = [{"value": value, "probability": 0.5} for value in "ab"]
    tie = {"type": "choice", "choice": "b", "confidence": 0, "probabilities": listed}
    endpoint.side_effect = [decision(tie)]
    assert ail.Runtime(luna()).pick("x", ["a", "b"]) == "b"


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (decision({"type": "refusal"}), "refused"),
        (decision(), "unknown shape"),
        (decision({"type": "predicate", "probability": 1.5}), "unknown shape"),
        (failure(500), "500"),
    ],
)
def test_a_reply_that_is_no_answer(endpoint, reply, message):
    endpoint.side_effect = [reply]
    with pytest.raises(ail.AgentError, match=message):
        ail.Runtime(luna(max_retries=0)).judge("x")


def test_a_failed_validation_has_a_reason(endpoint, system_one, chat):
    chat.return_value = completion("It calls the customer a fool.")
    with pytest.raises(ail.ValidationError, match="a fool"):
        ail.Runtime(luna()).validate("rude", "Polite")
    assert "max_completion_tokens" not in bodies(chat)[0]  # the model thinks first
    with pytest.raises(ail.ValidationError, match="does not meet the condition: Polite"):
        ail.Runtime(jev()).validate("rude", "Polite")


def test_a_model_that_only_decides_says_so(system_one):
    ai = ail.Runtime(OpenAIAgent("clm", URL, vendor="systemone"))
    for call in (
        lambda: ai.ask("x"),
        lambda: list(ai.stream("x")),
        lambda: ai.extract("x", int),
        lambda: ai.eval("x", type={"tone": str}),
    ):
        with pytest.raises(ail.ConfigError, match="clm writes no text"):
            call()
    with pytest.raises(ail.ConfigError, match="cannot see images"):
        ai.judge("{photo}", photo=PHOTO)
    assert not system_one.called
    system_one.side_effect = [failure(404)] * 2
    for _ in range(2):
        with pytest.raises(ail.AgentError, match="Check base_url"):
            ai.judge("x")


def test_fallback(endpoint, system_one, chat):
    system_one.side_effect = [failure(402)]
    assert ail.Runtime(FallbackAgent(jev(), luna())).judge("rude") is False
    claude = AnthropicAgent("m", api_key=KEY)
    assert ail.Runtime(FallbackAgent(luna(), claude)).judge("rude") is True
    assert (endpoint.call_count, chat.call_count) == (1, 1)
    with pytest.raises(ail.ConfigError, match="only decides"):
        FallbackAgent(jev(), claude)
