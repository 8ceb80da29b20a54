"""A model's reasoning is never its answer, and neither is an empty reply."""

import pytest
from support import replying

import ail

FORMS = [
    "<think>{}</think>{}",
    "<seed:think>{}</seed:think>\n{}",
    "[THINK]{}[/THINK]{}",
    "{}[/THINK]{}",
    "◁think▷{}◁/think▷{}",
    "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
    "<|begin_of_thought|>{}<|end_of_thought|>\n<|begin_of_solution|>\n{}\n<|end_of_solution|>",
    "<|channel>thought\n{}<channel|>{}",
    "Here are my reasoning steps:\n{}\n[BEGIN FINAL RESPONSE]\n{}\n[END FINAL RESPONSE]",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
    "analysis{}assistantfinal{}",
]


@pytest.mark.parametrize("form", FORMS)
def test_every_verb_reads_past_reasoning(form):
    assert replying(form.format("Hmm.", "Hello")).ask("?") == "Hello"
    assert replying(form.format("false", "true")).judge("?") is True
    assert replying(form.format("1. x", "1. a\n2. b")).plan("?") == ["a", "b"]
    assert replying(form.format('["x"]', '["a"]')).extract("t", list[str]) == ["a"]
    assert replying(form.format("It is 3.", "4")).extract("t", int) == 4


@pytest.mark.parametrize(
    "reply",
    [
        *("", " \n", "\u200b", "[THINK]Hmm", "◁think▷Hmm"),
        "<|channel|>analysis<|message|>Hmm<|end|>",
        *(form.format("Hmm.", "") for form in FORMS),
    ],
)
def test_a_reply_with_no_answer_is_asked_for_again(reply):
    assert replying(reply, "Hello").ask("?") == "Hello"
    with pytest.raises(ail.ParseError):
        replying(reply).ask("?")


@pytest.mark.parametrize(
    "reply", ["[Think] before you act.", "Mistral ends it with `[/THINK]`.", "analysis of sales"]
)
def test_text_that_resembles_a_marker_is_kept(reply):
    assert replying(reply).ask("?") == reply


def test_act_takes_no_empty_answer():
    ai = replying('{"answer": " "}', '{"answer": "Done"}')
    assert ai.conversation(tools=[len]).act("?") == "Done"
