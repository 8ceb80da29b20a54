"""Whatever a model writes, a verb returns its one meaning or raises ParseError."""

import contextlib
import dataclasses
import json
from pathlib import Path

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import replying

import ail

REFUSED = object()
PERSON = {"name": str, "age": int}
ADA = {"name": "Ada", "age": 36}
JSON = json.dumps(ADA)


@dataclasses.dataclass
class Contact:
    name: str
    email: str | None = None


def outcome(reply, call):
    try:
        return call(replying(reply))
    except ail.ParseError as error:
        assert error.raw == reply  # noqa: PT017
        return REFUSED
    except ail.ValidationError as error:
        return error.reason


def table(*groups):
    return [(reply, expected) for expected, *replies in groups for reply in replies]


@pytest.mark.parametrize(
    ("reply", "expected"),
    table(
        (
            True,
            "true",
            "True.",
            " **TRUE** ",
            "`true`",
            '"true"',
            "Yes",
            "是",
            "是的。",
            "正确",
            "ｔｒｕｅ",
            "\ufefftrue\r\n",
            "```\ntrue\n```",
            "Answer: true",
            "The statement is true.",
            "Yes, it is true.",
            "True. Paris is the capital.",
            '{"answer": true}',
            "答案：是",
            "<think>false?</think>true",
            "It may be false.\n</think>\ntrue",
            "It has a number.\nAnswer: true",
            "Yes, the condition is met.",
            "- It has a title\n- It has a body\nTrue",
        ),
        (
            False,
            "false",
            "No.",
            "否",
            "不是",
            "不正确",
            "不对。",
            "not true",
            "That is not true.",
            "No, it is not true.",
            "False: Rome is in Italy",
            "条件不成立",
            "No, the claim does not hold.",
            "否，不满足条件。",
        ),
        (
            REFUSED,
            "",
            "Not sure it's true",
            "true or false",
            "true/false",
            "true\nfalse",
            "Yes and no",
            "Yes, no",
            "No idea",
            "true?",
            "maybe true",
            "Probably true",
            "Yes, it is false.",
            "True, but only on Sundays",
            "不确定",
            "是否正确",
            "是不是",
            "trueish",
            "No, I cannot determine that.",
            "<think>true",
            "true</think>",
            "If it rained, true",
            "Reply with only: true or false",
            '{"error": true}',
            "It is false that this is true",
            '{"is_spam": false, "reason": "Correct. It is ordinary mail"}',
            '{"result": null, "reason": "No, a fact is missing"}',
            "Yes, the condition is not met.",
            "No, the claim holds.",
            "对，不满足条件。",
            "- Yes: it has a title\n- It lacks a body",
            "错误：请求超时",
            "No. I can't assist with that.",
            "Yes, if it was paid",
        ),
    ),
)
def test_judge(reply, expected):
    assert outcome(reply, lambda ai: ai.judge("?")) is expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    table(
        (
            None,
            "pass",
            "Pass.",
            "PASS\nIt has one.",
            "Line 1: pass\nLine 2: fine",
            "通过",
            "**Pass**",
            "Yes",
            '{"status": "pass"}',
            "pass\nIt explains why the payment failed.",
            "pass\nIt is firm but not rude.",
            "pass, but only just",
            "pass\n语气坚定但不失礼貌。",
            "pass\nNothing in the text violates the condition.",
            "pass\nIt does not violate the condition.",
        ),
        (
            "No number.",
            "fail\nNo number.",
            "FAIL: No number.",
            "Line 1: fail\nLine 2: No number.",
            "Fail - No number.",
            "fail\r\nReason: No number.",
            '{"result": "fail", "reason": "No number."}',
        ),
        ("Yes, it has one, too brief.", "fail: Yes, it has one, too brief."),
        ("Correct, but too long.", "fail\nCorrect, but too long."),
        ("Not all requirements are met.", "fail\nNot all requirements are met."),
        ("缺少数字", "不通过\n缺少数字", "未通过：缺少数字"),
        ("The content does not meet the condition: C", "fail"),
        (
            REFUSED,
            "Line 1: pass or fail\nLine 2: one-sentence reason (required on fail)",
            "pass\nfail",
            "passable",
            "Pass\nThe content fails to give one.",
            "[Content]\nx\n[Condition]\nC\npass",
            "pass, except for the source",
            "pass\nWait, it has none.",
            "pass\nHowever, it does not name one.",
            "pass\nThe content does not satisfy the condition.",
            "通过\n内容不符合条件",
            "Yes, it contains an insult.",
            "No, it contains no insult.",
            "是的，内容违反了条件。",
        ),
    ),
)
def test_validate(reply, expected):
    assert outcome(reply, lambda ai: ai.validate("x", "C")) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    table(
        (
            "Hammer",
            "2",
            "2.",
            "2. Hammer",
            "２",
            "(2)",
            "Option 2",
            "**2**",
            "hammer",
            '"Hammer".',
            "The answer is 2.",
            "I choose Hammer",
            "选项2",
            "第二个",
            "2、Hammer",
            '{"choice": 2}',
            '{"tool": "Hammer", "reason": "It fits"}',
            "2. Hammer - the nail is not in yet",
            "2\nA refund is no tool.",
            "2 because a refund is no tool",
            "<think>1 or 3</think>2",
        ),
        ("refund", "refund", "1. refund"),
        ("refund status", "refund status", "3. Refund Status", "Answer: refund status"),
        (
            REFUSED,
            "0",
            "4",
            "-1",
            "2.5",
            "1 or 2",
            "1, 2",
            "1. Hammer",
            "1. refund status",
            "3. refund",
            "1. refund\n2. Hammer\n3. refund status",
            "Not Hammer",
            "not 2",
            "None of them",
            "2 of them fit",
            "2?",
            "Maybe 2",
            "2\nActually, 3",
            "",
            "9" * 5000,
            "1. The user wants to drive a nail.\nSo a tool is needed.",
            '{"choice": null, "confidence": 1}',
            "1. refund - does not apply",
            "I would rule out:\n1. refund",
        ),
    ),
)
def test_pick(reply, expected):
    assert (
        outcome(reply, lambda ai: ai.pick("?", ["refund", "Hammer", "refund status"])) == expected
    )


@pytest.mark.parametrize(
    ("options", "reply", "expected"),
    [
        ([10, 20, 30], "2", 20),
        ([10, 20, 30], "30", 30),
        (["C", "C++", "C#"], "c++", "C++"),
        (["1. a", "b"], "1. a", "1. a"),
        (["yes", "not sure"], "Not sure", "not sure"),
        (["a", "A"], "A", "A"),
        (["ab", "Ab"], "AB", REFUSED),
        (["Option 2", "Option 1"], "**Option 1**", "Option 1"),
        ([3, 1, 2], "3", 3),
        ([0, 1, 2], "2", 2),
        ([0, 1, 2], "0", 0),
    ],
)
def test_pick_among_awkward_options(options, reply, expected):
    assert outcome(reply, lambda ai: ai.pick("?", options)) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    table(
        (
            ["a", "b"],
            "1. a\n2. b",
            "Here is the plan:\r\n\r\n1) a\r\n\r\n2) b\r\n\r\nGood luck!",
            "- a\n- b",
            "[Step 1] a\n[Step 2] b",
            "Step 1: a\nStep 2: b",
            "１．a\n２．b",
            "1、a\n2、b",
            "一、a\n二、b",
            "第一步：a\n第二步：b",
            "（1）a\n（2）b",
            "① a\n② b",
            "1. a\n1. b",
            "1. a 2. b",
            '["a", "b"]',
            "```\n1. a\n2. b\n```",
            "**1.** a\n**2.** b",
            "<think>1. x</think>\n1. a\n2. b",
            " 1. a\n2. b",
            "1. a\n2. b\n\n---\n\nLet me know!",
        ),
        (["a\n   - x\n   1. y\n   2. z", "b\nmore"], "1. a\n   - x\n   1. y\n   2. z\n2. b\nmore"),
        (["Add\n1.5 cups", "2 eggs"], "1. Add\n1.5 cups\n2. 2 eggs"),
        (["a", "b\n\n- c"], "1. a\n2. b\n\n- c"),
        (["a", "b"], "## Morning\n1. a\n\n## Evening\n2. b"),
        (["a\n\nx", "b\n\ny"], "### Step 1: a\n\nx\n\n### Step 2: b\n\ny\n\nGood luck!"),
        (["a", "Run:\n\nmake"], "1. a\n2. Run:\n\nmake"),
        (["搅拌", "180度烤"], "1.搅拌\n2.180度烤"),
        (["a\n  1. x", "b"], "- a\n  1. x\n- b"),
        (
            REFUSED,
            "",
            "I cannot help with that.",
            "I can't help with that:\n1. It is harmful\n2. It is illegal",
            "Assumptions:\n- x\n- y\n\nSteps:\n1. a\n2. b",
            "1. a\n2.",
            "a\n2. b",
            "1. a\n2. b\n1. c\n2. d",
            "1. a\n3. c",
            "[Goal]\nx\n[Output Format]\n1. a",
            "[]",
        ),
    ),
)
def test_plan(reply, expected):
    assert outcome(reply, lambda ai: ai.plan("?")) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    table(
        (
            ADA,
            JSON,
            f"```json\n{JSON}\n```",
            f"Sure! Here's the [requested] data: {JSON} Hope it helps.",
            f"\ufeff{JSON}",
            f"{JSON}\n{JSON}",
            f"[{JSON}]",
            f'{{"person": {JSON}}}',
            "{'name': 'Ada', 'age': 36,}",
            '{name: "Ada", /* years */ age: 36 // ok\n}',
            "｛“name”：“Ada”，“age”：３６｝",
            '{"Name": "Ada", "AGE": "３６"}',
            '{"name": "Ada", "age": 36.0, "extra": 1}',
            f'<think>{{"name": "Bob", "age": 1}}</think>{JSON}',
            f'Draft: {{"name": "Bob", "age": 1}}\n</think>\n{JSON}',
            f'It starts {{"name": \n</think>\n{JSON}',
        ),
        (
            {"name": "a </think> ```b``` {", "age": 1},
            'Here: {"name": "a </think> ```b``` {", "age": 1}',
            "{'name': 'a </think> ```b``` {', 'age': 1}",
        ),
        ({"name": "1.10", "age": 1}, '{"name": 1.10, "age": 1}', "{name: 1.10, age: 1}"),
        ({"name": "你好，世界：1 // x", "age": 1}, '{"name": "你好，世界：1 // x", "age": 1,}'),
        (
            REFUSED,
            '{"name": "Ada", "age": 3',
            '{"name": "Ada"}',
            '{"name": "Ada", "age": true}',
            '{"name": "Ada", "age": 36.5}',
            '{"name": null, "age": 1}',
            f'{JSON} or {{"name": "Bob", "age": 1}}',
            f'{JSON} Correction: {{"name": "Bob"}}',
            f'{JSON} and {{"name": "Bob", "age":',
            '{"name": "A", "name": "B", "age": 1}',
            "{name: 'A', name: 'B', age: 1}",
            "{name: 'C:\\dir', age: 1}",
            f"<think>{JSON}",
            f"{JSON}</think>",
            f"So <think>{JSON}",
            f"[Source Text]\n{JSON}",
            f'{{"a": "x </think> {JSON}',
            '{"type": "object", "properties": '
            '{"name": {"type": "string"}, "age": {"type": "integer"}}}',
            f"{JSON}}}",
            f"{JSON} Wait, she is 37.",
            f"Example: {JSON}. I found no one.",
        ),
    ),
)
def test_extract_an_object(reply, expected):
    assert outcome(reply, lambda ai: ai.extract("text", PERSON)) == expected


@pytest.mark.parametrize(
    ("kind", "reply", "expected"),
    [
        *[
            (float, r, 8.5)
            for r in (
                "8.5",
                '"8.5"',
                '{"rating": "8.5"}',
                '{"type": "number", "value": 8.5}',
                "８．５",
                "The rating is 8.5.",
                "评分：8.5",
                "```\n8.5\n```",
                "**8.5**",
            )
        ],
        *[
            (float, r, REFUSED)
            for r in (
                '{"type": "number"}',
                "8.5/10",
                "8 or 9",
                "1,234",
                "85%",
                "3万",
                "10²",
                "It is not 5",
                "NaN",
                '"inf"',
                "1e999",
                "true",
                '{"a": 1, "b": 2}',
                '{"error": 404}',
                '{"error_code": 7}',
                '{"status": 429}',
                "null",
            )
        ],
        *[
            (list[str], r, ["a", "b"])
            for r in ('["a", "b"]', '{"keywords": ["a", "b"]}', "['a', 'b',]", '["a"，"b"]')
        ],
        *[
            (list[str], r, REFUSED)
            for r in (
                '["a", "b',
                '["a", null]',
                '["a", ...]',
                '["a", // ...\n]',
                '"a"',
                '{"type": "array", "items": {"type": "string"}}',
                '["a"]\n["b"]',
                '["a" "b"]',
                '["a", "..."]',
                "- [ ] buy milk\n- [ ] walk the dog",
                "They are apple and pear [1].",
                "Apple and pear.\nSources: [1]",
            )
        ],
        *[
            (list[int], r, REFUSED)
            for r in (
                "[1,000]",
                "[1,200, 2,500]",
                "See [1, 2].",
                "According to [1], there are none.",
                "[0x10]",
                "[2024-01-05]",
            )
        ],
        *[(str, r, "Ada") for r in ('"Ada"', "Ada", '{"name": "Ada"}', 'The name is "Ada".')],
        *[
            (str, r, REFUSED)
            for r in ("I cannot find a name.", '{"type": "string"}', '{"error": "not found"}')
        ],
        (list[int], "The numbers are [1, 2].", [1, 2]),
        (list[str], "None were found:\n```json\n[]\n```", []),
        (str, '{"message": "Sorry, I cannot do that"}', REFUSED),
        (Path, "I cannot find it", REFUSED),
        (Contact, '{"name": "Ada", "email_address": "a@b.test"}', REFUSED),
        (Contact, '{"name": "Ada", "email": null, "note": "x"}', Contact("Ada")),
        (bool, "True", True),
        (bool, '{"paid": "否"}', False),
        (int | None, "None", None),
        (int | str, '"7"', "7"),
        (dict[str, int], '{"A": "1", "a": 2}', {"A": 1, "a": 2}),
        (list, "[" * 101 + "]" * 101, REFUSED),
    ],
)
def test_extract_other_types(kind, reply, expected):
    assert outcome(reply, lambda ai: ai.extract("She is Ada.", kind)) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    table(
        (
            {"relevance": 0.85, "depth": 0.6},
            '{"relevance": "0.85", "depth": 0.6}',
            "Relevance: 0.85\r\nDepth: 0.60",
            "- **relevance**：0.85\n- depth: .6",
        ),
        (
            REFUSED,
            '{"relevance": 8.5, "depth": 0.6}',
            '{"relevance": -0.1, "depth": 0.6}',
            '{"relevance": 0.8}',
            "relevance: 1/10\ndepth: 1",
            "relevance: 1\ndepth: 1\ndepth: 0",
            '{"relevance": <score from 0.0 to 1.0>, "depth": 1}',
        ),
    ),
)
def test_eval(reply, expected):
    assert (
        outcome(reply, lambda ai: ai.eval("x", type={"relevance": float, "depth": "how deep"}))
        == expected
    )


@pytest.mark.parametrize(
    ("reply", "expected"),
    table(
        (0.7, "Score: 0.7", '{"clarity": 0.7}', "0.7分", "Score: 0.7\nReason: clear"),
        (REFUSED, "7", "{}", '{"score": 1, "max": 10}'),
    ),
)
def test_eval_of_one_dimension(reply, expected):
    assert outcome(reply, lambda ai: ai.eval("x", "clarity")) == expected


class Style(pydantic.BaseModel):
    tone: float


class Marks(pydantic.BaseModel):
    depth: float = pydantic.Field(0, alias="Depth of thought")
    style: Style | None = None


@pytest.mark.parametrize(
    "reply",
    ["{}", '{"Depth of thought": 7}', '{"Depth of thought": 1, "style": {"tone": 7}}'],
)
def test_no_score_is_a_default_or_out_of_range(reply):
    assert outcome(reply, lambda ai: ai.eval("x", type=Marks)) is REFUSED


@pytest.mark.parametrize(
    ("items", "reply", "expected"),
    [
        ([3, 1, 2], "[1, 2, 3]", [1, 2, 3]),
        ({"a": 1, "b": 2}.keys(), "[2, 1]", ["b", "a"]),
        ({"a", "b"}, '["z"]', REFUSED),
        (["a", "b"], "I need more context on [1].", REFUSED),
    ],
)
def test_sorted(items, reply, expected):
    assert outcome(reply, lambda ai: ai.extract(items, ail.sorted(object))) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("<think>a</think>", REFUSED),
        ("<think>a</think>\n\nHi", "Hi"),
        ("Let me see.\n</think>\n\nHi", "Hi"),
        ("<think>a", REFUSED),
        *[
            (text, text)
            for text in (
                " Hi \n",
                "Write </think> to end it.",
                "Use <think>a</think>\nso",
                "```\n</think>\n```",
            )
        ],
    ],
)
def test_ask_drops_reasoning_and_nothing_else(reply, expected):
    assert outcome(reply, lambda ai: ai.ask("?")) == expected


def act(ai):
    def echo(text: str, times: int = 1):
        return text * times

    return ai.conversation(tools=[echo]).act("?")


ECHO = '{"tool": "echo", "args": {"text": "a"}}'


@pytest.mark.parametrize(
    ("reply", "expected"),
    table(
        ("a", ECHO, f"Let me check if it's there: {ECHO}", f"我需要调用工具确认。{ECHO}"),
        (
            REFUSED,
            f"I will not call {ECHO}, since it is unsafe.",
            f"Shall I run {ECHO}?",
            f"[{ECHO}, {ECHO}]",
            '{"tool": "echo", "args": {"text": "a"}, "times": 2}',
        ),
    ),
)
def test_act(reply, expected):
    assert outcome(reply, act) == expected


CALLS = [
    lambda ai: ai.ask("?"),
    lambda ai: ai.judge("?"),
    lambda ai: ai.pick("?", ["a", "b", "1"]),
    lambda ai: ai.plan("?"),
    lambda ai: ai.extract("t", PERSON),
    lambda ai: ai.extract("t", float),
    lambda ai: ai.extract("t", str),
    lambda ai: ai.extract("t", list[dict[str, int | None]]),
    lambda ai: ai.extract(["a", "b"], ail.sorted(str)),
    lambda ai: ai.eval("t"),
    lambda ai: ai.eval("t", type={"a": float}),
    lambda ai: ai.validate("t", "c"),
    act,
]
FRAGMENTS = [
    *"{}[]\"',:\\\n .-e0129ab²①｛｝：，“”是不十",
    "true",
    "null",
    "//",
    "/*",
    "*/",
    "```",
    "<think>",
    "</think>",
    '"name"',
    '"age"',
    '"tool"',
    '"args"',
    '"answer"',
    '"properties"',
    "1. ",
    "pass",
    "fail",
    "\ud800",
    "Step ",
]
NOISE = st.lists(st.sampled_from(FRAGMENTS), max_size=16).map("".join)
TEXTS = st.text(max_size=12) | NOISE.filter(lambda text: "\ud800" not in text)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)


@given(NOISE | VALUES.map(json.dumps))
def test_no_reply_crashes_a_reader(reply):
    for call in CALLS:
        outcome(reply, call)


@given(
    VALUES,
    st.sampled_from(
        ["{}", "```json\n{}\n```", "Here: {}.", "<think>[1]</think>{}", "{{\n</think>\n{}"]
    ),
    st.booleans(),
    st.booleans(),
)
def test_json_comes_back_exactly(value, wrapping, escaped, loose):
    text = json.dumps({"v": value}, ensure_ascii=escaped)
    reply = wrapping.format(text[:-1] + ", /* end */}" if loose else text)
    assert json.dumps(replying(reply).extract("t", {"v": object}).v) == json.dumps(value)


@given(st.lists(VALUES, min_size=1, max_size=3), st.data())
def test_cut_off_json_is_never_completed(values, data):
    text = json.dumps(values, ensure_ascii=False)
    reply = text[: data.draw(st.integers(1, len(text) - 1))]
    assert outcome(reply, lambda ai: ai.extract("t", list)) is REFUSED


@given(
    st.lists(
        st.text("ab 12.", min_size=1, max_size=5).map(str.strip).filter(bool),
        min_size=2,
        max_size=12,
    )
)
def test_no_step_is_dropped(steps):
    assert replying("\n".join(f"{n}. {step}" for n, step in enumerate(steps, 1))).plan("?") == steps


DEGENERATE = [
    "[",
    "{",
    "[]",
    "[[],",
    '{"a":',
    "<think>",
    "</think>",
    "<think></think>",
    '"',
    "'",
    "\\",
    "1. a\n",
    "1",
    " ",
    "\n",
    "true ",
    "```",
    "/*",
    "“",
    "- a\n",
]


@pytest.mark.parametrize("unit", DEGENERATE)
def test_a_megabyte_of_repetition_is_refused(unit):
    for call in CALLS[1:]:
        with contextlib.suppress(ail.ParseError):
            pytest.fail(f"read as {call(replying('x ' + unit * (1_000_000 // len(unit))))!r:.50}")
