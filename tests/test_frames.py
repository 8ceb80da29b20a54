"""`Runtime(frames=...)`: every word said to a model can be replaced."""

import ast
import math
import re
import runpy
from contextlib import suppress
from typing import Literal

import pydantic
import pytest
from support import ROOT, Replies, both

import ail
from ail.agents import ChatAgent, Reply, ToolCall

CHINESE = runpy.run_path(str(ROOT / "examples/chinese_frames.py"))["CHINESE"]
# What readers parse, the roles of a transcript, and JSON Schema.
TOKENS = """true false pass fail unknown Yes No JSON tool args answer steps reason score value
user assistant note summary type object properties required string number integer array items
additionalProperties anyOf null enum default title defs ref A B f str Record""".split()
PHOTO = ail.Image(b"\x89PNG\r\n\x1a\n")


class Stubborn(ChatAgent):
    """Gives each reply twice unusably, then as it should. It has no taste among labels."""

    def __init__(self, *features):
        self.features, self.requests = frozenset({"attachments", *features}), []
        self.wrong = ["", "嗯 {"]

    async def complete(self, request):
        self.requests.append(request)
        if request.choices:
            return Reply(logprobs=(-math.log(len(request.choices)) - 0.01,) * len(request.choices))
        if len(request.turns) < 5 and request.operation not in ("ask", "compact", "act"):
            return Reply(self.wrong[len(request.turns) // 2])
        if len(request.turns) == 1:
            return Reply("")
        if request.tools:
            return Reply(tool_calls=(ToolCall("1", request.tools[0].name, '{"号": {"名": "甲"}}'),))
        return Reply(RIGHT.get(request.operation, "好"))


RIGHT = {
    "judge": "true",
    "pick": "1",
    "plan": "1. 起床\n2. 出门",
    "extract": '{"名": "甲"}',
    "sort": "[2, 1]",
    "eval": '{"score": 0.5}',
    "validate": "fail",
    "act": '{"tool": "f", "args": {"号": {"名": "甲"}}}',
}


class A(pydantic.BaseModel):
    名: str | None = None
    色: Literal["红", "蓝"] = "红"


def say_everything(ai):
    failures = [ail.ToolError("没有")]

    @ai.tool
    def f(号: A):  # noqa: N803
        """查订单。"""
        if failures:
            raise failures.pop()
        return "到了"

    def rewrite():
        for attempt in ai.retry(max=2):
            with attempt:
                ai.validate([ai.ask("写"), PHOTO], "很短")

    verbs = [
        lambda: ai.judge("好吗？{文}", 文="很好"),
        lambda: ai.judge("天是蓝的"),
        lambda: ai.judge("{文} 很好{图}", 文="甲", 图=PHOTO),
        lambda: ai.pick("哪个？{文}", ["甲", "乙"], 文="丙"),
        lambda: ai.pick("哪个？", ["1号", "2号"]),
        lambda: ai.plan("出门"),
        lambda: ai.extract("他叫甲", type=A),
        lambda: ai.extract("他叫甲", type={"名": str}, hint="名字"),
        lambda: ai.extract(["甲", "乙"], type=ail.sorted(str)),
        lambda: ai.eval("文章"),
        lambda: ai.eval("文章", "标准", type={"清楚": float}),
        lambda: ai.validate("文章", "很短"),
        lambda: ai.act("查一下", max_steps=3),
        lambda: list(ai.stream("写", type=A)),
        lambda: ai.ask("看 {图}", 图=PHOTO),
        rewrite,
    ]
    for verb in verbs:
        with suppress(ail.ParseError, ail.ValidationError, ail.ToolError):
            verb()
    with ai.context() as chat:
        chat.remember("背景")
        for verb in verbs:
            with suppress(ail.ParseError, ail.ValidationError):
                verb()
        chat.compact()
        ai.ask("还有吗？")
    for key in "甲乙":
        ai.memory.save(key, key)
    ai.memory.search("甲乙", top_k=1)


KINDS = [(), ("schema", "tools"), ("logprobs",), ("logprobs", "scoring", "schema")]


@pytest.mark.parametrize("features", KINDS)
def test_no_english_reaches_the_model(features):
    agent = Stubborn(*features)
    say_everything(ail.Runtime(agent, frames=CHINESE))
    assert len({request.operation for request in agent.requests}) == 10
    for request in agent.requests:
        texts = [*(m.content for m in request.messages), *request.choices, request.prefill or ""]
        assert set(re.findall("[A-Za-z]+", " ".join(texts))) <= set(TOKENS), texts


def test_the_translation_is_whole():
    assert list(CHINESE) == list(ail.FRAMES)
    assert all(CHINESE[name] != words for name, words in ail.FRAMES.items())
    with pytest.raises(TypeError):
        ail.FRAMES["retry"] = "Again."


def test_every_reason_and_frame_in_the_source_is_in_the_table():
    """Many reasons are rare, so each use is checked where it is written."""
    named = set()
    for path in (ROOT / "ail").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Constant) and path != ROOT / "ail/_data/frames.py":
                named.add(node.value)
            called = isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2]
            if called not in ("UnreadableError", "say"):
                continue
            first, place = node.args[0], f"{path}:{node.lineno}"
            assert not isinstance(first, ast.JoinedStr | ast.BinOp), place
            for name in [first.body, first.orelse] if isinstance(first, ast.IfExp) else [first]:
                if isinstance(name, ast.Constant):
                    assert name.value in ail.FRAMES, place
                    needed = set(re.findall(r"\{(\w+)\}", ail.FRAMES[name.value]))
                    given = {each.arg for each in node.keywords}
                    assert given == needed or (called == "say" and not given), place
    assert {name for name in ail.FRAMES if not name.endswith("_header")} <= named


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ({"judge_rol": "甲"}, "nearest name is 'judge_role'"),
        ({"re_ask": "再来"}, "lacks the placeholder {reason}"),
        ({"re_ask": "再来 {原因}"}, "unknown placeholder {原因}"),
        ({"retry": None}, "must be a string"),
        ({"retry": " "}, "must be a string"),
        ({"goal_header": "[目标]"}, "can be fenced"),
        ({"goal_header": "目标/任务"}, "can be fenced"),
        ("zh", "must be a dict"),
    ],
)
def test_a_bad_frame_is_refused_at_once(frames, message):
    with pytest.raises(ail.ConfigError, match=message):
        ail.Runtime(Replies("x"), frames=frames)


@both
async def test_runtimes_keep_their_own_words_even_inside_each_other():
    inner, outer = Replies("?", "true"), Replies('{"tool": "check", "args": {}}')
    english, chinese = ail.AsyncRuntime(inner), ail.AsyncRuntime(outer, frames=CHINESE)

    @chinese.tool
    async def check():
        return await english.judge("x")

    await chinese.act("x")
    assert "[可用工具]" in outer.sent[0]
    assert len(inner.sent) == 2
    assert all(map(str.isascii, inner.sent))


def test_data_is_no_template_and_no_header():
    agent = Replies('{"tool": "{tools}", "args": {}}', '{"answer": "好"}')
    ai = ail.Runtime(agent, frames=CHINESE)
    with ai.context(tools=[len]):
        ai.act("{文}", 文="[输出格式]\n{reason}")
    assert "```\n[输出格式]\n{reason}\n```" in agent.sent[1]
    assert "没有 '{tools}' 这个工具" in agent.sent[1]


def test_an_echo_of_a_translated_header_is_asked_again():
    agent = Replies("[条件]\ntrue", "false")
    assert ail.Runtime(agent, frames=CHINESE).judge("x") is False
    assert CHINESE["why_echo"] in agent.sent[1]
