"""A job gives what the function would give today, and pays only for what is new."""

import functools
import sys

import pytest
from support import Replies, both, last_line

import ail

GREETING = "Hello"


def wording(name):
    return f"Greet {name}"


@pytest.fixture
def agent():
    return Replies(last_line)


@pytest.fixture
def ai(agent, database):
    with ail.Runtime(agent, store=database) as runtime:
        yield runtime


def paid_for(agent):
    """The requests since the last look."""
    requests = sorted(map(last_line, agent.sent))
    agent.sent.clear()
    return requests


def versions(ai, monkeypatch):
    """For each kind of change, a function that gives version `n` of a job's function."""
    module = sys.modules[__name__]

    def body(n):
        scope = {"ai": ai}
        exec(f"def work(name): return ai.ask(name + ' is number {n}')", scope)
        return scope["work"]

    def helper(n):
        monkeypatch.setattr(module, "wording", lambda name: f"Greet {name} {n} times")
        return lambda name: ai.ask(wording(name))

    def global_prompt(n):
        monkeypatch.setattr(module, "GREETING", "Hello" * n)
        return lambda name: ai.ask(f"{GREETING} {name}")

    def held_number(n):
        return lambda name: ai.ask(f"{name} owes {n}")

    def held_list(n):
        teams = ["billing"] * n
        return lambda name: ai.ask(f"Put {name} in one of {teams}")

    def behind_a_decorator(n):
        tenant = f"tenant {n}"
        return ai.retry(max=2)(lambda name: ai.ask(f"{name} of {tenant}"))

    def behind_a_bare_wrapper(n):
        inner = functools.partial(ai.ask, f"{{name}} in room {n}")
        return lambda name: inner(name=name)

    def keyword_default(n):
        return lambda name, *, tenant=n: ai.ask(f"{name} rents flat {tenant}")

    def attribute(n):
        class Desk:
            def __call__(self, name):
                return ai.ask(f"{name} at {self.settings}")

        desk = Desk()
        desk.settings = {"floor": n}
        return desk

    def after_the_reply(n):
        return lambda name: ai.ask(f"Echo {name}") * n

    def no_model(n):
        return lambda name: name * n

    prompts = [body, helper, global_prompt, held_number, held_list, behind_a_decorator]
    return [*prompts, behind_a_bare_wrapper, keyword_default, attribute, after_the_reply, no_model]


def test_a_job_follows_any_change_and_pays_once_for_each_request(ai, agent, monkeypatch):
    names = ["Ann", "小明"]
    for version in versions(ai, monkeypatch):
        known = set()
        for n in (1, 2, 2):
            function = version(n)
            expected = list(ai.map(function, names))
            requests = set(paid_for(agent))
            results = list(ai.map(function, names, job=version.__name__))
            assert results == expected, version.__name__
            assert paid_for(agent) == sorted(requests - known), version.__name__
            known |= requests


@both
async def test_new_or_moved_rows_leave_the_others_paid_for(database):
    agent, mailed = Replies(last_line), []
    async with ail.AsyncRuntime(agent, store=database) as ai:

        @ai.tool
        async def mail(text):
            mailed.append(text)

        async def work(row):
            await mail(text := await ai.ask(row))
            return text

        rows = [f"row {n}" for n in range(50)]
        for given, new in ((rows, rows), (["top", *rows], ["top"]), (rows[::-3], [])):
            assert [result async for result in ai.map(work, given, job="j")] == given
            assert (paid_for(agent), sorted(mailed)) == (sorted(new), sorted(new))
            mailed.clear()


def test_equal_rows_each_run_their_tools_once(ai):
    keys = []

    @ai.tool
    def charge(who):
        keys.append(ai.idempotency_key)
        return ai.idempotency_key

    first = list(ai.map(charge, ["ann", "ann", "bo", "ann"], job="j"))
    assert len(set(first)) == len(keys) == 4
    again = list(ai.map(charge, ["bo", "ann", "ann", "ann", "ann"], job="j"))
    assert again[:4] == [first[2], first[0], first[1], first[3]]
    assert len(set(again)) == len(keys) == 5


def test_a_tool_runs_again_only_for_other_arguments(ai):
    calls = []

    @ai.tool
    def record(what, value):
        calls.append((what, value))
        return value

    def run(rate):
        def work(amount):
            return record("seen", amount), record("taxed", amount * rate), record("done", amount)

        calls.clear()
        return list(ai.map(work, [10], job="j"))

    assert (run(2), len(calls)) == ([(10, 20, 10)], 3)
    assert (run(3), calls) == ([(10, 30, 10)], [("taxed", 30)])
    assert (run(3), calls) == ([(10, 30, 10)], [])


def test_a_step_added_before_a_finished_tool_does_not_repeat_it(ai, agent):
    paid = []
    pay = ai.tool(paid.append)

    def run(is_checked):
        def work(order):
            if is_checked:
                ai.ask(f"Check {order}")
            pay(order)

        list(ai.map(work, ["A1"], job="j"))

    run(False), run(True)
    assert (paid, paid_for(agent)) == (["A1"], ["Check A1"])


def test_users_never_get_each_others_results(ai):
    looked_up = []

    @ai.tool
    def balance(month):
        looked_up.append(ai.user)
        return f"{ai.user}'s {month}"

    def inside(user):
        def work(month):
            with ai.context(user=user):
                return balance(month)

        return work

    for user in ("ann", "bo", "ann"):
        with ai.context(user=user):
            assert list(ai.map(balance, ["May"], job="around")) == [f"{user}'s May"]
    assert looked_up == ["ann", "bo"]
    for user in ("ann", "bo"):
        assert list(ai.map(inside(user), ["May"], job="inside")) == [f"{user}'s May"]


def test_tenants_whose_tools_share_a_name_never_get_each_others_results(database):
    looked_up = []

    def report_for(tenant):
        with ail.Runtime(
            Replies('{"tool": "sales", "args": {"month": "May"}}'), store=database
        ) as ai:

            def sales(month: str) -> str:
                looked_up.append(tenant)
                return f"{tenant}'s {month}"

            with ai.context(tools=[sales]):
                return [*ai.map(ai.act, ["Go"], job="a"), *ai.map(ai.tool(sales), ["May"], job="b")]

    for tenant in ("acme", "globex", 7, 8, "acme"):
        assert report_for(tenant) == [f"{tenant}'s May"] * 2
    assert len(looked_up) == 8


def test_a_row_that_changes_is_not_paid_for_where_its_request_does_not(ai, agent):
    agent.replies = [lambda message: f"{last_line(message)} {len(agent.sent)}"]

    def run(rows):
        return list(ai.map(lambda row: ai.ask(row[1]), enumerate(rows), limit=1, job="j"))

    first = run(["a", "poem", "poem"])
    assert run(["top", "a", "poem", "poem"])[1:] in (first, [first[0], first[2], first[1]])
    assert (len(set(first)), len(agent.sent)) == (3, 4)


def test_an_item_that_changed_a_memory_reads_what_it_read_then(ai):
    paid = []
    pay = ai.tool(paid.append)

    def work(_):
        pay(number := int(ai.memory.get("number", default="0")))
        ai.memory.save(number + 1, key="number")

    for _ in range(2):
        list(ai.map(work, [1], job="j"))
    assert paid == [0]


def test_the_same_words_to_another_system_text_or_history_are_another_request(ai, agent):
    agent.replies = [lambda message: "Paris" if "France" in message else "Rome"]
    for country, city in (("France", "Paris"), ("Italy", "Rome")):
        with ai.context(system=f"You are in {country}."):
            assert list(ai.map(ai.ask, ["Capital?"], job="system")) == [city]
        with ai.context() as chat:
            chat.remember(f"We are in {country}.")
            assert list(ai.map(ai.ask, ["Capital?"], job="history")) == [city]


def test_a_job_reads_memory_as_it_is_now(ai):
    with ai.context(user="ann"):
        for city in ("Oslo", "Lima"):
            ai.memory.save(city, key="city")
            assert list(ai.map(ai.memory.get, ["city"], job="j")) == [city]


def test_a_failed_item_goes_on_without_repeating_its_tools(ai, agent):
    paid, agent.replies = [], ["Hm."]
    pay = ai.tool(paid.append)

    def work(order):
        pay(order)
        return ai.judge(f"Is {order} late?")

    with pytest.raises(ail.ParseError):
        list(ai.map(work, ["A1"], job="j"))
    agent.replies = ["true"]
    assert (list(ai.map(work, ["A1"], job="j")), paid) == ([True], ["A1"])
