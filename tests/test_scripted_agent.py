from dataclasses import dataclass
from typing import Literal

import pytest

import ail
from ail.testing import ScriptedAgent


def test_an_unscripted_call_fails_an_assertion_that_a_fallback_cannot_catch():
    ai = ail.Runtime(ScriptedAgent(ask=["one"]))
    assert ai.ask("x") == "one"
    for call, message in (
        (ai.ask, "used up"),
        (ai.judge, "`judge` is not scripted"),
        (ai.confirm, "`confirm`"),
    ):
        with pytest.raises(AssertionError, match=message) as caught:
            call("Is it so?")
        assert "Is it so?" in str(caught.value)
        assert not isinstance(caught.value, ail.AIError)


def test_a_list_is_a_series_unless_a_list_is_the_result():
    def twice(call, **script):
        ai = ail.Runtime(ScriptedAgent(**script))
        return [call(ai), call(ai)]

    assert twice(lambda ai: ai.plan("x"), plan=["a", "b"]) == [["a", "b"]] * 2
    assert twice(lambda ai: ai.plan("x"), plan=[["a"], ["b"]]) == [["a"], ["b"]]
    assert twice(lambda ai: ai.extract("x", int), extract=[1, 2]) == [1, 2]
    assert twice(lambda ai: ai.extract("x", list[int]), extract=[1, 2]) == [[1, 2]] * 2
    assert (
        twice(lambda ai: ai.extract("x", list[list[int]]), extract=[[1], [2]]) == [[[1], [2]]] * 2
    )
    assert (
        twice(lambda ai: ai.extract(["a", "b"], ail.sorted(str)), extract=["b", "a"])
        == [["b", "a"]] * 2
    )


@pytest.mark.parametrize(
    ("script", "call"),
    [
        ({"pick": "c"}, lambda ai: ai.pick("x", ["a", "b"])),
        ({"judge": "false"}, lambda ai: ai.judge("x")),
        ({"sort": ["a"]}, lambda ai: ai.extract(["a", "b"], ail.sorted(str))),
    ],
)
def test_a_script_that_does_not_fit_the_call(script, call):
    with pytest.raises(AssertionError):
        call(ail.Runtime(ScriptedAgent(**script)))


def test_a_misspelt_operation():
    with pytest.raises(TypeError, match="juge"):
        ScriptedAgent(juge=True)


def double(n: int) -> int:
    """Double a number."""
    return 2 * n


def test_several_calls_in_a_round_have_ids_of_their_own():
    one, two = ("double", {"n": 1}), (double, {"n": 2})
    history = []
    for _ in range(2):
        agent = ScriptedAgent(act=[[one, two], ("Again.", one, two), one, "Done."])
        chat = ail.Runtime(agent).conversation(tools=[double], history=history)
        assert chat.act("x", max_steps=4) == "Done."
        history = chat.messages
    rounds = [turn for turn in chat.history if turn.tool_calls]
    assert [(t.content, len(t.tool_calls)) for t in rounds] == [("", 2), ("Again.", 2), ("", 1)] * 2
    assert len({call.id for turn in rounds for call in turn.tool_calls}) == 10


@dataclass
class Repair:
    tool: str
    hours: int


@pytest.mark.parametrize(
    ("kind", "scripted", "expected"),
    [
        (Repair, Repair("saw", 2), Repair("saw", 2)),
        (Repair, {"tool": "saw", "hours": 2}, Repair("saw", 2)),
        (int, 0, 0),
        (bool, False, False),
        (str, 'a "b"', 'a "b"'),
        (Literal["a", "b"], "b", "b"),
        (list[str], ["a", "b"], ["a", "b"]),
        (list[int], [], []),
    ],
)
def test_a_typed_answer_after_a_tool(kind, scripted, expected):
    ai = ail.Runtime(ScriptedAgent(act=[("double", {"n": 1}), scripted]))
    assert ai.conversation(tools=[double]).act("x", type=kind) == expected
