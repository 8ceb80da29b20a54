"""Chatty replies are read for the value that they state, and misleading ones are refused."""

import datetime
import json
from decimal import Decimal
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Replies, replying

import ail

REFUSED = "<refused>"
MOOD = Literal["positive", "negative", "中性"]
NAME = {"name": str}
ANN, BOB = {"name": "Ann"}, {"name": "Bob"}
SOURCE = "Ann met Bob in Lyon. 王芳在北京。"


def extracted(reply, kind, source=SOURCE):
    try:
        return replying(reply).extract(source, kind)
    except ail.ParseError:
        return REFUSED


def cases(*groups):
    return [(kind, reply, expected) for kind, expected, *replies in groups for reply in replies]


@pytest.mark.parametrize(
    ("kind", "reply", "expected"),
    cases(
        (
            bool,
            True,
            "true\n\nThe alarm was false.",
            "True. The rumour it denies is false.",
            "**true**\r\n\r\nReason: the earlier flag was false",
            '```json\ntrue\n```\nThe log says {"ok": false} at one point [2].',
            "Yes, because the other claim is false",
            "是\n\n之前的说法为否。",
            "true\n\n日志中出现了数据库连接错误。",
            "true\n\nThe user cannot verify her email, but that is the bug :]",
            "The answer is true.\nThe alarm was false.",
            "The invoice shows a payment.\n\nAnswer: true",
            '{"paid": true, "reason": "The alarm was false."}',
        ),
        (
            bool,
            REFUSED,
            "The alarm was false.",
            "Unclear\n\nThe alarm was false.",
            "N/A\nThe flag reads:\nfalse",
            "null\n\nThe answer is false",
            "true\nfalse",
            "true, false",
            "true\n\nActually, it is false.",
            "true\n\nFinal answer: false",
            'true\n{"value": false}',
            "true\n\nThis is just a guess.",
            "是\n\n我猜的。",
            "false\n\nI cannot determine this from the text.",
            "Yes, if it was paid",
            "No idea",
        ),
        (
            int,
            42,
            "42\n\nLast year it was 37.",
            "42 (the earlier total was 37)",
            "42. The earlier total was 37.",
            "42\n\nWait times were not counted.",
            "42\n\nActually the text repeats it twice.",
            "４２。去年是37。",
            "Based on the text, the total is 42.",
            "根据文本，总数为42。",
            "There are 40 apples and 2 pears.\nThe answer is 42.",
            "Here is the count:\n\n42\n\nThe tax was 3.",
        ),
        (
            int,
            REFUSED,
            "Price: 5\nAge: 36",
            "The tax is 3. The total is 42.",
            "Five. The total was 3.",
            "Five because the first was 3",
            "42, maybe 43",
            "42 - 45",
            "42, 43",
            "42 (in thousands)",
            "42\nWait, it is 43.",
            "42\n其实是43。",
            "4.5\n\nThe answer is 4",
            "1. Count the apples\n2. Add the pears",
            "It is not:\n42",
            "1.000",
            '{"n": 42, "note": "I am guessing"}',
        ),
        (int, 36, "36 years old", "36岁", "Ann is 36 years old."),
        (int, REFUSED, "30多岁", "36 years ago", "36 or 37 years old", "36 million"),
        (int, 1250, "1,250", '"1,250"', "1 250", "1250元"),
        (
            float,
            1250.75,
            "1,250.75",
            "1.250,75",
            '"$1,250.75"',
            "１，２５０．７５",
            "The total is 1,250.75.",
            '{"total": 1,250.75}',
            "1,250.75 USD\n\nThe tax was 12.",
        ),
        (float, 1250000.0, "1,250,000", "1.250.000"),
        (float, 1.25, "1.250"),
        (float, REFUSED, "1,250", "€1.250", "1,25", "12,50.75", "1,250,75", '{"total": 1,250}'),
        (Decimal, Decimal("-1250.10"), "-$1,250.10"),
        (
            MOOD,
            "positive",
            "positive\n\nThe ending was negative.",
            "Positive - only the ending is negative",
            '"positive"\nThe other option is "negative".',
            "Sentiment: positive",
        ),
        (MOOD, "中性", "中性\n\n结尾是negative", "中性，因为语气平淡"),
        (
            MOOD,
            REFUSED,
            "Positive overall though the ending was negative",
            "mixed\nThe end is negative",
        ),
        (str, "Ann", '"Ann"\n\nHer friend is "Bob".', 'Ann\n\nHer friend is "Bob".'),
        (str, "王芳", "王芳\n\n城市是“北京”。", "“王芳”\n城市是“北京”。"),
        (str, REFUSED, 'Anne\n\nHer friend is "Bob".', "Ann\n\nBob", '"Ann" or "Bob"'),
        (datetime.date, datetime.date(2027, 1, 2), "2027-01-02\n\nThe due date is 2027-02-01."),
        (int | None, None, "null\n\nThe only number is 7.", "None. I cannot tell.", '"N/A"', '""'),
        (list[str] | None, None, 'null\n\nIt has no list like ["a"].'),
        (
            list[NAME],
            [ANN, BOB],
            '{"name": "Ann"}\n{"name": "Bob"}',
            '[{"name": "Ann"}, {"name": "Bob"} // no more people\n]',
            '{"name": "Ann"},\r\n{"name": "Bob"}',
            'Here they are:\n```jsonl\n{"name": "Ann"}\n{"name": "Bob"}\n```\nThat is all.',
            '[{"name": "Ann"}, {"name": "Bob"}]\n\nBoth are in the first line [1].',
            json.dumps({"people": json.dumps([ANN, BOB])}),
        ),
        (list[NAME], [ANN] * 300, '{"name": "Ann"}\n' * 300),
        (
            list[NAME],
            REFUSED,
            '{"name":"Ann"},\n[{"name":"Bob"}]',
            '[{"name": "Ann"}]\n(and 12 others omitted)',
            '[{"name": "Ann"}, // more people here\n]',
            '[{"name":"Bob"}]\n{"name":"Ann"}',
            'First {"name":"Ann"}, then [{"name":"Bob"}]',
            '[{"name":"Bob"}]\nAnd also {"name":"Ann"}',
            '{"name": "Ann"}\n{"name": "Bob"}\n...',
            '{"name": "Ann"}\n{"name": "Bo',
            '{"name": "Ann"}\nor\n{"name": "Bob"}',
        ),
        (NAME, ANN, '{"name": "Ann"}\n\nI skipped {"name": "Bob"} as he only listens.'),
        (NAME, REFUSED, '{"name": "Ann"}\nI made this up.', '{"name": "Ann"}\n我只是猜测。'),
        (
            list[str],
            ["Ann", "Bob"],
            '("Ann", "Bob")',
            "The names are ('Ann', 'Bob').",
            '"Ann"\n"Bob"',
            "- Ann\n- Bob",
            '["Ann", "Bob"]\n\n此外还提到了城市、日期，等等。',
        ),
        (list[str], REFUSED, "- Ann\n- I found no one else", '("Ann", "Bob")\n("Eve", "Joe")'),
        (list[int], REFUSED, "(1,250)", "[1,250, 3]"),
        (list[int], [1, 2, 3], "1\n2\n3", "(1, 2, 3)"),
        (tuple[float, float], (48.8, -2.3), "(48.8, -2.3)", "```python\n(48.8, -2.3)\n```"),
        (list[tuple[str, int]], [("a", 1), ("b", 2)], "[('a', 1), ('b', 2)]", '["a", 1]\n["b", 2]'),
    ),
    ids=lambda each: repr(each)[:50],
)
def test_replies(kind, reply, expected):
    assert extracted(reply, kind) == expected


@pytest.mark.parametrize(
    "text",
    [
        *(r"C:\temp", r"C:\new\files\report.txt", r"C:\Users\bob", r"D:\报告\t1", r"\\nas\backup"),
        *(r"logs\run", r"\frac{a}{b} \times \beta", r"\(x \neq \rho\)", r"a\nb"),
    ],
)
def test_a_backslash_copied_from_the_source_stays_one(text):
    for source in (f"See {text} for it.", {"note": f"See {text} for it."}):
        for written in (f'"{text}"', json.dumps(text)):
            assert extracted(f'{{"name": {written}}}', NAME, source) == {"name": text}
            assert extracted(written, str, source) == text


@pytest.mark.parametrize("source", ["a\nb\tc", {"note": "a\nb\tc"}, r"Use \n here, and C:\temp."])
def test_a_real_escape_is_still_decoded(source):
    assert extracted(r'{"name": "a\nb\tc"}', NAME, source) == {"name": "a\nb\tc"}


@given(st.text("\\ntbf:ax ", min_size=1, max_size=8))
def test_text_that_is_properly_escaped_comes_back_exactly(text):
    assert extracted(json.dumps({"name": text}), NAME, f"<{text}>") == {"name": text}


@pytest.mark.parametrize(
    ("kind", "word", "source", "expected"),
    [
        *[(str | None, word, SOURCE, None) for word in ("null", "NULL", "None", "N/A", "未提及")],
        (str | None, "None", "None of them said.", None),
        (str | None, "Null", "Signed, Jo Null", "Null"),
        (str | None, "none", SOURCE, "none"),
        (float | None, "null", "price: null", None),
        (Literal["none", "some"] | None, "None", SOURCE, "none"),
        (str, "null", SOURCE, "null"),
    ],
)
def test_null_written_as_a_string(kind, word, source, expected):
    assert extracted(json.dumps({"x": word}), {"x": kind}, source) == {"x": expected}


def test_the_source_shows_that_a_mark_groups_thousands():
    assert extracted("1.250", float, "Preis: 1.250,00 €") is REFUSED
    assert extracted("[1,250]", list[int], "It cost $1,250.") is REFUSED


def test_a_hedge_in_a_reason_costs_one_more_question():
    agent = Replies("42\n\nThe rest may perhaps come later.")
    assert ail.Runtime(agent).extract(SOURCE, int) == 42
    assert len(agent.sent) == 2


def test_an_order_may_come_with_a_reason():
    ai = replying("2, 1\n\nThe second is due in 3 days.")
    assert ai.extract(["a", "b"], ail.sorted(str)) == ["b", "a"]


def test_the_model_is_told_why_a_grouped_float_is_refused():
    ai = ail.Runtime(agent := Replies("1,250", "1250"))
    assert ai.extract(SOURCE, float) == 1250
    assert "thousands separators" in agent.sent[1]
