"""A traceback has the user's frames, and few more."""

import asyncio
import traceback
from pathlib import Path

import pytest
from support import Replies, both, free_port

import ail
from ail.testing import ScriptedAgent


def frames(error):
    """The names of this file's functions in a traceback, and the number of other frames."""
    entries = traceback.extract_tb(error.__traceback__)
    mine = [e.name for e in entries if "test_tracebacks" in e.filename]
    return mine, len(entries) - len(mine)


def check(caught, *names):
    mine, others = frames(caught.value)
    assert mine[1:] == list(names)
    assert others <= 2, "".join(traceback.format_exception(caught.value))


def fail(*_):
    raise ValueError("no")


class Broken:
    stateless = True

    def send(self, message):
        fail()


@both
async def test_verbs_streams_and_memory():
    ai = ail.AsyncRuntime(Broken())
    with pytest.raises(ail.AgentError) as caught, ai.timeout("1m"):
        await ai.judge("x")
    check(caught)
    assert frames(caught.value.__cause__) == (["send", "fail"], 0)
    with pytest.raises(ail.AgentError) as caught:
        async for _ in ai.stream("x"):
            pass
    check(caught)
    with pytest.raises(ail.MissingKeyError) as caught:
        await ai.memory.get("k")
    check(caught)


@both
async def test_bad_input_and_a_failed_validation():
    ai = ail.AsyncRuntime(Replies("false", "Because."))
    with pytest.raises(ail.ConfigError) as caught:
        await ai.extract("x", type=3)
    check(caught)
    with pytest.raises(ail.ConfigError) as caught:
        ai.stream("x", type=3)
    check(caught)
    with pytest.raises(ail.ValidationError) as caught:
        await ai.validate("x", "It is kind.")
    check(caught)


@both
async def test_map_and_parallel():
    ai = ail.AsyncRuntime(Broken())

    async def work(item):
        await ai.ask("x")

    with pytest.raises(ail.AgentError) as caught:
        async for _ in ai.map(work, [1, 2]):
            pass
    check(caught, "work")
    async for error in ai.map(fail, [1], return_exceptions=True):
        assert frames(error) == (["fail"], 0)
    with pytest.raises(ail.AgentError) as caught:
        async with ai.parallel() as p:
            p.task(work, 1)
    check(caught, "work")


@both
async def test_retry():
    ai = ail.AsyncRuntime(ScriptedAgent())
    with pytest.raises(ValueError, match="no") as caught:
        async with ai.retry(on=ValueError):
            fail()
    mine, others = frames(caught.value)
    assert mine[-1] == "fail"
    assert others <= 1


@both
async def test_hooks_tools_and_durable_skills(tmp_path):
    class Caller(ail.agents.ChatAgent):
        features = frozenset({"tools"})

        def complete(self, request):
            return later(ail.agents.Reply("", tool_calls=(ail.agents.ToolCall("1", "tool", {}),)))

    def hook(call, proceed):
        return proceed(call)

    async with ail.AsyncRuntime(Caller(), store=tmp_path / "s.db", around=[hook]) as ai:

        @ai.tool
        def tool():
            """Fails."""
            fail()

        @ai.skill(durable=True)
        async def skill():
            await ai.act("x")

        with pytest.raises(ValueError, match="no") as caught:
            await skill()
        check(caught, "skill", "hook", "tool", "fail")


async def later(value):
    return value


def test_a_refused_connection():
    url = f"http://127.0.0.1:{free_port()}/v1"
    agent = ail.agents.OpenAIAgent("m", base_url=url, api_key="k", max_retries=0)
    with ail.Runtime(agent) as ai, pytest.raises(ail.AgentError) as caught:
        ai.ask("x")
    assert caught.value.__cause__ is not None
    shown = "".join(traceback.format_exception(caught.value))
    assert shown.count('  File "') <= 3, shown


def test_a_library_that_the_user_called_is_shown():
    async def work(_):
        await asyncio.wait_for(asyncio.Event().wait(), 0.001)

    with pytest.raises(TimeoutError) as caught:
        list(ail.Runtime(Broken()).map(work, [1]))
    assert "wait_for" in [entry.name for entry in caught.traceback]


def test_debugging_keeps_every_frame(monkeypatch):
    monkeypatch.setenv("AIL_DEBUG", "1")
    with pytest.raises(ail.AgentError) as caught:
        ail.Runtime(Broken()).ask("x")
    assert frames(caught.value)[1] > 8


def test_a_bug_of_the_sdk_shows_where_it_is(monkeypatch):
    monkeypatch.setattr("ail._operations.run.OperationContext", None)
    with pytest.raises(TypeError) as caught:
        ail.Runtime(Broken()).ask("x")
    assert Path(caught.traceback[-1].path).name == "run.py"
