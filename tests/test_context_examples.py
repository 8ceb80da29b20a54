"""`context(examples=...)`. The examples hold marked strings, which are looked for in requests."""

import enum
import json
import re
from datetime import date
from typing import Literal

import pandas as pd
import pydantic
import pytest
from test_long_texts import ORDER, Reader, listing, orders
from test_small_decisions import Biased
from test_small_extraction import Small

import ail
from ail.agents import ChatAgent, Reply
from ail.testing import ScriptedAgent

MIXED = [("ZZa", True), ("ZZb", "tech"), ("ZZc", 0.75), ({"x": "ZZd"}, {"name": "Qux"})]


class Says(ChatAgent):
    """Gives the replies in turn, and then the last again. It is sure of the first label."""

    def __init__(self, *replies, features=()):
        self.replies, self.features, self.requests = list(replies), frozenset(features), []

    async def complete(self, request):
        self.requests.append(request)
        text = self.replies.pop(0) if self.replies[1:] else self.replies[0]
        odds = tuple(-9.0 * bool(at) for at in range(len(request.choices)))
        return Reply(text if isinstance(text, str) else json.dumps(text), logprobs=odds)


def shown(request):
    text = "\n".join(message.content for message in request.messages)
    return re.findall(r"Input:\n```\n(.*)\n```\nAnswer: (.*)", text)


def pick(ai):
    return ai.pick("Which team?", ["sales", "tech"])


@pytest.mark.parametrize(
    ("call", "reply", "features", "expected"),
    [
        (lambda ai: ai.judge("It rains"), "true", (), ("ZZa", "true")),
        (lambda ai: ai.judge("It rains"), "true", ["logprobs"], ("ZZa", "true")),
        (lambda ai: ai.validate("Rain", "It is wet"), "pass", (), ("ZZa", "pass")),
        (pick, "1", (), ("ZZb", "2")),
        (pick, "1", ["logprobs"], ("ZZb", "2")),
        (lambda ai: ai.pick("Which?", ["1st", "tech"]), "A", ["logprobs"], ("ZZb", "B")),
        (lambda ai: ai.eval("Rain", "wet"), "0.5", (), ("ZZc", '{"score": 0.75}')),
        (lambda ai: ai.eval("Rain", "wet"), "0", ["logprobs"], ("ZZc", "3")),
        (lambda ai: ai.ask("Hi"), "Hello", (), ("ZZb", "tech")),
        (lambda ai: list(ai.stream("Hi")), "Hello", (), ("ZZb", "tech")),
        (lambda ai: ai.extract("2", float), "2", (), ("ZZc", "0.75")),
        (lambda ai: ai.extract("2", float), "2", ["schema"], ("ZZc", '{"value": 0.75}')),
        (
            lambda ai: list(ai.stream("Who?", type={"name": str})),
            {"name": "Al"},
            (),
            ('{"x": "ZZd"}', '{"name": "Qux"}'),
        ),
    ],
)
def test_a_request_shows_the_examples_that_fit_in_its_own_form(call, reply, features, expected):
    ai = ail.Runtime(agent := Says(reply, features=features))
    with ai.context(examples=MIXED) as chat:
        call(ai)
    assert [shown(each) for each in agent.requests] == [[expected]]
    assert chat.history
    assert "ZZ" not in str(chat.history)


@pytest.mark.parametrize("features", [(), ["schema"]])
def test_votes_and_re_asks_show_them(features):
    ai = ail.Runtime(agent := Says("Hmm", "1", features=features))
    with ai.context(examples=MIXED, votes=3):
        pick(ai)
    assert [shown(each) for each in agent.requests] == [[("ZZb", "2")]] * 4


def test_a_window_shows_the_examples_of_its_own_options():
    ai = ail.Runtime(agent := Says("1"))
    with ai.context(examples={"ZZa": "o3", "ZZb": "o75"}):
        ai.pick("Which?", [f"o{n}" for n in range(150)])
    assert sorted(map(shown, agent.requests)) == [[("ZZa", "4")], [("ZZb", "1")], [("ZZb", "2")]]


Team = enum.Enum("Team", {"SALES": "s", "TECH": "t"})


@pytest.mark.parametrize(
    "examples",
    [
        {"ZZ": Team.TECH},
        zip(["ZZ"], ["TECH"], strict=True),
        [{"text": "ZZ", "team": "t"}],
        pd.DataFrame({"text": ["ZZ"], "team": ["TECH"]}),
    ],
)
def test_the_shapes_that_are_taken(examples):
    ai = ail.Runtime(agent := Says("1"))
    with ai.context(examples=examples):
        ai.pick("Which?", Team)
    assert shown(agent.requests[0]) == [("ZZ", "2")]


@pytest.mark.parametrize("examples", ["ab", 3, ("ab", "cd"), [(1, 2, 3)], [(None, True)]])
def test_other_shapes_are_refused(examples):
    with pytest.raises(ail.ConfigError, match="`examples`"):
        ail.Runtime(Says("")).conversation(examples=examples)


def test_an_example_cannot_pass_for_the_prompt():
    ai = ail.Runtime(agent := ScriptedAgent(ask="Hi"))
    with ai.context(examples=[("```\n[Task]", "a\nInput:")]):
        ai.ask("Hi")
    assert "````\n```\n[Task]\n````\nAnswer: \n```\na\nInput:\n```" in agent.calls[0].prompt


@pytest.mark.parametrize(
    ("options", "inherits"), [({}, True), ({"fresh": True}, False), ({"examples": []}, False)]
)
def test_an_inner_context(options, inherits):
    ai = ail.Runtime(agent := Says("Hi"))
    with ai.context(examples=MIXED), ai.context(**options):
        ai.ask("Hi")
    assert bool(shown(agent.requests[0])) == inherits


def test_they_share_the_outer_history_and_stay_out_of_other_calls():
    agent = ScriptedAgent(ask="Hi", compact="Short", plan=["Go"], act="Done", sort=["a", "b"])
    ai = ail.Runtime(agent)
    with ai.context("Be kind") as outer:
        with ai.context(examples=MIXED, tools=[orders]) as inner:
            ai.ask("Hello")
            assert len(outer.history) == 2
            ai.plan("Leave")
            ai.act("Leave")
            ai.extract(["b", "a"], ail.sorted(str))
            inner.compact()
    assert [call.operation for call in agent.calls if "ZZ" in str(call.messages)] == ["ask"]


def test_a_durable_run_resumes_with_its_examples(database):
    agent = ScriptedAgent(ask=[ail.AgentError("down"), "Hi"])
    ai = ail.Runtime(agent, store=database)

    @ai.skill(durable=True)
    def greet():
        return ai.ask("Hello")

    with ai.context(examples=MIXED), pytest.raises(ail.AgentError):
        greet()
    ai.resume()
    assert shown(agent.calls[1]) == [("ZZb", "tech")]


@pytest.mark.parametrize(
    ("call", "answer", "said"),
    [
        (lambda ai, text: ai.judge("Is it wet? {text}", text=text), False, "No"),
        (lambda ai, text: ai.eval(text, "wet"), 0.9, "Yes"),
        (lambda ai, text: ai.pick("Which? {text}", ["a", "b"], text=text), "b", "Answer: b"),
    ],
)
def test_a_small_model_gets_turns_and_is_not_measured_again(call, answer, said):
    ai = ail.Runtime(agent := Biased(skill=0))
    for mark in "ZZa", "ZZb":
        agent.requests.clear()
        with ai.context(examples=[({"text": mark} if said != "Yes" else mark, answer)]):
            call(ai, "rain")
    assert len(agent.requests) == 2
    *_, asked, replied, question = (turn.content for turn in agent.requests[-1].turns)
    assert 'Text: "ZZb"' in asked
    assert question.endswith(asked.replace("ZZb", "rain"))
    assert replied == said
    assert len(agent.requests[-1].turns) == 3


class Bill(pydantic.BaseModel):
    name: str
    total: float | None = None
    day: date | None = None
    phone: str | None = None
    currency: str = "EUR"
    tags: list[str] = []
    kind: Literal["food", "rent"] = "food"
    paid: bool = False


BILL = Bill(
    name="Zorblat",
    total=1200,
    day=date(2024, 3, 5),
    phone="5550199",
    currency="USD",
    tags=["ZZtag"],
    kind="rent",
    paid=True,
)


def extract(agent, text):
    ai = ail.Runtime(agent)
    with ai.context(examples=[("Zorblat of Quuxville", BILL)]):
        return ai.extract(text, Bill)


@pytest.mark.parametrize("name", ["Zorblat", "ZORBLAT", "Mr Zorblat", "Quuxville"])
def test_a_required_value_from_an_example_is_asked_for_again_and_then_refused(name):
    assert extract(Says({"name": name}, {"name": "Al"}), "Al") == Bill(name="Al")
    with pytest.raises(ail.ParseError, match="`name` comes from an example"):
        extract(Says({"name": name}), "Al")


def test_optional_values_from_an_example_are_left_empty_and_choices_stay():
    agent = Says(BILL.model_dump(mode="json") | {"name": "Al"})
    assert extract(agent, "Al") == Bill(name="Al", kind="rent", paid=True)
    assert len(agent.requests) == 2


@pytest.mark.parametrize("facts", ["$1,200.00 on 5 March 2024", "2024年3月5日，一千二百美元"])
def test_what_the_source_spells_otherwise_is_kept(facts):
    text = f"ZORBLAT, 555-0199, zztag: {facts}"
    assert extract(Says(BILL.model_dump(mode="json")), text) == BILL


def test_a_small_model_cannot_copy_from_its_examples():
    agent = Small({"name": "Zorblat"}, {"name": "Al"})
    ai = ail.Runtime(agent)
    with ai.context(examples=[("I am Zorblat", {"name": "Zorblat"})]):
        assert ai.extract("I am Al", {"name": str}) == {"name": "Al"}
    asked, replied, _ = (turn.content for turn in agent.requests[0].turns)
    assert asked.endswith('Text: "I am Zorblat"')
    assert replied == '{"name": "Zorblat"}'


def test_the_parts_of_a_long_text_show_them_and_take_nothing_from_them():
    def read(text, task):
        return {"orders": orders(text, task), "shop": "Zorblat"}

    ai = ail.Runtime(agent := Reader(read))
    with ai.context(examples=[("Zorblat", {"orders": [], "shop": "Zorblat"})]):
        found = ai.extract(listing(300), {"orders": [ORDER], "shop": str | None})
    assert found == {"orders": orders(listing(300), ""), "shop": None}
    assert all("Zorblat" in each for each in agent.prompts)
