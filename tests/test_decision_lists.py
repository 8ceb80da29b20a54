"""What `ai.decisions()` tells of each decision, and in what order."""

import math
import pickle
import threading

import anyio
import pytest
from test_decisions import Simulated

import ail
from ail.testing import ScriptedAgent


def likes(word):
    return Simulated(lambda r: [5 * (word in item) for item in r.items] or [0, 3])


@pytest.mark.parametrize("size", [1, 3, 20])
def test_every_option_has_a_probability(size):
    ai, options = ail.Runtime(likes("right")), [*(f"no {n}" for n in range(size - 1)), "right"]
    with ai.decisions() as made:
        ai.pick("x", options)
    assert list(made[0].probabilities) == options
    assert made[0].probabilities["right"] == made[0].probability > 0.88
    assert math.fsum(made[0].probabilities.values()) == pytest.approx(1)


def test_probabilities_of_verdicts_and_of_options_that_cannot_be_keys():
    ai = ail.Runtime(likes("right"))
    with ai.decisions() as made:
        ai.judge("x")
        ai.pick("x", [{"is": "wrong"}, {"is": "right"}])
    assert made[0].probabilities == pytest.approx({True: 0.047, False: 0.953}, abs=1e-3)
    assert made[1].probabilities == pytest.approx({0: 0.007, 1: 0.993}, abs=1e-3)
    assert pickle.loads(pickle.dumps(made))[1].probabilities == made[1].probabilities


def test_probabilities_are_shares_of_the_votes_or_none():
    ai = ail.Runtime(ScriptedAgent(pick=["a", "c", "c", "c", "b"]))
    with ai.decisions() as made:
        ai.conversation(votes=4).pick("x", ["a", "b", "c"])
        ai.pick("x", ["a", "b", "c"])
    assert [each.probabilities for each in made] == [{"a": 0.25, "b": 0, "c": 0.75}, None]
    assert (made[1], made[1].item, made[1].position) == (("pick", "b", None), None, None)


def test_decisions_follow_the_items_though_they_end_backwards_or_fail():
    ai = ail.Runtime(ScriptedAgent(judge=True))
    ended = [threading.Event() for _ in range(5)]
    ended[4].set()

    def work(n):
        assert ended[n + 1].wait(10)
        ai.judge("x")
        ended[n].set()
        return 1 / n

    with ai.decisions() as made:
        ai.judge("before")
        list(ai.map(work, range(4), return_exceptions=True))
        ai.judge("after")
    assert [each.item for each in made] == [None, 0, 1, 2, 3, None]


def test_nested_maps_and_parallel_blocks_keep_their_order():
    ai = ail.AsyncRuntime(ScriptedAgent(judge=True))

    async def choose(word, wait=0):
        await anyio.sleep(wait)
        await ai.pick("x", [word])

    async def work(word):
        async with ai.parallel() as p:
            p.task(choose, f"{word} slow", 0.02 * len(word))
            p.task(choose, f"{word} fast")
        return [each async for each in ai.map(choose, [f"{word} 0", f"{word} 1"])]

    async def main():
        with ai.decisions() as made:
            assert len([each async for each in ai.map(work, ["aa", "b"])]) == 2
        return [(each.value, each.item, each.position) for each in made]

    assert anyio.run(main) == [
        row
        for at, w in enumerate(["aa", "b"])
        for row in [(f"{w} slow", w, at), (f"{w} fast", w, at)]
        + [(f"{w} {n}", f"{w} {n}", n) for n in (0, 1)]
    ]
