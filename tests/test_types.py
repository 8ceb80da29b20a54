"""The types that users bring to `extract`."""

from __future__ import annotations

import copy
import dataclasses
import datetime
import enum
import json
import pickle
import uuid
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple, NotRequired, TypedDict

import pytest
from pydantic import BaseModel, ConfigDict, Field, create_model
from support import Replies, replying

import ail

POINT = {"d": float}


class Mood(enum.Enum):
    GOOD = "good"
    VERY_BAD = "very_bad"


class Node(BaseModel):
    name: str = Field(description="名字")
    children: list[Node] = []


class Tree(TypedDict):
    size: int
    branches: NotRequired[list[Tree]]


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    good: bool = True


class Optionals(BaseModel):
    type: str = "none"
    count: int = 5


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    day: datetime.date = Field(alias="Day")


@pytest.mark.parametrize(
    ("kind", "reply", "expected"),
    [
        (Mood, "Very Bad", Mood.VERY_BAD),
        (Literal["a", 1], '"1"', 1),
        (datetime.date, '"２０２７-01-02"', datetime.date(2027, 1, 2)),
        (datetime.datetime, "2027-01-02T03:04:05", datetime.datetime(2027, 1, 2, 3, 4, 5)),
        (Decimal, "0.12345678901234567890", Decimal("0.12345678901234567890")),
        (uuid.UUID, f'"{uuid.UUID(int=1)}"', uuid.UUID(int=1)),
        (tuple[int, str], '["1", 2]', (1, "2")),
        (set[int], "[1, 2]", {1, 2}),
        (dict, '{"a": [1, {"b": null}]}', {"a": [1, {"b": None}]}),
        (
            Node,
            '{"name": "a", "children": [{"name": 1, "children": null}]}',
            Node(name="a", children=[Node(name="1")]),
        ),
        (
            list[Tree],
            '[{"size": "1", "branches": [{"size": 2}]}]',
            [{"size": 1, "branches": [{"size": 2}]}],
        ),
        (Cat | Dog | None, '{"kind": "Dog"}', Dog(kind="dog")),
        (
            Annotated[Cat | Dog, Field(discriminator="kind")],
            '{"value": {"kind": "cat"}}',
            Cat(kind="cat"),
        ),
        (Optionals, '{"result": {"Count": 1}}', Optionals(count=1)),
        (Strict, '{"Day": "2027-01-02"}', Strict(Day=datetime.date(2027, 1, 2))),
        (
            {"a": {"b": [int]}, "c": list[POINT]},
            '{"a": {"b": [1]}, "c": [{"d": 1}]}',
            {"a": {"b": [1]}, "c": [{"d": 1.0}]},
        ),
    ],
)
def test_types(kind, reply, expected):
    result = replying(reply).extract("text", type=kind)
    assert result == expected
    assert repr(result) == repr(expected)


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        (datetime.datetime, "20270102"),
        (datetime.date, '"01/02/2027"'),
        (Mood, '"not good"'),
        (Literal[1, 2], "true"),
        (Annotated[int, Field(gt=0)], "-1"),
        (Cat | Dog | None, '{"kind": "cow"}'),
        (Optionals, '{"foo": 1, "bar": 2}'),
        (Optionals, '{"Count": 1, "COUNT": 2}'),
        (Optionals, json.dumps(Optionals.model_json_schema())),
    ],
)
def test_what_would_be_a_wrong_value_is_refused(kind, reply):
    with pytest.raises(ail.ParseError):
        replying(reply).extract("text", type=kind)


def test_ai_type_makes_a_dataclass_and_resolves_local_names():
    ai = replying('{"id": 7, "author": {"mood": "good", "level": 1}}')

    class Level(enum.IntEnum):
        ONE = 1

    @ai.type
    class Document:
        id: str
        author: Author
        score: float = 0.0

    @ai.type
    class Author:
        mood: Mood
        level: Level

    assert dataclasses.is_dataclass(Document)
    assert ai.extract("text", type=Document) == Document("7", Author(Mood.GOOD, Level.ONE))
    assert ai.type(Node) is Node


def test_descriptions_reach_the_model_unescaped():
    agent = Replies('{"name": "a"}')
    ail.Runtime(agent).extract("text", Node)
    assert '"description": "名字"' in agent.sent[0]


def test_a_record_has_attributes_and_keys_even_for_the_names_of_dict_methods():
    fields = {"items": ["a"], "keys": "k", "values": 1, "inner": {"x": 2}}
    schema = {"items": list[str], "keys": str, "values": int, "inner": {"x": int}}
    record = replying(json.dumps(fields)).extract("text", schema)
    assert (record.items, record.keys, record.values, record.inner.x) == (["a"], "k", 1, 2)
    assert json.loads(json.dumps(record)) == dict(record) == fields
    assert pickle.loads(pickle.dumps(record)) == copy.deepcopy(record) == fields
    record.values = 3
    assert record["values"] == 3
    assert not hasattr(record, "missing")


class Unregistered:
    name: str


@pytest.mark.parametrize("kind", [Unregistered, {}, {"name": "the name"}, {"a": [int, str]}, 5])
def test_a_type_that_cannot_be_asked_for(kind):
    with pytest.raises(ail.ConfigError):
        replying("{}").extract("text", kind)


def test_an_invalid_dataclass():
    with pytest.raises(ail.ConfigError, match="default"):
        replying("").type(type("Bad", (), {"__annotations__": {"tags": list}, "tags": []}))


class Colour(enum.IntEnum):
    RED = enum.auto()
    GREEN = enum.auto()


class Paint(NamedTuple):
    colour: Colour
    litres: int


def test_the_model_sees_the_names_of_numbered_members_and_of_tuple_fields():
    agent = Replies('{"colour": "green", "litres": 2}', '{"RED": 1}', "2", "ok")
    ai = ail.Runtime(agent)
    assert ai.extract("text", Paint) == Paint(Colour.GREEN, 2)
    assert ai.extract("text", dict[Colour, int]) == {Colour.RED: 1}
    assert ai.pick("Which?", list(Colour)) is Colour.GREEN
    ai.ask("{stock}", stock={Colour.RED: [Paint(Colour.RED, 1)], "tags": {"b", "c", "a"}})
    assert '["RED", "GREEN"]' in agent.sent[0]
    assert '"litres"' in agent.sent[0]
    assert "1. RED\n2. GREEN" in agent.sent[2]
    assert '{"RED": [{"colour": "RED", "litres": 1}], "tags": ["a", "b", "c"]}' in agent.sent[3]


def test_objects_show_their_slots_and_blank_options_are_refused():
    class Slotted:
        __slots__ = ("name",)

    class Blank: ...

    ada, agent = Slotted(), Replies("1")
    ada.name = "Ada"
    ai = ail.Runtime(agent)
    assert ai.pick("Who?", [ada, Blank()]) is ada
    assert '1. {"name": "Ada"}\n2. Blank' in agent.sent[0]
    with pytest.raises(ail.ConfigError, match="one Blank from another"):
        ai.pick("Who?", [Blank(), Blank()])


def test_what_would_lose_its_data_is_refused():
    class Base:
        name: str

    class Child(Base):
        age: int

    class Unannotated:
        def __init__(self, name): ...

    ai = replying("{}")
    unawaited = ail.AsyncRuntime(Replies("")).ask("x")
    for misuse, message in (
        (lambda: ai.type(Child), "Mark Base"),
        (lambda: ai.type(Unannotated), "annotated fields"),
        (lambda: ai.extract("text", {"a": ail.sorted(str)}), "whole `type`"),
        (lambda: ai.validate(unawaited, "It is good"), "`await`"),
    ):
        with pytest.raises(ail.ConfigError, match=message):
            misuse()
    unawaited.close()


def test_a_union_member_is_not_guessed_without_its_tag():
    cat, dog = (create_model(n, kind=(Literal[n], n), age=(int, ...)) for n in ("cat", "dog"))
    assert replying('{"kind": null, "age": 2}', '{"kind": "dog", "age": 2}').extract(
        "A dog of two", cat | dog
    ) == dog(age=2)
