import collections
import dataclasses
import datetime
import decimal
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import anyio
import pytest
from hypothesis import given
from support import ROOT, Replies, contents, last_line
from test_readers import VALUES
from test_types import Mood, Node

import ail
from ail._calls.stored_errors import error_from_data, error_to_data
from ail._data import codec
from ail._data.stored_names import CURRENT
from ail.testing import ScriptedAgent

pytestmark = pytest.mark.timeout(200)


def start(database, log, *arguments, **env):
    command = [sys.executable, ROOT / "tests" / "durable_worker.py", database, log, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | env)


def events(log):
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def until(condition):
    deadline = time.monotonic() + 100
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def test_a_skill_killed_at_each_step_in_turn_ends_as_an_unbroken_run_does(database, tmp_path):
    with ail.Runtime(ScriptedAgent(), store=database) as desk:

        def run(log, kill_at, answers=True):
            with start(database, log, "skill", str(kill_at)) as worker:
                until(lambda: worker.poll() is not None or desk.questions.list("ada"))
                if worker.poll() is None and answers:
                    (question,) = desk.questions.list("ada")
                    assert question[1:] == ("confirm", "Ship better?")
                    assert desk.questions.list("bob") == []
                    assert desk.questions.answer(question.id, True, user="bob") is False
                    assert desk.questions.answer(question.id, True, user="ada") is True
                elif worker.poll() is None:
                    worker.kill()
                return worker.stdout.read()

        whole, broken = tmp_path / "whole", tmp_path / "broken"
        expected = run(whole, -1)
        assert expected.startswith(
            "('SLOW THENTrue', 'FAST THENTrue', 'better', ('charged 7', 'charged 1')"
        )
        kills, result = 0, ""
        while not (result or desk.questions.list("ada")):
            result = run(broken, len(events(broken)) + (kills > 0), answers=False)
            kills += 1
            assert kills < 40
        assert run(broken, len(events(broken))) == ""  # killed once more, after the approval
        assert run(broken, -1) == expected
        assert desk.questions.list("ada") == []
    assert kills >= len(events(whole)) - 1
    done = collections.Counter(
        event.rpartition(" ")[0] if "charge " in event else event for _, event, _ in events(broken)
    )
    assert (done["charge 7"], done["charge 1"]) == (1, 1)
    # Only a parallel branch's call can have been in flight when the other was killed.
    assert len(events(broken)) <= len(events(whole)) + 12


def test_three_workers_share_a_job_and_one_is_killed_for_good(database, tmp_path):
    log = tmp_path / "log"
    workers = [start(database, log, "job", "shared") for _ in range(3)]
    victim = until(
        lambda: next((w for w in workers if sum(e[0] == w.pid for e in events(log)) > 6), None)
    )
    victim.kill()
    outputs = [worker.communicate(timeout=200)[0] for worker in workers]
    assert sorted(outputs)[1:] == [json.dumps([f"A{n}B{n}" for n in range(150)]) + "\n"] * 2
    calls = events(log)
    assert 300 <= len(calls) <= 300 + 4
    assert len({pid for pid, _, _ in calls}) >= 2
    assert calls[-1][2] - calls[0][2] >= 300 / 200 - 0.2


def test_workers_share_a_budget_and_a_later_run_carries_on(database, tmp_path):
    log = tmp_path / "log"
    for worker in [start(database, log, "job", "capped", CALLS="41") for _ in range(2)]:
        assert None in json.loads(worker.communicate(timeout=200)[0])
    assert len(events(log)) == 41
    with start(database, log, "job", "capped") as worker:
        until(lambda: len(events(log)) > 100)
        worker.send_signal(signal.SIGINT)
        worker.communicate(timeout=60)
    assert None not in json.loads(start(database, log, "job", "capped").communicate(timeout=200)[0])
    assert 300 <= len(events(log)) <= 300 + 4


@dataclasses.dataclass
class Ticket:
    text: str
    mood: Mood = Mood.GOOD


async def test_a_job_keeps_results_only_for_the_same_inputs_and_tries_failures_again(database):
    agent = Replies(last_line)
    async with ail.AsyncRuntime(agent, store=database) as ai:
        broken = {"c"}

        async def work(text):
            answer = await ai.ask(text)
            if text in broken:
                raise KeyError(text)
            return Ticket(answer)

        async def run(items, **options):
            agent.sent.clear()
            return [result async for result in ai.map(work, items, limit=1, job="j", **options)]

        with pytest.raises(KeyError):
            await run(["a", "b", "c", "d"])
        assert type((await run(["a", "b", "c", "d"], return_exceptions=True))[2]) is KeyError
        assert not any(sent.endswith("c") for sent in agent.sent)
        broken.clear()
        assert await run(["a", "b", "c", "d"]) == [Ticket(text) for text in "abcd"]
        assert list(map(last_line, agent.sent)) == ["c"]  # its reply had led to two failures
        assert (await run(["a", "x"]), len(agent.sent)) == ([Ticket("a"), Ticket("x")], 1)
        for options in ({"user": "u"}, {"system": "Other"}):
            async with ai.context(**options):
                assert (await run(["a"]), len(agent.sent)) == ([Ticket("a")], 1)
        await ai.erase_user("u")
        async with ai.context(user="u"):
            assert (await run(["a"]), len(agent.sent)) == ([Ticket("a")], 1)
        with pytest.raises(ail.ConfigError, match="cannot read that of"):
            await run([object()])


def test_an_outage_is_resumed_and_a_finished_tool_never_runs_again(database):
    agent, sent = (
        ScriptedAgent(
            ask=[ail.AgentError("deep"), "basic", ail.AgentError("down"), "end"], confirm=True
        ),
        [],
    )
    with ail.Runtime(agent, store=database) as ai:

        @ai.plugin
        class Mail:
            def send(self, text):
                sent.append(ai.idempotency_key)
                return Ticket(text)

        @ai.tool
        def lookup():
            sent.append("lookup")
            raise FileNotFoundError(2, "gone")

        @ai.skill(durable=True)
        def inner():
            return ai.confirm("Sure?")

        @ai.skill(durable=True)
        def report(day: datetime.date, *, times=1):
            try:
                text = ai.ask("deep")
            except ail.AgentError:
                text = ai.ask("basic")
            with pytest.raises(FileNotFoundError):
                lookup()
            mails = list(ai.map(Mail.send, [text] * times))
            return day, mails, inner(), ai.user, ai.ask("end")

        day = datetime.date(2027, 1, 2)
        with pytest.raises(ail.AgentError, match="down"), ai.context(user="u"):
            report(day, times=2)
        assert ai.resume() == [(day, [Ticket("basic")] * 2, True, "u", "end")]
        assert (len(sent), len(set(sent)), len(agent.ui.asked), ai.resume()) == (3, 3, 1, [])
        assert (Mail.send("x"), ai.idempotency_key) == (Ticket("x"), None)


async def test_a_finished_run_is_new_each_time_unless_it_is_named(database):
    async with ail.AsyncRuntime(
        ScriptedAgent(ask=list("abcde"), judge=[ail.ParseError("x"), True]), store=database
    ) as ai:

        @ai.tool
        async def stamp():
            return await ai.ask("x")

        @ai.skill(durable=True)
        async def write(fails=False):
            text = await stamp()
            if fails:
                raise ValueError(text)
            return text

        assert [await write(), await write()] == ["a", "b"]
        async with ai.context(run="once"):
            assert [await write(), await write()] == ["c", "c"]
        for _ in range(2):
            with pytest.raises(ValueError, match="d"):
                await write(True)


async def test_a_call_joins_the_same_unfinished_run_and_a_question_is_answered_once(database):
    async with ail.AsyncRuntime(ScriptedAgent(), store=database) as ai, ai.context(user="u"):
        results = []

        @ai.skill(durable=True)
        async def greet():
            with pytest.raises(ail.TimeoutError):
                async with ai.timeout(0.1):
                    await ai.confirm("Never answered")
            return await ai.ask_user("Name?")

        async def call():
            results.append(await greet())

        async def asked():
            while [q.text for q in await ai.questions.list()] != ["Name?"]:
                await anyio.sleep(0.02)
            return (await ai.questions.list())[0]

        async with anyio.create_task_group() as group:
            group.start_soon(call)
            await asked()
            group.cancel_scope.cancel()
        async with anyio.create_task_group() as group:
            group.start_soon(call)
            group.start_soon(call)
            await anyio.sleep(1)
            question = await asked()
            assert await ai.resume() == []
            assert [
                await ai.questions.answer(question.id, answer) for answer in (True, "", "Bob")
            ] == [False, True, False]
        assert results == ["", ""]


def test_a_run_that_takes_another_path_is_refused_and_bad_replies_are_asked_for_afresh(tmp_path):
    agent, amounts = Replies("hm", "hm", "hm", "true", OSError()), [1, 1, 2]
    with ail.Runtime(agent, store=tmp_path / "a.db") as ai:
        pay = ai.tool(abs)

        @ai.skill(durable=True)
        def run():
            pay(amounts.pop(0))
            return ai.judge("x") and ai.ask("x")

        for error in (ail.ParseError, ail.AgentError, ail.ConfigError):
            with pytest.raises(error), ai.context(run="r"):
                run()
        assert len(agent.sent) == 5


def test_misuse(tmp_path):
    def skill(): ...

    def twin():
        return ail.Runtime(Replies(""), store=tmp_path / "b.db")

    with pytest.raises(ail.ConfigError, match="needs a store"):
        ail.Runtime(Replies("")).skill(durable=True)(skill)
    with pytest.raises(ail.ConfigError, match="async def"):
        ail.AsyncRuntime(Replies(""), store=tmp_path / "a.db").skill(durable=True)(skill)
    with ail.Runtime(Replies(""), store=tmp_path / "a.db") as ai, twin() as other:
        elsewhere, lock = other.skill(durable=True)(skill), ai.tool(threading.Lock)
        with pytest.raises(ail.ConfigError, match="Two durable skills"):
            other.skill(durable=True)(skill)

        @ai.skill(durable=True)
        def run(which):
            return [lambda: list(ai.map(str, [1], job="j")), lock][which]()

        for which, message in enumerate(("Leave out job", "would not come back")):
            with pytest.raises(ail.ConfigError, match=message):
                run(which)
        with pytest.raises(ail.ConfigError, match="str or a bool"):
            ai.questions.answer("id", 1)
        with ai.map(str, range(1000), job="j") as job:
            assert (next(job), elsewhere(), *ai.map(str, [1], job="j")) == ("0", None, "1")


Point = collections.namedtuple("Point", "x y")
TYPED = [
    (1, {2}),
    {1: b"\x00", "$": float("inf")},
    ail.Record(a=[decimal.Decimal("1.10")]),
    Point(1, (2,)),
    Node(name="n"),
    Mood.GOOD,
    Path("a"),
    collections.Counter("aab"),
    collections.OrderedDict(a=1),
    ail.agents.Message("user", "x", (ail.Image(b"GIF89a"),)),
]


@given(VALUES)
def test_values_come_back_from_the_journal_as_they_were(value):
    for each in (value, TYPED):
        assert repr(codec.decode(json.loads(json.dumps(codec.encode(each))))) == repr(each)


def test_our_own_classes_are_read_and_written_under_the_names_of_format_1():
    sample = json.loads((ROOT / "tests" / "formats" / "names-1.json").read_text())

    def names(data):
        return set(re.findall(r"ail\.[\w.]+:\w+", json.dumps(data)))

    for name, data in sample["values"].items():
        value = codec.decode(data)
        assert (type(value).__name__, names(codec.encode(value))) == (name, names(data))
    for name, data in sample["errors"].items():
        error = error_from_data(data)
        assert (type(error).__name__, error_to_data(error)["classes"]) == (name, data["classes"])
    assert [name for name in CURRENT if codec.class_named(name) is None] == []


def test_the_journal_cannot_name_code_to_run():
    for name in ("subprocess:Popen", "os:system", "this:s"):
        with pytest.raises(ail.ConfigError):
            codec.decode({"$": name, "value": "true"})
    for changed in (Ticket(text=(1, 2)), collections.defaultdict(list)):
        with pytest.raises(ail.ConfigError):
            codec.encode(changed)


def test_a_journal_of_format_1_is_resumed(tmp_path):
    for suffix, script in (("", "store-1.sql"), (".runs", "journal-1.sql")):
        with closing(sqlite3.connect(tmp_path / f"old.db{suffix}")) as connection:
            connection.executescript((ROOT / "tests" / "formats" / script).read_text("utf-8"))
    with ail.Runtime(ScriptedAgent(ask=["new"]), store=tmp_path / "old.db") as ai:

        @ai.tool
        def pay(amount):
            raise AssertionError("it has been paid")

        def refund(amount):
            return ai.ask("first"), pay(amount), ai.ask("second")

        refund.__qualname__ = "refund"
        ai.skill(durable=True)(refund)
        assert ai.resume() == [("old", (7, "paid"), "new")]


def test_one_job_name_keeps_functions_apart_and_values_as_they_were(database):
    @dataclasses.dataclass
    class Translator:
        language: str

        def translate(self, text):
            return f"{self.language} {text}"

    with ail.Runtime(ScriptedAgent(act=[("abs", {"x": -1})]), store=database) as ai:

        def first(function, item="x"):
            (result,) = ai.map(function, [item], job="j")
            return result

        assert [first(Translator(to).translate) for to in ("fr", "de")] == ["fr x", "de x"]
        assert [first(lambda _: "team"), first(lambda _: "urgency")] == ["team", "urgency"]
        assert first(str, "\ud800") == "\ud800"
        ai.tool(abs)
        result = first(ai.act)
        assert (result, result.finished, result.calls[0].args) == ("1", False, {"x": -1})


def test_erasing_a_user_reaches_a_job_that_opened_their_context(database):
    with ail.Runtime(ScriptedAgent(), store=database) as ai:
        secrets = {"ada": "ada's", "bob": "bob's"}
        look_up = ai.tool(secrets.pop)

        def secret_of(user):
            with ai.context(user=user):
                return look_up(user, None)

        assert list(ai.map(secret_of, ["ada", "bob"], job="j")) == ["ada's", "bob's"]
        ai.erase_user("ada")
        assert list(ai.map(secret_of, ["ada", "bob"], job="j")) == [None, "bob's"]


def test_a_resumed_run_has_only_the_tools_that_it_began_with(tmp_path):
    agent = ScriptedAgent(act=[ail.AgentError("down"), ("wipe", {}), ("look", {})])
    with ail.Runtime(agent, store=tmp_path / "a.db") as ai:

        def look():
            return "looked"

        @ai.tool
        def wipe():
            raise AssertionError("it was not offered")

        @ai.skill(durable=True)
        def run():
            return ai.act("Go")

        with pytest.raises(ail.AgentError), ai.context(tools=[look]):
            run()
        assert "began with the tool look" in str(ai.resume()[0])
        with ai.context(tools=[wipe, look]):
            assert ai.resume() == ["looked"]


def test_a_run_belongs_to_its_conversation_and_leaves_its_turns_there(database):
    agent = Replies(
        OSError(), OSError(), lambda message: "secret" if "SECRET" in message else "none"
    )
    with ail.Runtime(agent, store=database) as ai:

        @ai.skill(durable=True)
        def summary():
            return ai.ask("Summarise")

        @ai.skill(durable=True)
        def inside():
            ai.conversation(id="c")

        for id in ("one", None):
            with pytest.raises(ail.AgentError), ai.context(id=id) as context:
                context.remember("SECRET")
                summary()
        for id in ("two", None):
            with ai.context(id=id) as context:
                assert (summary(), contents(context)) == ("none", ["Summarise", "none"])
        assert ai.resume() == ["secret", "secret"]
        assert [m.content for m in ai.conversations.read("one")][1:] == ["Summarise", "secret"]
        with pytest.raises(ail.ConfigError, match="around the skill"):
            inside()


def test_a_tools_failure_does_not_make_the_tools_before_it_run_again(tmp_path):
    paid, outages = [], [RuntimeError("the mail server is down")]
    with ail.Runtime(ScriptedAgent(), store=tmp_path / "a.db") as ai:

        @ai.tool
        def pay(labels):
            paid.append(labels)
            raise FileNotFoundError(2, "gone", "receipt.pdf")

        @ai.tool
        def mail():
            if outages:
                raise outages.pop()

        @ai.skill(durable=True)
        def refund(order, currency="EUR"):
            with pytest.raises(FileNotFoundError) as caught:
                pay({"a", "b"})
            mail()
            return caught.value.errno, caught.value.filename

        with pytest.raises(RuntimeError):
            refund({"id": 1, "sum": 2})
        assert refund({"sum": 2, "id": 1}, "EUR") == (2, "receipt.pdf")
        assert len(paid) == 1


async def test_an_approval_holds_only_for_the_question_that_was_shown(database):
    async with ail.AsyncRuntime(ScriptedAgent(), store=database) as ai:
        amounts = [10, 9999]

        @ai.skill(durable=True)
        async def refund():
            await ai.confirm(f"Refund {amounts.pop(0)}?")
            raise AssertionError("no one approved this amount")

        for shown in ("Refund 10?", "Refund 9999?"):
            async with anyio.create_task_group() as group:
                group.start_soon(refund)
                while not (waiting := await ai.questions.list()):
                    await anyio.sleep(0.02)
                group.cancel_scope.cancel()
            assert [question.text for question in waiting] == [shown]
            assert await ai.questions.answer(waiting[0].id, True)


def test_what_was_deleted_is_neither_brought_back_nor_run_again(database):
    with ail.Runtime(Replies("r", OSError(), "r"), store=database) as ai:

        @ai.skill(durable=True)
        def answer():
            return ai.ask("x")

        @ai.skill(durable=True)
        def payroll():
            ai.conversation(user="ada")

        with ai.context(id="c"):
            ai.ask("Hello")
            with pytest.raises(ail.AgentError):
                answer()
        ai.conversations.delete("c")
        assert (ai.resume(), ai.conversations.list()) == (["r"], [])
        with ai.context(run="january"):
            payroll()
            ai.erase_user("ada")
            with pytest.raises(ail.ConfigError, match="has been made"):
                payroll()
