"""Every operation on a real model. It is a very small one, so this checks protocol and types."""

import contextlib
import datetime
import enum
from dataclasses import dataclass

import ail


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


@dataclass
class Order:
    name: str
    count: int
    size: Size
    day: datetime.date


def get_weather(city: str) -> str:
    """Get the weather in a city."""
    return f"Sunny in {city}"


def run_every_operation(ai):
    assert "Paris" in ai.ask("What is the capital of France? Answer in one sentence.")
    with ai.decisions() as made:
        assert type(ai.judge("The review is positive: {text}", text="I loved it.")) is bool
        assert ai.pick("Which is a fruit?", ["hammer", "apple"]) in ("hammer", "apple")
        with contextlib.suppress(ail.ValidationError):
            ai.validate("Sales grew 25%.", "It has a number.")
    assert [0.5 <= decision.probability <= 1 for decision in made] == [True] * 3
    assert len(ai.plan("Make tea in 3 steps: boil water, add the tea bag, drink.")) >= 2
    order = ai.extract("Ada wants 2 large pizzas on 2027-03-04.", Order)
    assert [type(value) for value in vars(order).values()] == [str, int, Size, datetime.date]
    assert set(ai.extract("Ada lives in Oslo.", {"city": str | None, "phone": str | None})) == {
        "city",
        "phone",
    }
    assert sorted(ai.extract(["pear", "fig", "apple"], ail.sorted(str), "Alphabetically")) == [
        "apple",
        "fig",
        "pear",
    ]
    assert 0 <= ai.eval("Paris is in France.", "accuracy") <= 1
    assert all(
        0 <= score <= 1 for score in ai.eval("Hi", type={"a": "clarity", "b": float}).values()
    )
    result = ai.conversation(tools=[get_weather]).act("What is the weather in Paris?")
    assert result.finished or result == f"Sunny in {result.calls[0].args['city']}"
    with ai.context(system="Reply in one short sentence.") as ctx:
        ctx.remember("The user is called Ada.")
        with ai.parallel() as p:
            answers = [p.ask("Say hello."), p.ask("What is 2 + 2?")]
        assert all(type(answer) is str and answer for answer in answers)
        assert len(ctx.history) == 5
