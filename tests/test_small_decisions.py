"""Decisions of a simulated small model, whose biases are known."""

import anyio
import pytest
from support import both
from test_decisions import KNOWN, is_known_true, prompt

import ail
from ail.agents import ChatAgent, Reply


class Biased(ChatAgent):
    """Leans to yes by `bias`, and to short options. Its evidence is a word that the data holds."""

    features = frozenset({"scoring", "logprobs"})

    def __init__(self, bias=0.0, skill=1.0):
        self.bias, self.skill, self.requests = bias, skill, []

    async def complete(self, request):
        self.requests.append(request)
        await anyio.lowlevel.checkpoint()
        text = prompt(request)
        if request.prefill is None:
            return Reply(logprobs=(-0.6, -0.8))
        if request.choices != ("Yes", "No"):
            data = text.partition("\n")[0]
            return Reply(logprobs=tuple(3 * (c[1:] in data) - len(c) for c in request.choices))
        is_known = any(claim in text for _, claim, _ in KNOWN)
        holds = is_known_true(request) if is_known else "rain" in text
        evidence = (self.skill if is_known else 1) * (1 if holds else -1)
        return Reply(logprobs=(self.bias + evidence + 2 * ("always" in text) - 9, -9))


@pytest.mark.parametrize("bias", [-3, 0, 4])
def test_the_threshold_is_the_models_own(bias):
    ai = ail.Runtime(Biased(bias))
    assert [ai.judge("It is wet: {x}", x=x) for x in ("rain", "sun")] == [True, False]
    assert ai.eval("rain", "wetness") > 0.5 > ai.eval("sun", "wetness")
    with pytest.raises(ail.ValidationError, match="It is wet"):
        ai.validate("sun", "It is wet")


def test_a_model_that_fails_the_known_claims_is_unsure_and_its_lean_is_removed():
    ai = ail.Runtime(Biased(skill=0))
    with ai.decisions() as made:
        assert ai.judge("It is always wet: {x}", x="rain") is True
        assert ai.judge("It is wet: {x}", x="sun") is False
    assert all(each.probability < 0.7 for each in made)


def test_a_strong_model_is_measured_once_and_then_asked_once():
    ai = ail.Runtime(agent := Biased(skill=5))
    assert ai.judge("It is wet: {x}", x="sun") is True
    assert ai.pick("Which? {x}", ["a", "bb"], x="bb") == "a"
    assert [each.prefill for each in agent.requests] == [""] * len(KNOWN) + [None] * 2


@pytest.mark.parametrize("size", [3, 30])
def test_an_options_place_and_length_do_not_count(size):
    options = [f"{'w' * (n % 9)}{n}x" for n in range(10, 10 + size)]
    ai = ail.Runtime(Biased())
    with ai.decisions() as made:
        assert [ai.pick("Which? {x}", options, x=f"of {each}") for each in options] == options
    assert {each.probability is None for each in made} == {size > 20}


@both
async def test_what_is_measured_once_is_not_measured_again_by_calls_at_the_same_time():
    async def decide(text):
        return await ai.judge("Wet: {x}", x=text), await ai.pick("Is? {x}", ["rain", "sun"], x=text)

    ai = ail.AsyncRuntime(agent := Biased())
    results = [each async for each in ai.map(decide, ["rain", "sun"] * 10)]
    assert results == [(True, "rain"), (False, "sun")] * 10
    assert len(agent.requests) == 2 * len(KNOWN) + 6 + 20 * 4


def test_known_claims_in_other_words_must_keep_their_form():
    with pytest.raises(ail.ConfigError, match="some of each"):
        ail.Runtime(Biased(), frames={"small_known": "a | b | Yes"})
