"""Probabilities, votes and windows, against simulated models whose biases are known."""

import math
import random
import re
from typing import Literal

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Replies, both, replying
from wire import URL, bodies, completion, failure

import ail
from ail.agents import ChatAgent, OpenAIAgent, Reply
from ail.testing import ScriptedAgent


class Simulated(ChatAgent):
    """Gives each label the logit that `logits(request)` says."""

    features = frozenset({"logprobs"})

    def __init__(self, logits):
        self.logits, self.requests = logits, []

    async def complete(self, request):
        self.requests.append(request)
        if not request.choices:
            return Reply("It has no number.")
        logits = self.logits(request)
        total = math.log(sum(map(math.exp, logits)))
        return Reply(finish="length", logprobs=tuple(logit - total for logit in logits))


def prompt(request):
    return request.turns[-1].content


@both
async def test_a_sure_model_is_believed_after_one_call():
    agent = Simulated(lambda _: [0, 3])
    ai = ail.AsyncRuntime(agent)
    async with ai.decisions() as made:
        assert await ai.judge("x") is False
        assert await ai.pick("x", ["a", "b"]) == "b"
    assert len(agent.requests) == 2
    assert made == [
        ("judge", False, pytest.approx(0.9526, abs=1e-3)),
        ("pick", "b", pytest.approx(0.9526, abs=1e-3)),
    ]


@pytest.mark.parametrize("size", [2, 8, 15])
def test_a_model_that_cannot_be_measured_is_asked_once_and_never_overruled(size):
    ai = ail.Runtime(agent := Simulated(lambda r: [0.1] + [0] * (len(r.choices) - 1)))
    assert ai.pick("Which? {x}", [f"option {n}" for n in range(size)], x="text") == "option 0"
    assert ai.judge("Liked: {x}", x="bad") is True
    assert len(agent.requests) == 2


def test_a_failure_with_no_reason_is_explained():
    with pytest.raises(ail.ValidationError, match="It has no number"):
        ail.Runtime(Simulated(lambda _: [0, 1])).validate("bad", "Has a number")


def test_one_score_is_an_expected_grade():
    assert ail.Runtime(Simulated(lambda _: [-50, -50, -50, 0, 0])).eval("x", "depth") == 0.875


def test_many_options_or_dimensions_take_one_call(chat):
    chat.side_effect = [completion("77"), completion('{"a": 0.5, "b": 1}')]
    ai = ail.Runtime(OpenAIAgent("m", URL))
    assert ai.pick("x", [f"intent {n}" for n in range(77)]) == "intent 76"
    assert ai.eval("x", type={"a": float, "b": float}) == {"a": 0.5, "b": 1}


@pytest.fixture
def chat(httpx2_mock):
    return httpx2_mock.post(f"{URL}/chat/completions")


def test_probabilities_over_http(chat):
    chat.side_effect = [
        completion("true", logprobs={"true": 0.6, " True": 0.35, "false": 0.05}),
        completion("Well, hmm", "length", logprobs={"Well": 0.9, "true": 0.09}),
        completion("false"),
        completion("true or false", logprobs={"true": 0.99}),
        completion("false"),
        completion("fail\nToo short.", logprobs={"fail": 0.99}),
    ]
    ai = ail.Runtime(OpenAIAgent("m", URL))
    with ai.decisions() as made:
        assert [ai.judge("x") for _ in range(3)] == [True, False, False]
    assert [decision.probability for decision in made] == [pytest.approx(0.95), None, None]
    with pytest.raises(ail.ValidationError, match="Too short"):
        ai.validate("x", "Long")


@pytest.mark.parametrize("refusal", [[], [failure(400, "unknown parameter")]])
def test_a_server_without_probabilities_is_read_as_text_and_not_asked_again(chat, refusal):
    chat.side_effect = [*refusal, completion("2"), completion("true"), completion("0.5")]
    ai = ail.Runtime(OpenAIAgent("m", URL))
    assert (ai.pick("x", ["a", "b"]), ai.judge("x"), ai.eval("x")) == ("b", True, 0.5)
    assert sum("logprobs" in body for body in bodies(chat)) == 1


def test_a_score_is_not_mistaken_for_a_grade(chat):
    chat.side_effect = [completion("0.9", logprobs={"0": 0.99}), completion('{"score": 0.9}')]
    assert ail.Runtime(OpenAIAgent("m", URL)).eval("x") == 0.9


@both
async def test_votes():
    agent = ScriptedAgent(
        judge=[True, False, False, True, False, True],
        pick=["a", "b", "b"],
        eval=[0.2, 0.4, 0.9],
        validate=["no", True, "no"],
    )
    ai = ail.AsyncRuntime(agent)
    async with ai.decisions() as made, ai.context(votes=3) as ctx:
        assert await ai.judge("x") is False
        assert await ai.conversation(votes=2).judge("a tie") is True
        assert await ai.pick("x", ["a", "b"]) == "b"
        assert await ai.eval("x") == pytest.approx(0.5)
        with pytest.raises(ail.ValidationError, match="no"):
            await ai.validate("x", "y")
        assert len(ctx.history) == 3
    assert [decision.probability for decision in made] == [2 / 3] * 4


def listed(message):
    return [int(value) for value in re.findall(r"^\d+\. (\d+)$", message, re.MULTILINE)]


@both
async def test_pick_among_a_thousand():
    options = random.Random(0).sample(range(10**6), 1000)
    plain = Replies(lambda message: str(listed(message).index(max(listed(message))) + 1))
    assert await ail.AsyncRuntime(plain).pick("Largest", options) == max(options)
    assert len(plain.sent) == 11


def test_windows_shrink_to_fit_the_model(chat):
    def reply(request):
        values = listed(request.content.decode().replace("\\n", "\n"))
        return (
            failure(400, "maximum context length")
            if len(values) > 3
            else completion(str(values.index(max(values)) + 1))
        )

    chat.side_effect = reply
    assert (
        ail.Runtime(OpenAIAgent("m", URL, "k", vendor="gemini")).pick("Largest", range(100, 120))
        == 119
    )


@both
async def test_sort_a_thousand():
    items = random.Random(0).sample(range(10**6), 1000)
    agent = Replies(lambda m: str([listed(m).index(value) + 1 for value in sorted(listed(m))]))
    assert await ail.AsyncRuntime(agent).extract(items, ail.sorted(int), "Ascending") == sorted(
        items
    )
    assert len(agent.sent) < 400


@settings(max_examples=25)
@given(st.integers(0, 120), st.integers(0, 99))
def test_the_sort_is_a_permutation_whatever_the_model_says(size, seed):
    rng = random.Random(seed)
    items = [[n % 7] for n in range(size)]

    def erratic(message):
        count = len(re.findall(r"^\d+\. \[", message, re.MULTILINE))
        return str([rng.randint(1, count) for _ in range(rng.randint(1, count + 1))])

    result = replying(erratic).extract(items, ail.sorted(list))
    assert sorted(map(id, result)) == sorted(map(id, items))


def test_a_sort_may_be_written_without_brackets_but_not_from_zero():
    assert replying("2, 1、3").extract(["a", "b", "c"], ail.sorted(str)) == ["b", "a", "c"]
    with pytest.raises(ail.ParseError, match="from 1 to 2"):
        replying("[1, 0]").extract(["a", "b"], ail.sorted(str))


KNOWN = [line.split(" | ") for line in ail.FRAMES["small_known"].splitlines()]


def is_known_true(request):
    return any(claim in prompt(request) for _, claim, answer in KNOWN if answer == "Yes")


class Scoring(ChatAgent):
    """Says that it can score texts only after its first reply, as on a llama.cpp server."""

    features = frozenset({"schema"})

    def __init__(self, sureness):
        self.sureness, self.prompts = sureness, []

    async def complete(self, request):
        self.features |= {"scoring"}
        if request.choices:
            return Reply(
                logprobs=(0 if is_known_true(request) else -2 * self.sureness, -self.sureness)
            )
        self.prompts.append(prompt(request))
        name = "Order" if "[Target Schema]" in prompt(request) else "tea"
        return Reply(f'{{"size": "small", "items": [{{"name": "{name}"}}]}}')


@pytest.mark.parametrize(("sureness", "name", "calls"), [(0.5, "tea", 3), (50, "Order", 2)])
def test_only_a_small_model_is_kept_from_seeing_the_schema(sureness, name, calls):
    class Item(pydantic.BaseModel):
        name: str = pydantic.Field(description="as on the menu")

    class Order(pydantic.BaseModel):
        size: Literal["small", "large"]
        items: list[Item]

    ai = ail.Runtime(agent := Scoring(sureness))
    assert [ai.extract("A small tea.", Order).items[0].name for _ in range(2)] == [name] * 2
    assert len(agent.prompts) == calls
    outline = "size (small or large); items (name (as on the menu))"
    assert (outline in agent.prompts[-1]) == (name == "tea")


def test_a_small_model_may_copy_a_backslash_and_write_null_as_text():
    class Copying(Scoring):
        async def complete(self, request):
            reply = await super().complete(request)
            return reply if request.choices else Reply(r'{"path": "logs\today", "tag": "null"}')

    fields = {"path": str, "tag": Literal["old", "new"] | None}
    found = ail.Runtime(Copying(0.5)).extract(r"See logs\today.", fields)
    assert found == {"path": r"logs\today", "tag": None}


def test_a_first_pick_is_scored_though_its_text_is_no_answer():
    class Rambling(ChatAgent):
        features = frozenset({"logprobs"})

        async def complete(self, request):
            self.features |= {"scoring"}
            if request.prefill is None:
                return Reply("[Output Format]\n1. sales", logprobs=(-0.01, -5))
            is_asked = "my money" in prompt(request)
            return Reply(
                logprobs=tuple(-5 + 4 * (is_asked and "efund" in c) for c in request.choices)
            )

    assert (
        ail.Runtime(Rambling()).pick("Team? {m}", ["sales", "refunds"], m="my money") == "refunds"
    )


@pytest.mark.parametrize(
    ("call", "first", "finish", "second", "expected"),
    [
        (lambda ai: ai.judge("x"), "true or false cannot be", "length", "false", False),
        (lambda ai: ai.pick("x", list("qrstuvwxyz")), "I cannot tell.", "stop", "2", "r"),
        (lambda ai: ai.eval("x"), "4/10", "stop", "0.4", 0.4),
    ],
)
def test_a_likely_first_token_counts_only_if_the_rest_agrees(
    httpx2_mock, call, first, finish, second, expected
):
    token = re.match(r"\w+", first)[0]
    httpx2_mock.post(f"{URL}/chat/completions").side_effect = [
        completion(first, finish, logprobs={token: 0.97}),
        completion(second),
    ]
    assert call(ail.Runtime(OpenAIAgent("m", URL))) == expected
