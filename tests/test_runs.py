"""If the caller did not get the result, the same call joins the same run, until it is given up."""

import dataclasses
import datetime
import json
import threading
from zoneinfo import ZoneInfo

import anyio
import pytest
from faults import Gate, in_background, until
from support import Replies, both, contents, last_line

import ail


@pytest.fixture
def ai(database):
    with ail.Runtime(Replies(last_line), store=database) as runtime:
        yield runtime


@pytest.fixture
def keys():
    return []


@pytest.fixture
def pay(ai, keys):
    @ai.tool
    def pay():
        keys.append(ai.idempotency_key)

    return pay


def under(ai, user, function, *args):
    with ai.context(user=user):
        return function(*args)


def test_any_exception_leaves_the_run_for_the_same_call_to_join(ai, pay, keys):
    failures = []

    def fail():
        if failures:
            raise failures.pop()

    notify = ai.tool(fail)

    @ai.skill(durable=True)
    def refund(is_in_a_tool):
        pay()
        notify() if is_in_a_tool else fail()
        return "done"

    errors = [json.JSONDecodeError("a gateway's page", "<html>", 0), ValueError(), KeyError("id")]
    errors += [TypeError(), ail.ToolError("no"), ail.ValidationError("weak"), AssertionError()]
    for error in errors:
        for is_in_a_tool in (True, False):
            keys.clear()
            failures += [error, error]
            for _ in range(2):
                with pytest.raises(type(error)):
                    refund(is_in_a_tool)
            assert (refund(is_in_a_tool), len(keys)) == ("done", 1), repr(error)


@both
async def test_an_unreadable_reply_is_asked_for_again_and_nothing_else_is(database):
    paid, verdict = [], ["Hm."]
    agent = Replies("Sorry!", lambda _: verdict[0])
    async with ail.AsyncRuntime(agent, store=database) as ai, ai.context(id="c") as chat:
        pay = ai.tool(paid.append)

        @ai.skill(durable=True)
        async def refund():
            apology = await ai.ask("Apologise")
            pay(apology)
            return await ai.judge("Is it settled?")

        with pytest.raises(ail.ParseError):
            await refund()
        assert contents(chat) == []
        verdict[0] = "true"
        assert (await refund(), paid) == (True, ["Sorry!"])
        assert contents(chat)[:2] == ["Apologise", "Sorry!"]
        assert contents(chat).count("Apologise") == 1


@pytest.mark.parametrize("id", [None, "chat"])
def test_a_run_is_joined_whatever_was_said_before_it(ai, pay, keys, id):
    outages = [ConnectionError()]

    @ai.skill(durable=True)
    def refund(order):
        pay()
        text = ai.ask(f"Apologise for {order}")
        if outages:
            raise outages.pop()
        return text

    def visit(greeting):
        with ai.context(user="ann", id=id) as chat:
            ai.ask(greeting)
            return refund("A1"), contents(chat)[-4:]

    with pytest.raises(ConnectionError):
        visit("Good morning")
    assert visit("你好") == ("Apologise for A1", ["你好"] * 2 + ["Apologise for A1"] * 2)
    assert len(keys) == 1


def test_another_user_or_other_arguments_make_another_run(ai, pay, keys):
    @ai.skill(durable=True)
    def refund(order):
        pay()
        raise ConnectionError

    for user, order in [("ann", 1), ("bo", 1), ("ann", "1"), ("ann", True)] * 2:
        with pytest.raises(ConnectionError):
            under(ai, user, refund, order)
    assert len(keys) == len(set(keys)) == 4


def test_a_refusal_ends_the_run(ai, pay, keys):
    @ai.skill(durable=True)
    def refund():
        pay()
        ai.confirm("Go on?")

    for count in (1, 2):
        call = in_background(under, ai, "ann", refund)
        (question,) = until(lambda: ai.questions.list("ann"))
        ai.questions.answer(question.id, False, user="ann")
        assert isinstance(call.exception(20), ail.CancelError)
        assert (len(set(keys)), ai.runs.list(user="ann")) == (count, [])


def test_a_run_that_has_timed_out_starts_no_further_tool(ai, pay, keys):
    gate, has_left = Gate(), threading.Event()

    @ai.skill(durable=True)
    def refund():
        try:
            gate()
            pay()
        finally:
            has_left.set()

    with pytest.raises(ail.TimeoutError), ai.timeout(0.5):
        refund()
    gate.open()
    assert (has_left.wait(20), keys) == (True, [])
    refund()
    assert (len(keys), ai.resume()) == (1, [])


def test_equal_items_of_a_map_are_separate_runs(ai, pay, keys):
    together = threading.Barrier(3)

    @ai.skill(durable=True)
    def bill(customer):
        together.wait(10)
        pay()

    list(ai.map(bill, ["ann"] * 3))
    assert len(set(keys)) == 3


def test_equal_items_of_a_map_each_join_their_own_run(ai, pay, keys):
    is_down = True

    @ai.skill(durable=True)
    def bill(customer):
        pay()
        if is_down:
            raise ConnectionError

    list(ai.map(bill, ["ann"] * 3, limit=1, return_exceptions=True))
    is_down = False
    list(ai.map(bill, ["ann"] * 3))
    assert (len(keys), len(set(keys)), ai.resume()) == (3, 3, [])


def test_runs_that_wait_for_a_person_leave_threads_for_the_others(database, monkeypatch):
    monkeypatch.setattr("ail._concurrency.execution.THREADS_PER_OWNER", 3)
    is_down = True
    with ail.Runtime(Replies(""), store=database) as ai:

        @ai.skill(durable=True)
        def refund(order):
            if is_down:
                raise ConnectionError
            ai.confirm(f"Refund {order}?")
            return order

        for order in range(7):
            with pytest.raises(ConnectionError):
                under(ai, "ann", refund, order)
        is_down = False
        resumed = in_background(ai.resume)
        until(lambda: len(ai.questions.list("ann")) == 7, seconds=10)
        for question in ai.questions.list("ann"):
            ai.questions.answer(question.id, True, user="ann")
        assert sorted(resumed.result(20)) == list(range(7))


@dataclasses.dataclass
class Meeting:
    start: datetime.datetime


def test_a_zoned_time_keeps_its_zone(ai):
    @ai.skill(durable=True)
    def echo(value):
        return value

    twice = datetime.datetime(2027, 11, 7, 1, 30, tzinfo=ZoneInfo("America/New_York"))
    fixed = twice.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=8)))
    for start in (twice, twice.replace(fold=1), fixed, twice.replace(tzinfo=None)):
        for back in (echo(start), echo({"at": [start]})["at"][0], echo(Meeting(start)).start):
            assert back.isoformat() == start.isoformat()
            summer = datetime.timedelta(days=200)
            assert (back + summer).isoformat() == (start + summer).isoformat()


@both
async def test_unfinished_runs_are_listed_and_can_be_given_up(database):
    keys, is_down = [], True
    async with ail.AsyncRuntime(Replies(""), store=database) as ai:

        @ai.tool
        async def pay():
            keys.append(ai.idempotency_key)

        @ai.skill(durable=True)
        async def refund(order):
            await pay()
            if is_down:
                raise ConnectionError
            return order

        places = [{"user": "ann", "id": "c"}, {"user": "bo"}, {"user": "ann", "run": "once"}]
        for order, place in enumerate(places):
            with pytest.raises(ConnectionError):
                async with ai.context(**place):
                    await refund(order)
        first, second = await ai.runs.list(user="ann")
        assert [(r.user, r.conversation, r.name, r.running) for r in (first, second)] == [
            ("ann", "c", None, False),
            ("ann", None, "once", False),
        ]
        assert first.skill.endswith("refund")
        assert first.started <= second.started
        assert await ai.runs.cancel(first.id, user="bo") is False
        assert await ai.runs.cancel("no such run", user="ann") is False
        async with ai.context(user="ann"):
            assert await ai.runs.list() == [first, second]
            assert [await ai.runs.cancel(first.id), await ai.runs.cancel(first.id)] == [True, False]
            assert await ai.runs.cancel(second.id)
            assert await ai.runs.list() == []
            with pytest.raises(ail.ConfigError):
                await ai.runs.list(user="bo")
        is_down = False
        assert (await ai.resume(), len(keys)) == ([1], 3)
        for order in (0, 2):
            async with ai.context(**places[order]):
                assert await refund(order) == order
        assert len(set(keys)) == 5


@pytest.mark.parametrize("place", ["plain code", "a tool", "a question"])
def test_a_run_given_up_by_another_worker_starts_no_further_tool(ai, database, pay, keys, place):
    gate = Gate()

    @ai.tool
    def hold():
        gate()

    @ai.skill(durable=True)
    def refund():
        {"plain code": gate, "a tool": hold, "a question": lambda: ai.confirm("Sure?")}[place]()
        pay()

    call = in_background(under, ai, "ann", refund)
    with ail.Runtime(Replies(""), store=database) as desk:
        until(lambda: gate.arrivals or desk.questions.list("ann"))
        (run,) = desk.runs.list(user="ann")
        assert (run.running, desk.runs.cancel(run.id, user="ann")) == (True, True)
        assert desk.questions.list("ann") == []
    gate.open()
    assert isinstance(call.exception(20), ail.CancelError)
    assert (keys, ai.runs.list(user="ann"), ai.resume()) == ([], [], [])


async def test_callers_that_joined_a_run_are_all_told_that_it_was_given_up(database):
    async with ail.AsyncRuntime(Replies(""), store=database) as ai, ai.context(user="ann"):

        @ai.skill(durable=True)
        async def refund():
            await ai.confirm("Sure?")

        async def call():
            with pytest.raises(ail.CancelError):
                await refund()

        with anyio.fail_after(10):
            async with anyio.create_task_group() as group:
                group.start_soon(call)
                while not await ai.questions.list():
                    await anyio.sleep(0.01)
                group.start_soon(call)
                await anyio.sleep(0.5)
                (run,) = await ai.runs.list()
                await ai.runs.cancel(run.id)
        assert await ai.runs.list() == []


def test_what_was_done_about_a_failure_neither_repeats_nor_blocks_the_next_try(ai):
    done, outages = [], [ConnectionError()]

    @ai.tool
    def do(what):
        if what == "ship" and outages:
            raise outages.pop()
        done.append((what, ai.idempotency_key))

    @ai.skill(durable=True)
    def order():
        try:
            do("ship")
        except ConnectionError:
            do("warn")
            raise
        do("bill"), do("warn")

    with pytest.raises(ConnectionError):
        order()
    order()
    assert [what for what, _ in done] == ["warn", "ship", "bill"]
    assert len({key for _, key in done}) == 3


@pytest.mark.parametrize("block", ["map", "parallel"])
def test_a_result_that_its_block_never_gave_is_joined(ai, pay, keys, block):
    outages = [ConnectionError()]

    @ai.skill(durable=True)
    def bill(_):
        pay()
        return len(keys)

    def work(row):
        if row == "last" and outages:
            until(lambda: len(keys) == 2 and not ai.runs.list())
            raise outages.pop()
        return row if row == "last" else bill("ann")

    def run():
        if block == "map":
            return list(ai.map(work, ["last", 1, 2]))
        with ai.parallel() as group:
            for row in ("last", 1, 2):
                group.task(work, row)
        return group.results

    with pytest.raises(ConnectionError):
        run()
    assert (run()[0], len(keys)) == ("last", 2)
    assert (run()[0], len(set(keys))) == ("last", 4)


def test_a_call_made_after_resume_gets_the_result_once(ai, pay, keys):
    outages = [ConnectionError()]

    @ai.skill(durable=True)
    def refund():
        pay()
        if outages:
            raise outages.pop()
        return len(keys)

    with pytest.raises(ConnectionError):
        refund()
    assert (ai.resume(), refund(), refund()) == ([1], 1, 2)


def test_workers_that_call_one_after_the_other_make_separate_runs(database):
    keys = []

    def worker():
        ai = ail.Runtime(Replies(""), store=database)
        pay = ai.tool(keys.append)

        @ai.skill(durable=True)
        def refund():
            pay("paid")

        return ai, refund

    (one, first), (two, second) = worker(), worker()
    with one, two:
        first(), second(), first()
    assert len(keys) == 3


def test_the_turns_of_a_run_in_a_rejected_attempt_are_not_stored(ai):
    @ai.skill(durable=True)
    def draft(number):
        return ai.ask(f"draft {number}")

    with ai.context(id="c"):
        for attempt in ai.retry():
            with attempt:
                if draft(attempt.number) == "draft 1":
                    raise ail.ValidationError
    assert [message.content for message in ai.conversations.read("c")] == ["draft 2"] * 2
