import datetime
import enum
import functools
import json
from collections.abc import Iterable
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field
from support import Replies, both, contents, python

import ail
from ail.testing import ScriptedAgent


def call(name, **args):
    return json.dumps({"tool": name, "args": args})


def add(a: int, b: int = 1) -> int:
    """Add two integers."""
    return a + b


@both
async def test_the_frame_and_one_step():
    agent = Replies(call("vector_search", query="太阳能", top_k="2"))
    ai = ail.AsyncRuntime(agent)

    @ai.tool
    def vector_search(query: str, top_k: int) -> list:
        """Search vector database for semantically similar documents."""
        return [query] * top_k

    result = await ai.act("Find {n}", n=2)
    assert (result, result.finished) == ('["太阳能", "太阳能"]', False)
    assert result.calls == [
        ("vector_search", {"query": "太阳能", "top_k": 2}, ["太阳能"] * 2, None)
    ]
    assert vector_search("q", 1) == ["q"]
    assert agent.sent == [
        "system: You are an autonomous agent. Select the most appropriate tool and call it.\n"
        "user:\n[Task]\nFind 2\n[Available Tools]\n"
        "1. vector_search(query: str, top_k: int) -> list\n"
        "Search vector database for semantically similar documents.\n[Output Format]\n"
        '{"tool": "<name>", "args": {"param": value}}\nTo answer with no tool: {"answer": "..."}\n'
        "Raw JSON only."
    ]


@both
async def test_several_steps_and_bad_arguments_cost_a_re_ask_not_a_step():
    agent = Replies(call("add", a="x"), call("nope"), call("add", a=2), '{"answer": "three"}')
    ai = ail.AsyncRuntime(agent)
    ai.tool(add)
    async with ai.context() as ctx:
        result = await ai.act("Sum", max_steps=2)
    assert (result, result.finished, len(result.calls)) == ("three", True, 1)
    assert "must be of type integer" in agent.sent[1]
    assert "[Tool Result]\n3" in agent.sent[3]
    assert "nope" not in agent.sent[3]
    assert [message.role for message in ctx.history] == ["user", "assistant", "tool", "assistant"]
    assert (ctx.history[1].tool_calls[0][1:], contents(ctx)[2]) == (("add", '{"a": 2}'), "3")
    assert ctx.history[-1][:2] == ("assistant", "three")


@pytest.mark.parametrize(
    "reply",
    [
        call("add", a=1, c=2),
        call("add", a=True),
        call("add", a=1) + call("add", a=2),
        '{"tool": "add", "args": {"a": 1}, "answer": "2"}',
        '{"tool": "add", "a": 1}',
        '{"tool": "add", "args": "{} {}"}',
        '{"tool": "add", "args": {"a": 1',
        '{"answer": "..."}',
        "add(1)",
    ],
)
def test_no_tool_runs_on_an_unclear_reply(reply):
    ai = ail.Runtime(Replies(reply))
    ai.tool(add)
    with pytest.raises(ail.ParseError):
        ai.act("Sum")


@both
async def test_tool_errors():
    agent = ScriptedAgent(
        act=[("risky", {"n": 1}), "sorry", ("risky", {"n": 1}), ("risky", {"n": 2})]
    )
    ai = ail.AsyncRuntime(agent)

    @ai.tool
    async def risky(n: int):
        raise ail.ToolError("no such order") if n == 1 else ZeroDivisionError

    result = await ai.act("Go", max_steps=2)
    assert (result, result.calls[0].error) == ("sorry", "no such order")
    assert agent.calls[1].messages[-1][:2] == ("tool", "Error: no such order")
    with pytest.raises(ail.ToolError):
        await ai.act("Go")
    with pytest.raises(ZeroDivisionError):
        await ai.act("Go", max_steps=3)


@both
async def test_a_tools_own_calls_see_the_user_and_record_nothing():
    agent = ScriptedAgent(act=("whoami", {}), ask="inner")
    ai = ail.AsyncRuntime(agent)

    @ai.tool
    async def whoami():
        return f"{ai.user} {await ai.ask('private')}"

    chat = ai.conversation(user="u")
    assert await chat.act("Go") == "u inner"
    assert "private" not in str(chat.history)


@both
async def test_confirm_shows_the_arguments_wherever_the_tool_is_offered():
    agent, sent = ScriptedAgent(act=("send", {"to": "王"}), confirm=[False, True]), []
    ai = ail.AsyncRuntime(agent)

    @ail.AsyncRuntime(agent).tool(confirm=True)
    def send(to: str):
        sent.append(to)

    chat = ai.conversation(tools=[send])
    with pytest.raises(ail.CancelError):
        await chat.act("Go")
    assert sent == []
    await chat.act("Go")
    assert (sent, agent.ui.asked[0]) == (["王"], 'Run send with {"to": "王"}?')


@both
async def test_skills_and_plugins_are_offered_only_by_a_context():
    agent = Replies(
        call("Calendar.create_event", title="周会"),
        call("summarizer", text="t"),
        "要点",
        '{"answer": 1.50}',
    )
    ai = ail.AsyncRuntime(agent)
    ai.tool(add)

    @ai.skill
    async def summarizer(text: str) -> str:
        return await ai.ask(f"将以下内容总结为要点：{text}")

    @ai.plugin
    class Calendar:
        def __init__(self):
            self.events = []

        def get_events(self, date: str) -> list:
            return self.events

        def create_event(self, title: str) -> bool:
            self.events.append(title)
            return True

        def _private(self): ...

    async with ai.context(tools=[Calendar, summarizer]):
        assert await ai.act("Book") == "true"
        assert await ai.act("Sum up") == "要点"
    assert Calendar.get_events(date="2026-04-10") == ["周会"]
    assert await ai.act("Other") == "1.50"
    assert [name in agent.sent[0] for name in ("add(", "_private", "summarizer")] == [
        False,
        False,
        True,
    ]
    assert [name in agent.sent[3] for name in ("add(", "Calendar", "summarizer")] == [
        True,
        False,
        False,
    ]


def test_name_clashes():
    ai = ail.Runtime(Replies(""))

    def handler(user):
        def lookup():
            return user

        return lookup

    ai.tool(ai.tool(handler("a")))
    with pytest.raises(ail.ConfigError, match="Two tools"):
        ai.tool(handler("b"))
    with pytest.raises(ail.ConfigError, match="Two tools"):
        ai.conversation(tools=[handler("a"), handler("b")])
    with pytest.raises(ail.ConfigError, match="no arguments"):
        ai.plugin(type("Needs", (), {"__init__": lambda self, key: None}))


def test_a_module_level_tool_can_be_redefined():
    code = """
        import ail, ail.testing
        ai = ail.Runtime(ail.testing.ScriptedAgent(act=("version", {})))
        for n in (1, 2):
            @ai.tool
            def version(n=n): return n
        print(ai.act("Go"))
    """
    assert python(code) == "2\n"


class Address(BaseModel):
    city: str


GOOGLE = "Ship.\n\nArgs:\n    when (date): The day\n        to ship.\n    other: No."
SPHINX = "Ship.\n\n:param date when: The day\n    to ship.\n:param other: No."
NUMPY = (
    "Ship.\n\nParameters\n----------\nwhen : date\n    The day\n    to ship.\nother : int\n    No."
)


@pytest.mark.parametrize("docstring", [GOOGLE, SPHINX, NUMPY])
def test_arguments_are_typed_and_described(docstring):
    seen = []

    class Recording(ScriptedAgent):
        async def complete(self, request):
            seen.append(request.tools[0])
            return await super().complete(request)

    class Speed(enum.Enum):
        FAST = "fast"

    ai = ail.Runtime(
        Recording(act=("寄送", {"when": "2027-01-02", "to": {"city": "上海"}, "speed": "FAST"}))
    )

    def 寄送(
        when: "datetime.date",
        /,
        to: Address,
        speed: "Speed",
        n: Annotated[int, Field(gt=0)] = 1,
        note: str = Field("none"),
        **rest,
    ):
        return when, to, speed, n, note

    寄送.__doc__ = docstring
    ai.tool(寄送)
    assert ai.act("Go").calls[0].result == (
        datetime.date(2027, 1, 2),
        Address(city="上海"),
        Speed.FAST,
        1,
        "none",
    )
    assert seen[0].name.isascii()
    assert seen[0].parameters["properties"]["when"]["description"] == "The day to ship."
    assert sorted(seen[0].parameters["required"]) == ["speed", "to", "when"]


def test_a_plain_agent_is_shown_the_fields_of_a_model_argument():
    def ship(to: Address): ...

    def broken(to: "Missing"): ...  # noqa: F821

    ai = ail.Runtime(agent := Replies('{"answer": "ok"}'))
    ai.conversation(tools=[ship]).act("Go")
    assert "ship(to: Address)" in agent.sent[0]
    assert '"city"' in agent.sent[0]
    with pytest.raises(ail.ConfigError, match="Missing"):
        ai.conversation(tools=[broken]).act("Go")


def test_a_tool_is_shown_and_recorded_as_it_is():
    agent = Replies(call("Files.save", lines=["a"], tags=["t"]))
    ai = ail.Runtime(agent)

    @ai.plugin
    class Files:
        connection = functools.cached_property(lambda self: object())

        def save(self, lines: list[str], tags: Iterable[str], name="report.PDF") -> "NotImported":  # noqa: F821
            lines.clear()
            return [*tags, *tags]

    result = ai.conversation(tools=[Files]).act("Save it")
    assert "name='report.PDF'" in agent.sent[0]
    assert (result, result.calls[0].args) == ('["t", "t"]', {"lines": ["a"], "tags": ["t"]})


def test_closures_of_one_name_keep_their_own_types():
    def offered(*orders):
        def refund(order: Literal[orders]): ...

        specs = []
        ai = ail.Runtime(ScriptedAgent(act="Done."))
        with ai.around(lambda call, proceed: specs.append(call.request.tools) or proceed(call)):
            ai.conversation(tools=[refund]).act("Refund it")
        return specs[0][0].parameters["properties"]["order"]["enum"]

    for orders in (["A1", "A2"], ["B1", "B2"], ["A2", "A1"], ["A1", "A2"]):
        assert offered(*orders) == orders
