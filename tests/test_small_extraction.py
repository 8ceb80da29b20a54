"""`extract` on a small model, which writes whatever its grammar allows."""

import json
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ail
from ail.agents import ChatAgent, Reply


class Small(ChatAgent):
    """Knows no truth from a falsehood. Gives `replies` in turn, or else the last candidate."""

    features = frozenset({"schema", "scoring"})

    def __init__(self, *replies):
        self.replies, self.requests = list(replies), []

    async def complete(self, request):
        if request.choices:
            return Reply(logprobs=(-1.0,) * len(request.choices))
        self.requests.append(request)
        if self.replies:
            return Reply(json.dumps(self.replies.pop(0)))
        return Reply(json.dumps({"value": request.schema["properties"]["value"]["enum"][-1]}))


def extract(text, type, *replies, hint=""):
    return ail.Runtime(Small(*replies)).extract(text, type, hint)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3 March 2024, total $1,299.50", date(2024, 3, 3)),
        ("on the 21st of October 2024", date(2024, 10, 21)),
        ("Sept. 12, 2021", date(2021, 9, 12)),
        ("14-Mar-2023", date(2023, 3, 14)),
        ("2025/03/18", date(2025, 3, 18)),
        ("03.04.2024", date(2024, 4, 3)),
        ("09/28/23", date(2023, 9, 28)),
        ("28/02/2024 to 03/04/2024", date(2024, 4, 3)),
        ("于2024年3月3日开具", date(2024, 3, 3)),
        ("二〇二四年十二月二十一日", date(2024, 12, 21)),
        ("at 7:30 p.m.", time(19, 30)),
        ("12am", time(0)),
        ("下午三点半见", time(15, 30)),
        ("3pm on 3 March 2024", datetime(2024, 3, 3, 15)),
        ("2024-03-03T10:00:00Z", datetime(2024, 3, 3, 10, tzinfo=UTC)),
        ("total $1,299.50, 3 March 2024", Decimal("1299.50")),
        ("1.299,50 €", Decimal("1299.50")),
        ("1 299,50 €", Decimal("1299.50")),
        ("48,20€ for INV-2207", Decimal("48.20")),
        ("共１.５万元", Decimal(15000)),
        ("-$8k", Decimal(-8000)),
        ("It weighs 1.299 kg", 1.299),
        ("1,100 people at 7 pm on the 14th, for 9.50", 1100),
        ("two hundred and six", 206),
        ("a party of 3 may come", 3),
        ("pages 3-4", 4),
        ("Rs.1,29,950", 129950),
        ("0,125 kg", 0.125),
        ("十人", 10),
        ("三万五", 35000),
        ("一百零五人", 105),
    ],
)
def test_a_value_is_found_in_the_source_and_parsed(text, value):
    assert extract(text, type(value)) == value


def test_any_amount_is_read_in_either_style():
    rng = random.Random(0)
    for _ in range(50):
        amount = Decimal(rng.randrange(10 ** rng.randint(1, 10))).scaleb(-2)
        european = f"{amount:,}".translate(str.maketrans(",.", ".,"))
        for written in (f"${amount:,}", f"{european} €", f"{amount}元"):
            assert extract(f"On 3 March 2024, {written}.", Decimal) == amount


def test_an_ambiguous_value_is_not_guessed():
    with pytest.raises(ail.ParseError, match="2024-03-04 or 2024-04-03"):
        extract("Due 03/04/2024", date)
    with pytest.raises(ail.ParseError, match=r"1\.299 or 1299"):
        extract("1.299 €", Decimal)
    assert extract("Due 03/04/2024", date, hint="Dates are MM/DD/YYYY") == date(2024, 3, 4)


class Invoice(pydantic.BaseModel):
    due: date | None = pydantic.Field(description="when to pay")
    issued: date
    total: Decimal
    tax: Decimal | None
    at: time | None
    payer: str | None
    currency: str = "USD"


def test_an_absent_optional_field_is_none_or_its_default():
    day, total = "3 March 2024", "$1,299.50"
    reply = {"due": day, "issued": day, "total": total, "tax": "1299.50"}
    agent = Small(reply | {"payer": "John Doe", "currency": "EUR"})
    assert ail.Runtime(agent).extract(f"{day}, total {total}", Invoice) == Invoice(
        due=None, issued=date(2024, 3, 3), total=Decimal("1299.50"), tax=None, at=None, payer=None
    )
    (request,) = agent.requests
    assert "at" not in request.schema["properties"]
    assert "due (when to pay) (a date); issued (a date); total (a" in request.turns[0].content
    assert extract("Nothing here", int | None) is None


def test_a_value_fills_as_many_fields_as_it_occurs_and_a_named_one_first():
    fields, reply = {"adults": int | None, "children": int | None}, {"adults": "2", "children": "2"}
    assert extract("2 adults, 2 children", fields, reply) == {"adults": 2, "children": 2}
    assert extract("2 children", fields, reply) == {"adults": None, "children": 2}


def test_an_optional_choice_is_named_or_made_in_both_orders():
    fields = {"seating": Literal["indoor", "outdoor"] | None, "paid": bool | None}
    agent = Small({"seating": "indoor", "paid": True}, {"seating": "indoor", "paid": False})
    assert ail.Runtime(agent).extract("Inside", fields) == {"seating": "indoor", "paid": None}
    assert "(outdoor or indoor); paid (false or true)" in agent.requests[1].turns[0].content
    assert extract("Outdoor", fields, {"seating": "outdoor", "paid": None})["seating"] == "outdoor"


def test_nested_records_lists_and_quotes():
    class Line(pydantic.BaseModel):
        price: Decimal
        note: Annotated[str, ail.quoted] | None

    fields = {"lines": [Line], "tags": list[str] | None, "gift": Line | None}
    lines = [{"price": "$1,200", "note": "oak DESK"}, {"price": "5", "note": "a lamp"}]
    reply = {"lines": lines, "tags": ["desk", "sale"], "gift": None}
    assert extract("Oak desk $1,200, and five for the bulb", fields, reply) == {
        "lines": [Line(price=1200, note="Oak desk"), Line(price=5, note=None)],
        "tags": ["desk"],
        "gift": None,
    }


def test_what_is_only_implied_is_asked_for_within_the_conversation():
    fields = {"day": date, "stars": Annotated[int, pydantic.Field(ge=1, le=5)]}
    ai = ail.Runtime(agent := Small("Noted.", {"day": "2024-03-04", "stars": 5}))
    with ai.context(system="Today is 2024-03-03."):
        ai.ask("I rate generously.")
        found = ai.extract("Room 412 is superb. I leave tomorrow.", fields)
    assert found == {"day": date(2024, 3, 4), "stars": 5}
    request = agent.requests[-1]
    assert request.schema["properties"]["stars"]["type"] == "integer"
    said = " ".join([request.system, *(message.content for message in request.messages)])
    assert all(words in said for words in ("Today is", "generously", "day (YYYY-MM-DD)"))


def test_a_part_of_a_long_text_gives_only_what_it_holds():
    class Narrow(Small):
        async def complete(self, request):
            if len(request.turns[0].content) > 3000:
                raise ail.ContextOverflowError("Too long")
            self.replies = [dict.fromkeys((request.schema or {}).get("properties", ()), "$1,200")]
            return await super().complete(request)

    text = "Nothing to see here.\n" * 300 + "The total is $1,200.\n"
    fields = {"total": Decimal, "due": date | None}
    assert ail.Runtime(Narrow()).extract(text, fields) == {"total": 1200, "due": None}


@settings(max_examples=200, derandomize=True)
@given(
    st.lists(
        st.sampled_from([*"0129,.:/- $€k年月日点十万两半", "March", "pm", "one", "2024", "000"])
    )
)
def test_any_text_can_be_searched(pieces):
    fields = dict.fromkeys("ab", datetime | time | int | float | None)
    assert extract("Text " + "".join(pieces), fields, {}) == {"a": None, "b": None}


def test_optional_text_is_given_in_the_words_of_the_source():
    text, fields = "Six, 3 March 2024", {"day": str | None, "people": str | None}
    agent = Small({"day": "2024-03-03", "people": "6"})
    assert ail.Runtime(agent).extract(text, fields) == {"day": "3 March 2024", "people": "Six"}
    assert agent.requests[0].schema["properties"]["day"]["maxLength"] == len(text)
