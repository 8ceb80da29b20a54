"""`ai.measure` and its report. The statistics' expected values were computed with SciPy."""

import dataclasses
import enum
import json
import random
import unicodedata
from datetime import date, datetime
from decimal import Decimal
from types import SimpleNamespace
from xml.etree import ElementTree

import anyio
import numpy as np
import pandas as pd
import polars as pl
import pydantic
import pytest
from support import ROOT, both

import ail
from ail.testing import Cassette, ScriptedAgent

TEXTS = ["charged twice", "never arrived", "我要退款", "wrong charge"]
TEAMS = ["billing", "delivery", "billing", "billing"]
SAMPLE = ROOT / "tests" / "formats" / "report-1.json"


def router():
    return ScriptedAgent(pick=lambda call: "billing" if "charge" in call.prompt else "delivery")


def measured(results, labels, inputs=None, **options):
    """The report of a function that gives these results, and raises those that are exceptions."""

    def function(at):
        if isinstance(results[at], Exception):
            raise results[at]
        return results[at]

    inputs = range(len(results)) if inputs is None else inputs
    return ail.Runtime(ScriptedAgent()).measure(function, inputs, labels, **options)


def scores(report):
    return [each.score for each in report.items]


@both
async def test_a_report_of_classes():
    ai = ail.AsyncRuntime(router())

    async def team_for(text):
        return await ai.pick("Who reads {text}?", ["billing", "delivery"], text=text)

    async with ai.budget(prices=(1, 2)) as budget, ai.decisions() as made:
        report = await ai.measure(team_for, iter(TEXTS), iter(TEAMS))
    assert (report.accuracy, report.baseline, report.calls) == (0.75, 0.75, 1)
    assert [each[:4] for each in report.errors] == [(2, "我要退款", "billing", "delivery")]
    assert list(report.recall.items()) == [("billing", 2 / 3), ("delivery", 1)]
    assert report.confusions == [("billing", "delivery", 1)]
    assert (report.tokens * 4, report.cost * 4) == (budget.tokens, budget.cost)
    assert report.cost > 0
    assert [each.item for each in made] == TEXTS


@both
async def test_items_run_together_and_a_metric_may_call_the_model():
    ai, running = ail.AsyncRuntime(ScriptedAgent(judge=True)), []

    async def function(item):
        running.append(item)
        while len(running) < 3:
            await anyio.sleep(0.001)
        return item

    async def agrees(result, label):
        return await ai.judge("{result} means {label}", result=result, label=label)

    report = await ai.measure(function, "a b c".split(), "x y z".split(), metric=agrees)
    assert (report.accuracy, report.calls, report.metric, report.baseline) == (1, 0, "agrees", None)


@pytest.mark.parametrize(
    ("right", "count", "low", "high"),
    [(0, 10, 0, 0.2775328), (10, 10, 0.7224672, 1), (85, 100, 0.7671644, 0.9069401)],
)
def test_the_interval(right, count, low, high):
    report = measured([at < right for at in range(count)], [True] * count)
    assert (report.low, report.high) == pytest.approx((low, high), abs=1e-7)


@pytest.mark.parametrize(
    ("fixed", "broke", "p_value", "verdict"),
    [
        (0, 0, 1, "cannot tell"),
        (5, 0, 0.0625, "cannot tell"),
        (6, 0, 0.03125, "better"),
        (2, 10, 0.0385742, "worse"),
        (60, 40, 0.0568879, "cannot tell"),
    ],
)
def test_the_paired_test_in_any_order(fixed, broke, p_value, verdict):
    now = [True] * fixed + [False] * broke + [True, False]
    earlier = measured([not each for each in now[:-2]] + now[-2:], [True] * len(now))
    order = random.Random(0).sample(range(len(now)), len(now))
    change = measured(now, ["yes"] * len(now), order, against=earlier).comparison
    assert (change.verdict, change.p_value) == (verdict, pytest.approx(p_value, abs=1e-7))
    assert sorted(each.input for each in change.fixed) == list(range(fixed))
    assert (len(change.broke), change.after) == (broke, (fixed + 1) / len(now))


@pytest.mark.parametrize(("count", "p_value", "within"), [(10, 0.1835938, 1e-7), (40, 0.003, 5e-4)])
def test_the_paired_test_of_graded_scores(count, p_value, within):
    def graded(results, **options):
        return measured(results, [1] * count, metric=lambda result, _: result, **options)

    report = graded([at * 7 % 10 / 10 for at in range(count)], against=graded([0.3] * count))
    assert report.accuracy == pytest.approx(0.45)
    assert report.comparison.p_value == pytest.approx(p_value, abs=within)


def test_a_comparison_says_what_it_leaves_out():
    earlier = measured(list("aaaa"), list("abbb"), [0, 1, 1, 2])
    report = measured(list("abab"), list("Abbbab"), [0, 1, 1, 1, 2, 3], against=earlier)
    assert (report.comparison.paired, len(report.comparison.fixed)) == (3, 2)
    assert "leaves out 3 items" in str(report)


def test_a_comparison_that_cannot_be_made_costs_nothing():
    earlier, ran = measured(["a"], ["a"]), []
    for inputs, options, why in [
        (["other"], {"against": earlier}, "none of these inputs"),
        ([0], {"against": earlier, "metric": max}, "metric is None, not max"),
        ([0], {"against": "report.json"}, r"Report\.load"),
    ]:
        with pytest.raises(ail.ConfigError, match=why):
            ail.Runtime(ScriptedAgent()).measure(ran.append, inputs, ["a"], **options)
    assert not ran


def test_images_are_paired_by_content():
    ai, images = ail.Runtime(ScriptedAgent()), [ail.Image(b"GIF89a" + n) for n in (b"1", b"2")]
    earlier = ai.measure(lambda image: image is images[0], images, [True, True])
    report = ai.measure(lambda image: image is images[0], images[::-1], [True, True])
    assert report.compare(earlier)[2:5] == ([], [], 2)


class Level(enum.Enum):
    LOW = 1
    HIGH = 2


@pytest.mark.parametrize(
    ("clean", "saved"),
    [
        (["billing", "late fee", "billing"], [" Billing\u3000", "ＬＡＴＥ  fee", "\ufeffBILLING"]),
        ([True, False, True], ["True", " FALSE", "是"]),
        ([True, False, True], np.array([True, False, True])),
        ([True, False, True], pd.Series([1, 0, 1], index=[2, 0, 1])),
        ([3, 10, 3], ["3", "１０", "3.0"]),
        ([3, 10, 3], pl.Series([3.0, 10.0, 3.0])),
        ([3, 10, 3], list(np.array([3, 10, 3]))),
        ([Level.LOW, Level.HIGH, Level.LOW], ["low", 2, "1"]),
        ([Decimal("19.90"), Decimal("0.3"), Decimal(2)], [19.9, 0.1 + 0.2, "2"]),
        ([date(2024, 1, n) for n in (1, 2, 1)], pd.to_datetime([f"2024-01-0{n}" for n in "121"])),
        ([{"a", "b"}, {"c"}, {"b"}], [["B", "a"], "c", ("b",)]),
        ([["a", "b"], [], ["c"]], ['["a", "B"]', "[]", "['c']"]),
        ([["a"], [], ["c"]], ["a", "none", "c"]),
        (
            [{"a": 1, "b": [2]}, {"a": None}, {"a": 3}],
            ['{"a": 1, "b": "[2]"}', "{'a': None}", '{"a": 3}'],
        ),
        (["[1]", "[2]", "[1]"], ["[1] ", "[2]", "[1]"]),
        ([0.1, 19.9, 0.1], pd.Series([0.1, 19.9, 0.1], dtype="float32")),
        ([datetime(2024, 1, 1, n) for n in (9, 0, 9)], [f"2024-01-01 0{n}:00:00" for n in "909"]),
        (
            [date(2024, 1, n) for n in (1, 2, 1)],
            np.array([f"2024-01-0{n}" for n in "121"], "M8[ns]"),
        ),
        (["a", "b", "a"], pd.DataFrame({"team": list("aba")})),
    ],
)
def test_labels_as_people_save_them(clean, saved):
    results = [clean[0], clean[1], clean[1]]
    report, expected = measured(results, saved), measured(results, clean)
    assert scores(report) == scores(expected) == [1, 1, 0]
    assert report.baseline == expected.baseline
    assert report.fields or (report.recall, report.confusions) == (
        expected.recall,
        expected.confusions,
    )


def test_spellings_that_may_differ_in_meaning_stay_apart():
    assert scores(measured(["US", "us", "US"], ["US", "us ", "us"])) == [1, 1, 0]
    assert scores(measured(["007", "1.10"], ["7", "1.1"])) == [0, 0]
    ai = ail.Runtime(ScriptedAgent(pick="US"))
    assert ai.measure(lambda text: ai.pick(text, ["US", "us"]), ["Who?"], ["us"]).accuracy == 0


@pytest.mark.parametrize(
    "frame", [pl.DataFrame, lambda data: pd.DataFrame(data, index=[7, 7, 1, 0])]
)
def test_a_frame_gives_its_rows(frame):
    report = ail.Runtime(ScriptedAgent()).measure(
        lambda row: row.team, frame({"text": TEXTS, "team": TEAMS}), pd.Series(TEAMS)
    )
    assert (report.accuracy, report.items[1].input) == (1, {"text": TEXTS[1], "team": TEAMS[1]})


@pytest.mark.parametrize(
    ("inputs", "labels", "why"),
    [
        ([0, 1], ["a"], "2 inputs but 1 labels"),
        ([], [], "no inputs"),
        ([0, 1], "team", "`labels` must be a list"),
        ({0, 1}, ["a", "b"], "`inputs` must be a list"),
        *(([0, 1], ["a", gap], "position 1") for gap in (None, np.nan, pd.NA, pd.NaT, " ")),
    ],
)
def test_inputs_and_labels_that_do_not_fit(inputs, labels, why):
    with pytest.raises(ail.ConfigError, match=why):
        measured(["a", "b"], labels, inputs)


class Order(pydantic.BaseModel):
    items: int
    level: Level | None
    note: str = "not labelled"


@pytest.mark.parametrize(
    "kind",
    [Order, ail.Record, SimpleNamespace, dataclasses.make_dataclass("Order", ["items", "level"])],
)
def test_records_are_scored_by_field(kind):
    results = [kind(items=n, level=v) for n, v in [(1, Level.LOW), (2, None), (3, Level.LOW)]]
    labels = pd.DataFrame({"items": ["1", "2", "3", "4"], "Level": ["low", None, "high", None]})
    report = measured([*results, ValueError()], labels)
    assert (scores(report), report.fields) == ([1, 1, 0, 0], {"items": 0.75, "Level": 0.5})
    assert '{"Level": 2} {"Level": 1}' in " ".join(str(report).split())


def test_a_stream_that_is_not_read_is_refused():
    with pytest.raises(ail.ConfigError, match="not read yet"):
        measured([iter("a")], ["a"])


def test_a_record_may_be_absent():
    labels = [{"to": {"city": "Oslo", "zip": 1}}, {"to": None}, {"to": None}]
    results = [{"to": {"zip": "1", "city": "OSLO", "more": 0}}, {"to": None}, {"to": {"zip": None}}]
    assert scores(measured(results, labels)) == [1, 1, 0]


def test_the_function_gets_its_input_untouched():
    given = {"lines": iter(["a"])}
    given["itself"] = given
    report = ail.Runtime(ScriptedAgent()).measure(lambda d: next(d.pop("lines")), [given], ["a"])
    assert (report.accuracy, list(report.items[0].input)) == (1, ["lines", "itself"])


def test_the_curve_keeps_the_most_confident_first():
    report = measured(list("abab"), list("aaaa"))
    assert "<polyline" not in report._repr_html_()
    chances = [0.9, 0.5, 0.9, None]
    report.items = [e._replace(confidence=c) for e, c in zip(report.items, chances, strict=True)]
    # Half are all right, three quarters are two thirds right, and all are half right.
    assert 'points="224,30.0 314,141.1 404,196.7"' in report._repr_html_()


def test_numbers_are_scored_by_their_error():
    earlier = measured([5.5] * 7 + [ValueError()], [1.5] * 8)
    report = measured([2.0] * 7 + [1.5], [1.5] * 8, against=earlier)
    assert (earlier.mean_error, report.mean_error, report.accuracy) == (4, 3.5 / 8, 1 / 8)
    assert (report.comparison.verdict, len(report.comparison.fixed)) == ("better", 8)
    assert (report.recall, report.confusions) == ({}, [])


def test_an_exception_is_wrong_even_where_none_is_right():
    report = measured([None, ail.ParseError("unclear sk-abcdef1234567890")], ["none", "none"])
    assert (scores(report), report.errors[0].error) == ([1, 0], "ParseError: unclear [hidden]")
    assert "1 raised" in str(report)


@pytest.mark.parametrize(
    "error",
    [
        ail.ConfigError("stop"),
        ail.StoreError("stop"),
        ail.AgentError("stop", 401),
        ExceptionGroup("stop", [ValueError(), ail.BudgetError()]),
    ],
)
def test_what_says_nothing_of_accuracy_is_raised(error):
    with pytest.raises(type(error), match="stop"):
        measured(["a", error], ["a", "a"])


@both
async def test_a_budget_and_the_deadline_end_it_but_an_items_timeout_is_wrong():
    ai = ail.AsyncRuntime(ScriptedAgent(ask="a"))
    with pytest.raises(ail.BudgetError):
        async with ai.budget(calls=2):
            await ai.measure(ai.ask, TEXTS, TEAMS)

    async def slow(seconds):
        async with ai.timeout(seconds):
            await anyio.sleep(0.2)

    assert "TimeoutError" in (await ai.measure(slow, [0.01], ["none"])).errors[0].error
    with pytest.raises(ail.TimeoutError):
        async with ai.timeout(0.05):
            await ai.measure(slow, [60], ["none"])


def test_a_cassette_miss_and_a_faulty_metric_are_raised(tmp_path):
    with ail.Runtime(Cassette(tmp_path / "c.json", ScriptedAgent(ask="a"))) as ai:
        ai.ask("recorded")
    with ail.Runtime(Cassette(tmp_path / "c.json")) as ai:
        assert ai.measure(ai.ask, ["recorded"], ["a"]).accuracy == 1
        with pytest.raises(AssertionError):
            ai.measure(ai.ask, ["changed"], ["a"])
    with pytest.raises(ZeroDivisionError):
        measured([1], [0], metric=lambda result, label: result / label)
    with pytest.raises(ail.ConfigError, match="not 5"):
        measured([5], [0], metric=max)


def test_confidence_is_that_of_the_decision_returned():
    ai = ail.Runtime(ScriptedAgent(pick=["a", "a", "a", "b", "a"] * 2, judge=True))

    def function(returns_it):
        with ai.context(votes=5):
            team = ai.pick("Which?", ["a", "b"])
            ai.judge("Is it urgent?")
        return team if returns_it else "other"

    with ai.decisions() as made:
        report = ai.measure(function, [True, False], ["a", "a"], limit=1)
    assert made[0].probability != made[1].probability
    assert [each.confidence for each in report.items] == [made[0].probability, None]


def test_a_saved_report_is_the_same_report(tmp_path):
    report = measured([{"a": Level.LOW}, {"a": "坏\ud800"}, ValueError("no")], [{"a": 1}] * 3)
    report.save(path := tmp_path / "report.json")
    assert (loaded := ail.Report.load(path)) == report
    assert (str(loaded), report.compare(loaded).paired) == (str(report), 3)
    for text, why in [('{"format": "ail-report", "version": 2}', "later"), ("[]", "not a report")]:
        path.write_text(text)
        with pytest.raises(ail.ConfigError, match=why):
            ail.Report.load(path)


def test_a_report_of_format_1(tmp_path):
    earlier = ail.Report.load(SAMPLE)
    assert (earlier.accuracy, earlier.confusions) == (0.5, [("billing", "delivery", 1)])
    answers = dict(zip(TEXTS, TEAMS, strict=True))
    report = ail.Runtime(ScriptedAgent()).measure(answers.get, TEXTS, TEAMS, against=earlier)
    assert [each.input for each in report.comparison.fixed] == TEXTS[2:]
    earlier.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_bytes()) == json.loads(SAMPLE.read_bytes())


def test_text_stays_text():
    odd = '"><script>x</script>\x1b[2J\u202e\n'
    report = measured([odd, "b", ValueError(odd), odd + "!"], [odd, odd, "b", "b"])
    assert str(report).replace("\n", "").isprintable()
    page = ElementTree.fromstring(report._repr_html_().replace("<br>", ""))
    assert (page.find(".//script"), len(page.findall(".//rect"))) == (None, 3)
    assert "<script>" in "".join(page.itertext())


def test_chinese_is_aligned():
    lines = str(measured(["退款", "x", "退款"], ["退款", "billing", "物流问题"])).splitlines()
    cut = [line[: line.rindex(" ")] for line in lines[-3:]]
    assert len({sum(1 + (unicodedata.east_asian_width(c) == "W") for c in x) for x in cut}) == 1
