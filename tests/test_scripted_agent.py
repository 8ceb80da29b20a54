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
