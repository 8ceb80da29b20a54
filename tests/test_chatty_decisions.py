"""A reason never changes a decision, and options, votes and listeners mean what they say."""

import enum
import json
from typing import Annotated, Literal

import anyio
import pydantic
import pytest
from chatty_replies import CALLS, GROUPS, REFUSED
from hypothesis import given
from hypothesis import strategies as st
from support import Replies, both, replying
from test_decisions import Simulated, prompt
from wire import URL, bodies, completion

import ail
from ail.agents import ChatAgent, OpenAIAgent, Reply
from ail.testing import ScriptedAgent


def result(verb, agent):
    try:
        return CALLS[verb](ail.Runtime(agent))
    except ail.ParseError:
        return REFUSED
    except ail.ValidationError:
        return False


@pytest.mark.parametrize(
    ("verb", "expected", "reply"),
    [(verb, expected, reply) for verb, expected, *replies in GROUPS for reply in replies],
)
def test_a_reply_that_is_always_the_same(verb, expected, reply):
    assert result(verb, agent := Replies(reply)) == expected
    assert len(agent.sent) == 3 if expected == REFUSED else len(agent.sent) <= 2


WORDS = "but however maybe error false true not 3 billing failed 错误 但是 可能 不 正确".split()


@given(st.lists(st.sampled_from(WORDS), max_size=6).map(" ".join))
def test_no_word_in_a_reason_voids_the_answer(words):
    answers = [("judge", "false", False), ("validate", "pass", True), ("pick", "3", "sales")]
    for verb, answer, expected in [*answers, ("eval", "0.8", 0.8)]:
        reply = f"{answer}\n\nThe log has {words} in it."
        assert result(verb, Replies(reply)) == expected


def test_a_doubt_gives_the_model_a_chance_to_correct_itself():
    assert replying("true, but it is unclear", "false").judge("x") is False


def test_a_verb_is_no_answer_to_a_statement_that_denies_it():
    with pytest.raises(ail.ParseError):
        replying("不能").judge("他不能参加会议")
    assert replying("不能").judge("他能不能参加会议") is False


class Held(ChatAgent):
    """Rambles, unless it is held to a schema."""

    features = frozenset({"schema"})

    def __init__(self, answer):
        self.answer, self.requests = answer, []

    async def complete(self, request):
        self.requests.append(request)
        if request.schema is None:
            return Reply("There is much to say on both sides.")
        assert list(request.schema["properties"]) == ["reason", "answer"]
        assert self.answer in request.schema["properties"]["answer"]["enum"]
        assert "JSON" in request.turns[0].content
        return Reply(json.dumps({"reason": "Close, but clear.", "answer": self.answer}))


@pytest.mark.parametrize(
    ("verb", "answer", "expected"),
    [
        ("judge", "false", False),
        ("validate", "pass", True),
        ("validate", "fail", False),
        ("pick", "3", "sales"),
        *((verb, "unknown", REFUSED) for verb in ("judge", "validate", "pick")),
    ],
)
def test_an_agent_that_takes_a_schema_is_held_to_it_when_asked_again(verb, answer, expected):
    assert result(verb, agent := Held(answer)) == expected
    assert len(agent.requests) == (3 if expected == REFUSED else 2)


def test_a_long_reason_that_is_cut_short_costs_one_more_call(httpx2_mock):
    chat = httpx2_mock.post(f"{URL}/chat/completions")
    chat.side_effect = [
        completion("true\nIt is polite, but", "length", logprobs={"true": 0.99}),
        completion("true\nIt is polite, but it is a complaint."),
    ]
    assert ail.Runtime(OpenAIAgent("m", URL)).judge("x") is True
    assert len(bodies(chat)) == 2


class Team(enum.Enum):
    BILLING = 1
    TECHNICAL = 2


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (Literal["a", "b"], "b"),
        (Literal["a"] | None, None),
        (Annotated[Literal["a"] | Literal["b"], "note"], "b"),
        (Team, Team.TECHNICAL),
        ({Team.BILLING: "money", Team.TECHNICAL: "bugs"}, Team.TECHNICAL),
    ],
)
def test_options_may_be_a_type_or_a_dict(options, expected):
    assert replying("2").pick("?", options) is expected


class Form(pydantic.BaseModel):
    name: str = "a"


@pytest.mark.parametrize("options", [list[str], str, Literal["a"] | int, Form, Form(), "ab", 3, {}])
def test_what_cannot_be_options_is_refused(options):
    with pytest.raises(ail.ConfigError, match="option"):
        replying("1").pick("?", options)


def test_descriptions_are_shown_and_the_key_is_returned():
    options = {"t1": "Charges", "t2": "Not sure; I cannot tell", "t3": None, "t4": print}
    for reply in ("2", "t2", "2. t2: Not sure; I cannot tell"):
        assert ail.Runtime(agent := Replies(reply)).pick("?", options) == "t2"
        assert "1. t1: Charges\n2. t2: Not sure; I cannot tell\n3. t3\n4. t4\n" in agent.sent[0]
    assert ail.Runtime(ScriptedAgent(pick="t2")).pick("?", options) == "t2"
    assert ail.Runtime(agent := Simulated(lambda _: [0, 9, 0, 0])).pick("?", options) == "t2"
    assert "1. t1: Charges" in prompt(agent.requests[0])


class Small(ChatAgent):
    """Fails the known claims, is unsure of every label, and favours what speaks of `topic`."""

    features = frozenset({"logprobs", "scoring", "schema"})

    def __init__(self, topic, text=""):
        self.topic, self.text, self.requests = topic, text, []

    async def complete(self, request):
        self.requests.append(request)
        if not request.choices:
            return Reply(self.text)
        if request.prefill is None:
            return Reply(finish="length", logprobs=(-0.7, -0.7))
        score = -1 if self.topic in prompt(request) else -9
        if request.choices == ("Yes", "No"):
            return Reply(logprobs=(score, -5))
        return Reply(logprobs=(score,) * len(request.choices))


@both
async def test_a_small_model_is_given_the_claim_as_written_and_the_conversation():
    agent = Small("still waiting", "Noted.")
    chat = ail.AsyncRuntime(agent).conversation("You work for a shoe shop.")
    await chat.ask("Refunds take a week.")
    assert await chat.judge("She has not been refunded: {x}", x="I am still waiting") is True
    weighed = [request for request in agent.requests[1:] if "refunded" in prompt(request)]
    assert len(weighed) == 3
    for request in weighed:
        assert "has been refunded" not in str(request)
        assert "shoe shop" in request.system
        assert request.history[0].content == "Refunds take a week."


def test_a_small_model_keeps_a_field_that_lies_inside_another():
    found = {"name": "Ann", "email": "ann@example.com"}
    ai = ail.Runtime(Small("Ann", json.dumps(found)))
    text = "This is Ann, and you can write to ann@example.com about the order."
    assert ai.extract(text, {"name": str | None, "email": str | None}) == found


def test_tasks_that_share_a_listener_keep_their_own():
    ai = ail.AsyncRuntime(ScriptedAgent(pick=lambda call: "a" if "first" in call.prompt else "b"))
    shared, heard = ai.decisions(), {}

    async def task(name, entered, other_entered):
        with ai.decisions() as heard[name]:
            with shared, shared:
                entered.set()
                await other_entered.wait()
                await ai.pick(name, ["a", "b"])
            await ai.pick(name, ["a", "b"])

    async def main():
        events = anyio.Event(), anyio.Event()
        async with anyio.create_task_group() as group:
            group.start_soon(task, "first", *events)
            group.start_soon(task, "second", *reversed(events))

    anyio.run(main)
    assert [each.value for each in heard["first"]] == ["a", "a"]
    assert [each.value for each in heard["second"]] == ["b", "b"]
    assert sorted(each.value for each in shared) == ["a", "b"]
