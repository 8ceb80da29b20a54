"""`Runtime(cache=...)`."""

import functools
import itertools
import json
import multiprocessing
import sqlite3
import threading
from contextlib import closing

import anyio
import pytest
from support import ROOT, Replies, both, last_line
from wire import KEY, URL, completion

import ail
from ail.agents import ChatAgent, FunctionAgent, OpenAIAgent, Reply
from ail.testing import Cassette, ScriptedAgent


@pytest.fixture
def path(tmp_path):
    return tmp_path / "缓存 ?" / "cache.db"


def counting():
    numbers = itertools.count(1)
    return Replies(lambda message: f"reply {next(numbers)}")


def rows(path):
    with closing(sqlite3.connect(path)) as database:
        return [json.loads(entry) for (entry,) in database.execute("SELECT entry FROM replies")]


@both
async def test_a_rerun_is_free_and_an_edit_pays_for_itself(path):
    agent = counting()
    for prompts, expected in ("ab", "12"), ("ab", "12"), ("cb", "32"):
        async with ail.AsyncRuntime(agent, cache=path) as ai:
            assert "".join([(await ai.ask(prompt))[-1] for prompt in prompts]) == expected
    assert len(agent.sent) == 3


@both
async def test_equal_requests_in_flight_make_one_call(path):
    sent = []

    async def slow(message):
        sent.append(message)
        await anyio.sleep(0.1)
        return last_line(message)

    async with ail.AsyncRuntime(FunctionAgent(slow), cache=path) as ai:
        assert [each async for each in ai.map(ai.ask, "a b".split() * 50, limit=100)] == [
            *"ab"
        ] * 50
    assert len(sent) == 2


async def test_a_call_that_is_cancelled_or_fails_leaves_those_behind_it_to_ask(path):
    outcomes, results = iter([None, RuntimeError("down"), "fine"]), []

    async def send(message):
        outcome = next(outcomes)
        await anyio.sleep(0.05 if outcome else 60)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def ask(seconds):
        try:
            async with ai.timeout(seconds):
                results.append(await ai.ask("x"))
        except ail.AIError as error:
            results.append(type(error))

    async with ail.AsyncRuntime(FunctionAgent(send), cache=path) as ai:
        async with anyio.create_task_group() as group:
            for seconds in 0.1, 30, 30, 30:
                group.start_soon(ask, seconds)
    assert results == [ail.TimeoutError, ail.AgentError, "fine", "fine"]


@both
async def test_hits_are_traced_and_free_and_can_be_turned_off(path):
    async with ail.AsyncRuntime(counting(), cache=path) as ai:
        with ai.trace() as trace, ai.budget(calls=1) as budget:
            assert [await ai.ask("x"), await ai.ask("x")] == ["reply 1"] * 2
        assert budget.calls == 1
        assert [span.from_cache for span in trace.walk() if span.kind == "model"] == [False, True]
        assert "from the cache" in str(trace)
        assert "1 from the cache" in trace._repr_html_()
        with ai.uncached():
            assert [await ai.ask("x"), await ai.ask("y")] == ["reply 2", "reply 3"]
        assert [await ai.ask("x"), await ai.ask("y")] == ["reply 1", "reply 4"]
        assert [piece async for piece in ai.stream("x")] == ["reply 1"]


@both
async def test_votes_stay_distinct(path):
    agent = Replies("true", "false", "false", "true", "false")
    for _ in range(2):
        async with ail.AsyncRuntime(agent, cache=path) as ai, ai.context(votes=5):
            with ai.decisions() as made:
                await ai.judge("x")
        assert (made, len(agent.sent)) == ([("judge", False, 0.6)], 5)


def test_attempts_stay_distinct_and_a_block_that_failed_is_asked_again(path):
    ai = ail.Runtime(agent := counting(), cache=path)

    @ai.retry(max=3, on=ValueError)
    def wanted(last):
        if (reply := ai.ask("x")) != f"reply {last}":
            raise ValueError("no")
        return reply

    with ai:
        with pytest.raises(ValueError, match="no"):
            wanted(0)
        assert [wanted(6), wanted(6), len(agent.sent)] == ["reply 6", "reply 6", 6]


def test_a_failure_is_never_served_again(path):
    agent = Replies(RuntimeError("down"), "eh", "eh", "eh", "eh", "true")
    with ail.Runtime(agent, cache=path) as ai:
        for error in ail.AgentError, ail.ParseError:
            with pytest.raises(error):
                ai.judge("x")
        assert rows(path) == []
        assert [ai.judge("x"), ai.judge("x"), len(agent.sent)] == [True, True, 6]


@both
async def test_a_hook_that_asks_again_or_refuses_gets_a_new_reply(path):
    async def twice(call, proceed):
        return f"{(await proceed(call)).text}, {(await proceed(call)).text}"

    async def guard(call, proceed):
        if (reply := await proceed(call)).text == "reply 3":
            raise PermissionError
        return reply

    async with ail.AsyncRuntime(counting(), cache=path) as ai:
        with ai.around(twice):
            assert [await ai.ask("x"), await ai.ask("x")] == ["reply 1, reply 2"] * 2
        with ai.around(guard):
            with pytest.raises(PermissionError):
                await ai.ask("y")
            assert [await ai.ask("y"), await ai.ask("y")] == ["reply 4"] * 2


def test_a_refusal_is_not_kept(path):
    class Wary(ChatAgent):
        def complete(self, request):
            return Reply("No.", "refusal")

    with ail.Runtime(Wary(), cache=path) as ai, pytest.raises(ail.AgentError):
        ai.ask("x")
    assert rows(path) == []


def test_a_draft_that_validate_refused_is_written_anew(path):
    with ail.Runtime(ScriptedAgent(ask=["bad", "good"], validate=False), cache=path) as ai:
        with pytest.raises(ail.ValidationError):
            ai.validate(ai.ask("x"), "is good")
        assert ai.ask("x") == "good"


def test_a_job_shares_replies_and_gets_past_one_that_keeps_failing(path, tmp_path):
    agent = Replies("1", "two", "2")
    with ail.Runtime(agent, cache=path, store=tmp_path / "store.db") as ai:
        ai.ask("a")
        passes = [
            list(ai.map(lambda x: int(ai.ask(x)), ["a", "b"], job="j", return_exceptions=True))
            for _ in range(3)
        ]
    assert (passes[-1], len(agent.sent)) == ([1, 2], 3)


def test_a_users_entries_are_theirs_and_are_erased_with_them(path):
    def ask(user):
        with ai.context(user=user):
            return ai.ask("x")

    with ail.Runtime(counting(), cache=path) as ai, ail.Runtime(counting(), cache=path) as other:
        assert [ask(user)[-1] for user in ("ada", "bob", None, "ada", "bob")] == [*"12312"]
        other.erase_user("ada")
        stored = b"".join(file.read_bytes() for file in path.parent.iterdir())
        assert [each in stored for each in (b"reply 1", b"bob", b"reply 2")] == [False, False, True]
        assert [ask(user)[-1] for user in ("ada", "bob", "ada")] == [*"424"]


def test_a_reply_in_flight_is_not_kept_after_its_user_is_erased(path):
    def erase_meanwhile(message):
        (eraser := threading.Thread(target=ai.erase_user, args=["ada"])).start()
        eraser.join()
        return "secret"

    with ail.Runtime(Replies(erase_meanwhile), cache=path) as ai, ai.context(user="ada"):
        ai.ask("x")
    assert rows(path) == []


class Persona:
    def __init__(self, voice, model="m", api_key="k"):
        self._voice, self.model, self.api_key = voice, model, api_key
        self.calls, self.last = 0, ""

    def send(self, message):
        self.calls, self.last = self.calls + 1, message
        return f"{self._voice} {self.model} {self.calls}"


def closure(name):
    return lambda message: name


def test_agents_that_differ_never_share_a_reply(path):
    def named(name, message):
        return name

    functions = [lambda m: "p", lambda m: "q", closure("r"), closure("s")]
    functions += [functools.partial(named, name) for name in "tu"]
    agents = [Persona("a"), Persona("b"), Persona("a", "n"), *map(FunctionAgent, functions)]
    agents += [ail.agents.FallbackAgent(Persona(voice), Persona("z")) for voice in "cd"]
    agents += [Persona("a", api_key="rotated")]
    expected = ["a m 1", "b m 1", "a n 1", *"pqrstu", "c m 1", "d m 1", "a m 1"]
    for _ in range(2):
        with ail.Runtime(counting(), cache=path) as ai:
            assert [ai.conversation(agent=agent).ask("x") for agent in agents] == expected
    assert agents[-1].calls == 0
    for voice in "ef":
        with ail.Runtime(agent_factory=functools.partial(Persona, voice), cache=path) as ai:
            assert ai.ask("x") == f"{voice} m 1"


def test_frameworks_agents_are_told_apart_by_their_instructions(path):
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart
    from pydantic_ai.models.function import FunctionModel

    async def ask(instructions):
        model = FunctionModel(lambda sent, _: ModelResponse([TextPart(sent[0].instructions)]))
        agent = ail.agents.PydanticAIAgent(Agent(model, instructions=instructions))
        async with ail.AsyncRuntime(agent, cache=path) as ai:
            return await ai.ask("x")

    assert ["Be curt" in anyio.run(ask, each) for each in ("Be curt", "Be kind")] == [True, False]
    anyio.run(ask, "Be kind")
    assert len(rows(path)) == 2


def test_every_setting_is_part_of_the_key(path, httpx2_mock):
    route = httpx2_mock.post().mock(completion())
    agents = [{}, {"model": "n"}, {"base_url": f"{URL}/b"}, {"extra_body": {"seed": 1}}]
    contexts = [{"system": "S"}, {"model": "o"}, {"temperature": 1}, {"max_tokens": 9}]
    for options, context in [
        *itertools.product(agents, [{}]),
        *itertools.product([{}], contexts),
    ] * 2:
        agent = OpenAIAgent(**{"model": "m", "base_url": URL, "api_key": KEY} | options)
        with ail.Runtime(agent, cache=path) as ai:
            ai.conversation(**context).ask("x")
    assert route.call_count == 8


@pytest.mark.parametrize("logprobs", [None, {"true": 0.99, "false": 0.01}])
def test_what_an_agent_learns_of_its_server_costs_no_rerun(path, httpx2_mock, logprobs):
    route = httpx2_mock.post().mock(completion("true", logprobs=logprobs))
    for texts in "abc", "cba":
        with ail.Runtime(OpenAIAgent("m", URL, KEY), cache=path) as ai, ai.decisions() as made:
            assert all(ai.judge(text) for text in texts * 2)
        assert len(set(made)) == 1
    assert route.call_count == 3


def test_tools_run_again_and_a_cassette_records_every_call(path, tmp_path):
    ran = []

    def note(text: str) -> None:
        """Take a note."""
        ran.append(text)

    for agent in ScriptedAgent(act=[("note", {"text": "a"}), "Done."]), ScriptedAgent():
        with ail.Runtime(agent, cache=path) as ai:
            assert ai.conversation(tools=[note]).act("x", max_steps=2) == "Done."
    assert ran == ["a", "a"]
    with ail.Runtime(Cassette(tmp_path / "c.json", counting()), cache=path) as ai:
        assert [ai.ask("x"), ai.ask("x")] == ["reply 1", "reply 2"]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_processes_lose_no_entry(path):
    ai = ail.Runtime(agent := Replies(last_line), cache=path)

    def work(worker):
        assert all(ai.ask(f"{worker} {n}") == f"{worker} {n}" for n in range(100))

    ai.ask("first")
    fork = multiprocessing.get_context("fork").Process
    workers = [fork(target=work, args=[n % 3]) for n in range(4)]
    for worker in workers:
        worker.start()
    ai.close()
    assert [worker.join() or worker.exitcode for worker in workers] == [0] * 4
    assert (len(rows(path)), len(agent.sent)) == (301, 1)


def test_the_oldest_replies_make_room(path, monkeypatch):
    monkeypatch.setattr("ail._calls.cache.file.MAX_BYTES", 300_000)
    with ail.Runtime(Replies(lambda message: last_line(message) * 1_000), cache=path) as ai:
        for number in range(100, 500):
            ai.ask(str(number))
    kept = [int(row["reply"]["text"][:3]) for row in rows(path)]
    assert kept == list(range(kept[0], 500))
    assert 40 < len(kept) < 100
    assert path.stat().st_size < 350_000


def test_a_cache_that_cannot_be_written_costs_no_reply(path, monkeypatch, caplog):
    monkeypatch.setattr("ail._calls.cache.file.BUSY_SECONDS", 0.01)
    with ail.Runtime(counting(), cache=path) as ai, closing(sqlite3.connect(path)) as other:
        ai.ask("a")
        other.execute("BEGIN IMMEDIATE")
        assert [ai.ask(text)[-1] for text in "abb"] == [*"123"]
        with pytest.raises(ail.StoreError, match="locked"):
            ai.erase_user("ada")
    assert caplog.text.count("database is locked") == 1


def test_other_files_are_refused_and_left_whole(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("Mine. " * 100)
    with ail.Runtime(counting(), store=tmp_path / "store.db") as ai:
        ai.memory.save("a", "b")
    for bad in notes, tmp_path / "store.db", notes / "cache.db", "", True, "redis://host":
        with pytest.raises(ail.ConfigError, match="cache"):
            ail.Runtime(counting(), cache=bad)
    with pytest.raises(ail.ConfigError, match="own file"):
        ail.Runtime(counting(), cache=tmp_path / "new.db", store=tmp_path / "new.db")
    assert notes.read_text() == "Mine. " * 100
    ail.Runtime(counting(), cache=tmp_path).close()
    assert rows(tmp_path / "replies.db") == []


def test_format_1_opens(tmp_path, httpx2_mock):
    with closing(sqlite3.connect(path := tmp_path / "cache.db")) as database:
        database.executescript((ROOT / "tests/formats/cache-1.sql").read_text())
    with ail.Runtime(OpenAIAgent("m", URL, KEY), cache=path) as ai:
        assert ai.ask("Hello") == "Hi"
        assert ai.conversation(user="ada").ask("Hello") == "Hi, Ada"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(ail.ConfigError, match="newer release"):
        ail.Runtime(counting(), cache=path)
