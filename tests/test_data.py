"""Frames and arrays reach the model whole, and a record's fields may have any name."""

import collections
import copy
import dataclasses
import json
import operator
import pickle
import types

import numpy as np
import pandas as pd
import polars as pl
import pydantic
import pytest
from fastapi.encoders import jsonable_encoder
from support import Replies, replying

import ail

LONG = "word " * 200
DAY = pd.Timestamp("2024-05-01 10:00")
ROWS = [{"id": n, "text": LONG, **{f"c{c}": c for c in range(30)}} for n in range(80)]
NUMBERS = list(range(3000))


@dataclasses.dataclass
class Box:
    content: object


class Model(pydantic.BaseModel):
    content: object


def sent(value):
    agent = Replies("ok")
    ail.Runtime(agent).ask("<<{x}>>", x=[value])
    text = agent.sent[0]
    return json.loads(text[text.index("[", text.index("<<")) : text.rindex("]") + 1])[0]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (pd.DataFrame(ROWS), ROWS),
        (pl.DataFrame(ROWS), ROWS),
        (pd.DataFrame(ROWS).iloc[3], ROWS[3]),
        (pd.DataFrame({"a": [1, 2], "b": [0.5, None]}), [{"a": 1, "b": 0.5}, {"a": 2, "b": None}]),
        (pd.DataFrame({"a": [1]}, index=pd.Index(["x"], name="k")), [{"k": "x", "a": 1}]),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), [[["a", 1], ["a", 2]]]),
        (
            pd.DataFrame({"a": [1], "b": [2], "c": [3]}).set_index(["a", "b"]),
            [{"a": 1, "b": 2, "c": 3}],
        ),
        (pd.Series(NUMBERS), NUMBERS),
        (pd.Series([1, 2], index=["a", "a"]), [["a", 1], ["a", 2]]),
        (pd.Series([1, 2], index=[None, "a"], dtype="Int64"), {"None": 1, "a": 2}),
        (pd.Series([1, None], dtype="Int64"), [1, None]),
        (pd.Series([0.1], dtype="float32"), [0.1]),
        (pd.Series([DAY, pd.NaT]), ["2024-05-01T10:00:00", None]),
        (pd.Series([1], index=[DAY]), {"2024-05-01T10:00:00": 1}),
        (pd.Series(["a", None], dtype="category"), ["a", None]),
        (pd.Series(["a", "b"]).unique(), ["a", "b"]),
        (pd.Index(NUMBERS), NUMBERS),
        (pl.Series(NUMBERS), NUMBERS),
        (pl.DataFrame({"a": [[float("nan"), None]]}), [{"a": [None, None]}]),
        (np.arange(3000).reshape(2, -1), [NUMBERS[:1500], NUMBERS[1500:]]),
        (np.array([0.1, np.nan], "float32"), [0.1, None]),
        (np.array(["2024-05-01", "NaT"], "M8[ns]"), ["2024-05-01T00:00:00.000000000", None]),
        (np.array([(1, 2.5)], [("a", int), ("b", float)]), [{"a": 1, "b": 2.5}]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        (np.ma.array([1, 2], "float32", mask=[0, 1]), [1, None]),
        ([np.int64(1), np.True_, np.str_("a"), np.float64("nan")], [1, True, "a", None]),
        ({np.int64(1): pd.NA}, {"1": None}),
        (pd.NaT, None),
    ],
)
def test_data_is_sent_whole_at_any_depth(value, expected):
    assert sent(value) == expected
    for wrap in (Box, Model, dict):
        assert sent(wrap(content=value)) == {"content": expected}


def test_a_row_tuple_keeps_its_names():
    assert sent(next(pd.DataFrame({"t": [pd.NaT]}).itertuples())) == {"Index": 0, "t": None}


def test_what_would_be_cut_short_is_refused_and_does_not_fail_a_trace():
    class Grid:
        def __array__(self):
            return np.arange(3000)

        def __repr__(self):
            return repr(self.__array__())

    cycle = [np.arange(3000)]
    cycle.append(cycle)
    ai = replying("ok")
    for value in (pl.LazyFrame(ROWS), types.SimpleNamespace(f=pd.DataFrame(ROWS)), Grid(), cycle):
        with pytest.raises(ail.ConfigError, match="leaves data out"):
            ai.ask("{x}", x=value)
    lazy = pl.LazyFrame(ROWS)
    with ai.trace():
        assert next(iter(ai.map(lambda frame: frame, [lazy]))) is lazy
    assert sent(types.SimpleNamespace(note="so...")) == "namespace(note='so...')"


@pytest.mark.parametrize("name", ["items", "keys", "values", "get", "copy", "update"])
@pytest.mark.parametrize("value", [["a"], "a", 0, False, None, {"items": True}])
def test_a_field_named_like_a_method_is_exact_and_breaks_no_library(name, value):
    fields = {name: value, "n": 1}
    record = replying(json.dumps(fields)).extract("text", {name: object, "n": int})
    for made in (
        json.loads(json.dumps(record)),
        json.loads(json.dumps(record, indent=1, sort_keys=True)),
        dict(record),
        {**record},
        dict(collections.OrderedDict(record)),
        copy.copy(record),
        copy.deepcopy(record),
        pickle.loads(pickle.dumps(record)),
        json.loads(Model(content=record).model_dump_json())["content"],
        pydantic.TypeAdapter(dict[str, object]).validate_python(record),
        jsonable_encoder(record),
        sent(record),
        eval("dict(r.items())", {"r": record}),
        eval("dict(zip(r.keys(), r.values())) | {'n': r.get('n')}", {"r": record}),
    ):
        assert made == fields
    assert eval(f"r.{name}", {"r": record}) is record[name]
    assert getattr(record, name) is operator.attrgetter(name)(record) is record[name]
    assert type(record[name]) is type(value)
