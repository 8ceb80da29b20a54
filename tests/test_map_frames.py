"""`map` over the frames and columns of pandas and polars, and their missing values."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import Replies, both, replying

import ail
from ail.agents import ChatAgent, Reply, Usage

MISSING = [None, float("nan"), np.float32("nan"), np.datetime64("NaT", "s"), pd.NA, pd.NaT]
DAY = pd.Timestamp("2024-05-01 10:00")


@pytest.fixture
def ai():
    with replying("ok") as runtime:
        yield runtime


@pytest.mark.parametrize(
    "index",
    [None, [7, 3, 5], ["a", "a", "b"], pd.MultiIndex.from_tuples([(1, 2), (1, 1), (0, 0)])],
)
def test_results_become_a_column_with_any_index(ai, index):
    df = pd.DataFrame({"text": ["a", "b", "c"]}, index=index)
    df["upper"] = ai.map(str.upper, df.text)
    df = df[df.text != "b"].assign(both=lambda d: ai.map(lambda r: r.text + r["upper"], d))
    df["listed"] = ai.map(str.upper, df.text.tolist())
    assert df.values.tolist() == [["a", "A", "aA", "A"], ["c", "C", "cC", "C"]]
    assert df[:0].assign(none=ai.map(str.upper, df.text[:0])).empty


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("result", [[1, 2], (1, 2), [], {"a": 1, "b": 2}, None, ValueError("x")])
def test_any_result_lands_one_to_a_row(ai, result, rows):
    df = pd.DataFrame({"n": range(rows)})
    df["made"] = ai.map(lambda _: result, df.n)
    assert df.made.tolist() == [result] * rows


@pytest.mark.parametrize("chosen", [[2], [0, 2], [0, 1, 2]])
@pytest.mark.parametrize(("dtype", "function"), [(object, str), ("str", str), (float, abs)])
def test_results_replace_some_cells_of_a_column(ai, chosen, dtype, function):
    df = pd.DataFrame({"n": range(3), "made": pd.Series([None] * 3, dtype=dtype)})
    again = df.n.isin(chosen)
    df.loc[again, "made"] = ai.map(function, df.n[again])
    assert df.made.dropna().to_dict() == {n: function(n) for n in chosen}


@pytest.mark.parametrize("dtype", [object, "str", float])
@pytest.mark.parametrize("error", [AttributeError, TypeError, ValueError, KeyError])
def test_a_failure_replaces_no_cell(ai, dtype, error):
    def fail(_):
        raise error("my own")

    df = pd.DataFrame({"n": range(3), "made": pd.Series([None] * 3, dtype=dtype)})
    with pytest.raises((error, RuntimeError), match="my own"):
        df.loc[df.n > 0, "made"] = ai.map(fail, df.n[df.n > 0])
    assert df.made.isna().all()


def test_records_become_columns(ai):
    made = pd.DataFrame(ai.map(lambda n: {"a": n, "b": n or None}, range(2)))
    assert made.dtypes.to_dict() == {"a": "int64", "b": "float64"}


def test_results_become_a_column_of_polars(ai):
    df = pl.DataFrame({"text": ["a", None], "n": [1, 2]})
    df = df.with_columns(
        upper=pl.Series(ai.map(lambda text: text and text.upper(), df["text"])),
        twice=pl.Series(ai.map(lambda row: [row.n, row["n"]], df)),
        row=pl.Series(ai.map(lambda row: row, df)),
    )
    assert df.rows() == [
        ("a", 1, "A", [1, 1], {"text": "a", "n": 1}),
        (None, 2, None, [2, 2], {"text": None, "n": 2}),
    ]
    failed = ai.map(lambda n: 1 / (n - 1), df["n"], return_exceptions=True)
    assert list(map(type, pl.Series(failed, dtype=pl.Object))) == [ZeroDivisionError, float]


def test_a_map_with_a_length_is_still_lazy(ai):
    seen = []
    with ai.map(seen.append, pd.Series(range(1000)), limit=2) as results:
        assert (len(results), seen) == (1000, [])
        next(results)
        assert len(results) == 999
        assert len(seen) < 20


@both
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
async def test_a_row_keeps_its_types_and_is_a_placeholders_value(frame):
    agent = Replies("ok")
    ai = ail.AsyncRuntime(agent)

    async def work(row):
        await ai.ask("{row}", row=row)
        return type(row.items), row["a score"]

    df = frame({"items": [2**60 + 1, 2], "a score": [0.5, float("nan")]})
    assert [each async for each in ai.map(work, df, limit=1)] == [(int, 0.5), (int, None)]
    assert '{"items": 1152921504606846977, "a score": 0.5}' in agent.sent[0]
    assert '{"items": 2, "a score": null}' in agent.sent[1]


def test_frames_without_rows_to_read_are_refused(ai):
    with pytest.raises(ail.ConfigError, match="Collect it"):
        ai.map(str, pl.LazyFrame({"a": [1]}))
    with pytest.raises(ail.ConfigError, match="two columns named 'a'"):
        ai.map(str, pd.DataFrame([[1, 2, 3]], columns=["b", "a", "a"]))
    groups = pd.DataFrame({"a": [1, 1, 2]}).groupby("a")
    assert list(ai.map(lambda group: len(group[1]), groups)) == [2, 1]


@pytest.mark.parametrize("dtype", [object, "str", "Int64", "float32", "M8[s]", "category"])
def test_a_missing_cell_is_handed_over_as_none(ai, dtype):
    assert list(ai.map(lambda cell: cell is None, pd.Series([1, None], dtype=dtype))) == [0, 1]


@pytest.mark.parametrize("missing", MISSING)
def test_a_call_on_nothing_but_a_missing_value_is_refused(missing):
    agent = Replies("ok")
    ai = ail.Runtime(agent)
    for verb in (ai.ask, ai.judge, ai.plan, ai.act, ai.stream):
        with pytest.raises(ail.ConfigError, match=r"\{text\} is missing"):
            list(ai.map(lambda row: verb("About {text}", text=row["text"]), [{"text": missing}]))  # noqa: B023
    for call in (
        lambda x: ai.pick("{text}", ["a", "b"], text=x),
        lambda x: ai.ask(x),
        lambda x: ai.extract(x, int),
        lambda x: ai.eval(x),
        lambda x: ai.validate(x, "is polite"),
        lambda x: ai.judge(f"这是投诉{x}吗"),
        lambda x: ai.extract(f"Ticket: {x}", int),
    ):
        for items in ([missing], pd.Series([missing])):
            with pytest.raises(ail.ConfigError, match="is missing"):
                list(ai.map(call, items))
    assert agent.sent == []


def test_none_is_an_ordinary_value_where_no_item_is_missing():
    ai = ail.Runtime(Replies(lambda message: message.splitlines()[-1]))
    assert list(ai.map(lambda _: ai.ask("Feedback: {x}", x=None), "a".split())) == [
        "user: Feedback: null"
    ]
    with pytest.raises(ail.ConfigError, match="is missing"):
        ai.ask("{x}", x=float("nan"))


@pytest.mark.parametrize("missing", MISSING)
def test_a_missing_value_among_others_is_null(missing):
    agent = Replies("pass")
    ai = ail.Runtime(agent)
    box = dataclasses.make_dataclass("Box", ["x"])
    ai.ask("{a} {b} {c}", a=missing, b="NaN", c=[{"x": [missing]}, box(missing)])
    ai.validate("text", "agrees with {source}", source=missing)
    assert 'null NaN [{"x": [null]}, {"x": null}]' in agent.sent[0]
    assert "agrees with null" in agent.sent[1]


VALUES = [
    *MISSING,
    *(np.int64(3), np.uint8(3), np.True_, np.float32(0.1), np.timedelta64(5, "ns")),
    *(np.datetime64("2024-05-01"), np.array([[1, 2]]), np.array(["a", None])),
    *(DAY, DAY + pd.Timedelta(1), DAY.tz_localize("Asia/Shanghai"), DAY.tz_localize("UTC")),
    pd.Timestamp("2024-10-27 01:30Z").tz_convert("Europe/Berlin"),
    *(pd.Timedelta(days=1, nanoseconds=1), pd.Period("2024-05"), pd.Interval(0, 1.5)),
]


def test_a_job_takes_and_replays_the_values_of_numpy_and_pandas(tmp_path):
    agent, ran = Replies("ok"), []
    with ail.Runtime(agent, store=tmp_path / "work.db") as ai:

        @ai.tool
        def fetch(at: int):
            ran.append(at)
            return VALUES[at]

        def work(item):
            ai.ask("{item}", item=item)
            return fetch(item[0])

        for _ in range(2):
            made = list(ai.map(work, list(enumerate(VALUES)), job="values"))
            assert list(map(repr, made)) == list(map(repr, VALUES))
        assert len(agent.sent) == len(ran) == len(VALUES)

        df = pd.DataFrame({"day": [DAY, pd.NaT], "n": pd.array([None, 1], "Int64")})
        for _ in range(2):
            df["said"] = ai.map(lambda r: ai.ask("{r}", r=r), df[["day", "n"]], 1, job="rows")
        assert len(agent.sent) == len(VALUES) + 2
        assert json.dumps({"day": "2024-05-01T10:00:00", "n": None}) in agent.sent[-2]


@dataclasses.dataclass
class Sale:
    count: int
    day: pd.Timestamp
    note: str = pd.NA


@pytest.mark.parametrize(
    "items_of",
    [
        lambda df: df.iterrows(),
        lambda df: df.groupby("count"),
        lambda df: [row for _, row in df.iterrows()],
        lambda df: [Sale(count, DAY) for count in df["count"].to_numpy()],
        lambda df: pl.Series([[count] for count in df["count"]]),
    ],
)
def test_a_job_knows_an_item_by_the_tables_in_it(tmp_path, items_of):
    df, ran = pd.DataFrame({"count": [1, 2, 3], "day": [DAY, pd.NaT, DAY]}), []
    with ail.Runtime(Replies("ok"), store=tmp_path / "work.db") as ai:

        @ai.tool
        def ticket():
            ran.append(1)
            return len(ran)

        assert list(ai.map(lambda _: ticket(), items_of(df[1:]), 1, job="j")) == [1, 2]
        assert list(ai.map(lambda _: ticket(), items_of(df), 1, job="j")) == [3, 1, 2]


def test_neither_library_is_imported():
    code = (
        "import sys, ail.testing; ai = ail.Runtime(ail.testing.ScriptedAgent(ask='a'));"
        "list(ai.map(lambda x: ai.ask('{x}', x=[x]), [None, 1.0]));"
        "assert not {'pandas', 'polars', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("prices", "shown"), [((1e4, 0), "cost 2.0000 of about 8.0000"), (None, "200 of about 800 tok")]
)
def test_the_bar_projects_the_spend_of_the_items_that_are_paid_for(capsys, prices, shown):
    class Metered(ChatAgent):
        features = frozenset({"usage"})

        async def complete(self, request):
            return Reply("ok", usage=Usage(100, 0))

    ai = ail.Runtime(Metered())

    def work(n):
        if n > 2:
            ai.ask("x")
        return 1 / (n - 4)

    with ai.budget(prices=prices), pytest.raises(ZeroDivisionError):
        list(ai.map(work, range(11), limit=1, progress=True))
    assert shown in capsys.readouterr().err
