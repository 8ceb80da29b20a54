"""Approval across requests: runs that stop at a question, and a request's own tools."""

import asyncio
import functools
import json
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from types import SimpleNamespace

import pytest

import ail
from ail.testing import ScriptedAgent


def model(call):
    """Refunds each order in the user's message in turn."""
    asked = max(at for at, m in enumerate(call.messages) if "Refund " in m.content)
    orders = call.messages[asked].content.split("Refund ")[1].split("\n")[0].split()
    done = sum(m.role == "tool" for m in call.messages[asked:])
    return ("refund", {"order": orders[done]}) if done < len(orders) else "Done."


@pytest.fixture
def worker(database):
    """Makes runtimes that share only a store, as processes would."""
    made, paid = [], []

    def make():
        made.append(ai := ail.Runtime(agent := ScriptedAgent(act=model), store=database))

        def refund(account: str, order: str) -> date:
            """Refund an order."""
            paid.append((account, order))
            return date(2027, 1, 4)

        @ai.skill(durable=True)
        def turn(text: str) -> str:
            return str(ai.act(text, max_steps=5))

        def request(user="ada", **options):
            tools = [ail.Tool(functools.partial(refund, account=user), confirm=True)]
            return ai.context(user=user, tools=tools, **{"wait": False} | options)

        return SimpleNamespace(ai=ai, agent=agent, turn=turn, request=request, paid=paid)

    yield make
    for ai in made:
        ai.close()


def stopped(function, *args, **kwargs):
    with pytest.raises(ail.WaitingError) as caught:
        function(*args, **kwargs)
    return caught.value.question


def test_an_answer_in_another_worker_carries_the_run_on(worker):
    one, two = worker(), worker()
    with one.request(id="chat"):
        question = stopped(one.turn, "Refund A17")
        assert stopped(one.turn, "Refund A17").to_dict() == question.to_dict()
    id, _, text = question
    assert json.loads(json.dumps(question.to_dict())) == {
        "id": id,
        "kind": "confirm",
        "text": text,
        "tool": "refund",
        "args": {"order": "A17"},
        "run": one.ai.runs.list(user="ada")[0].id,
        "conversation": "chat",
    }
    assert [q.to_dict() for q in two.ai.questions.list(user="ada")] == [question.to_dict()]
    assert pickle.loads(pickle.dumps(ail.WaitingError(question))).question.tool == "refund"
    with two.request():
        assert two.ai.questions.answer(id, True)
        assert not two.ai.questions.answer(id, True)
    assert two.paid == [("ada", "A17")]
    assert [w.ai.runs.result(question.run, user="ada") for w in (one, two, one)] == ["Done."] * 3
    assert (len(one.agent.calls), len(two.agent.calls)) == (1, 1)
    assert [m.content for m in one.ai.conversations.read("chat", user="ada")].count("Done.") == 1
    with one.request(id="chat"):  # it has been received, so this is a new request
        assert stopped(one.turn, "Refund A17").run != question.run


@pytest.mark.parametrize("user", ["bob", None])
def test_a_run_is_its_users_alone(worker, user):
    desk = worker()
    with desk.request():
        question = stopped(desk.turn, "Refund A17")
    for _ in ("open", "finished"):
        with pytest.raises(ail.MissingKeyError):
            desk.ai.runs.result(question.run, user=user)
        assert not desk.ai.questions.answer(question.id, True, user=user)
        with desk.request():
            desk.ai.questions.answer(question.id, True)


def test_a_refusal_keeps_the_refund_that_was_made(worker):
    desk = worker()
    with desk.request(id="chat"):
        first = stopped(desk.turn, "Refund A17 B22")
        desk.ai.questions.answer(first.id, True)
        second = stopped(desk.ai.runs.result, first.run)
        desk.ai.questions.answer(second.id, False)
        for _ in range(2):
            with pytest.raises(ail.CancelError, match="B22") as caught:
                desk.ai.runs.result(first.run)
            call = caught.value.calls[0]
            assert (call.name, call.args, call.result) == ("refund", first.args, date(2027, 1, 4))
    assert desk.paid == [("ada", "A17")]
    turns = desk.ai.conversations.read("chat", user="ada")
    assert sum("2027-01-04" in m.content for m in turns) == 1


def test_an_answer_stands_where_the_run_cannot_go_on(worker, database, caplog):
    desk = worker()
    with desk.request():
        one, two = (stopped(desk.turn, f"Refund {order}") for order in ("A17", "B22"))
    with ail.Runtime(ScriptedAgent(), store=database) as bare:
        assert bare.questions.answer(one.id, True, user="ada")
        with pytest.raises(ail.ConfigError, match="lacks its durable skill"):
            bare.runs.result(one.run, user="ada")
    assert not caplog.text
    assert desk.ai.questions.answer(two.id, True, user="ada")  # with no tools
    assert "began with the tool refund" in caplog.text
    assert desk.paid == []
    with desk.request():
        assert [desk.ai.runs.result(each.run) for each in (one, two)] == ["Done."] * 2
    assert len(desk.paid) == 2


def test_a_run_that_waits_is_left_to_its_caller(worker):
    one, two = worker(), worker()

    def call():
        with one.request(wait=True):
            return one.turn("Refund A17")

    with ThreadPoolExecutor() as pool, two.request():
        result = pool.submit(call)
        while not (waiting := two.ai.questions.list()):
            time.sleep(0.01)
        assert stopped(two.turn, "Refund A17") == waiting[0]
        two.ai.questions.answer(waiting[0].id, True)
        assert two.ai.runs.result(waiting[0].run) == result.result() == "Done."
    assert (len(one.paid), two.agent.calls) == (1, [])


@pytest.mark.parametrize("then", ["return", "raise", "go on"])
@pytest.mark.parametrize("is_in_tool", [False, True])
def test_catching_the_error_changes_nothing(database, then, is_in_tool):
    done = []
    with ail.Runtime(ScriptedAgent(), store=database) as ai:
        pay = ai.tool(functools.partial(done.append, "paid"))

        def careless() -> str:
            try:
                return ai.ask_user("Which?")
            except ail.WaitingError:
                if then == "raise":
                    raise ail.CancelError("no") from None
                return pay() if then == "go on" else "none"

        ask = ai.tool(careless) if is_in_tool else careless

        @ai.skill(durable=True)
        def work() -> str:
            return ask()

        with ai.context(wait=False):
            question = stopped(work)
        assert (question.kind, question.tool, question.args) == ("ask_user", None, None)
        ai.questions.answer(question.id, "this")
        assert (ai.runs.result(question.run), done) == ("this", [])


def test_stopping_cuts_no_tool_short_and_repeats_none(database):
    started = []

    async def main():
        async with ail.AsyncRuntime(ScriptedAgent(), store=database) as ai:

            @ai.tool
            async def slow(fails: bool) -> None:
                started.append(fails)
                await asyncio.sleep(0.3)
                if fails:
                    raise ail.ToolError("no")

            async def tried():
                with pytest.raises(ail.ToolError):
                    await slow(True)

            @ai.skill(durable=True)
            async def work() -> str:
                async with ai.parallel() as p:
                    p.task(slow, False), p.task(tried)
                    p.task(ai.confirm, "One?"), p.task(ai.confirm, "Two?")
                return "both"

            async with ai.context(wait=False):
                with pytest.raises(ail.WaitingError) as caught:
                    await work()
            for question in await ai.questions.list():
                await ai.questions.answer(question.id, True)
            assert await ai.runs.list() == []
            return await ai.runs.result(caught.value.question.run)

    assert (asyncio.run(main()), sorted(started)) == ("both", [False, True])


@pytest.mark.parametrize("streams", [False, True])
def test_each_call_of_a_round_is_made_once_and_as_soon_as_it_is_approved(database, streams):
    done = []

    async def refund(order: str) -> None:
        done.append(order)
        await asyncio.sleep(0.1)

    def note() -> None:
        done.append(ai.ask_user("Why?"))

    round = [("refund", {"order": "A17"}), ("note", {}), ("refund", {"order": "B22"})]
    with ail.Runtime(ScriptedAgent(act=iter([round])), store=database) as ai:

        @ai.skill(durable=True)
        def turn() -> None:
            list(ai.stream("Go", max_steps=3)) if streams else ai.act("Go", max_steps=3)

        with ai.context(tools=[ail.Tool(refund, confirm=True), note], wait=False):
            run, seen = stopped(turn).run, []
            for answer in (True, "late", False):
                ai.questions.answer(ai.questions.list()[0].id, answer)
                seen.append(list(done))
            assert seen == [["A17"], ["A17", "late"], ["A17", "late"]]
            with pytest.raises(ail.CancelError) as caught:
                ai.runs.result(run)
    assert [call.name for call in caught.value.calls] == ["refund", "note"]


def test_a_question_that_cannot_be_carried_on_says_what_to_do(database):
    with ail.Runtime(ScriptedAgent(), store=database) as ai, ai.context(wait=False):
        with pytest.raises(ail.ConfigError, match="durable=True"):
            ai.confirm("Go?")
        with pytest.raises(ail.ConfigError, match="outside any job"):
            list(ai.map(ai.confirm, ["Go?"], job="j"))
        with pytest.raises(ail.ConfigError, match="True or False"):
            ai.conversation(wait="no")


def transfer(database: "Unknown", account: str, amount: int, **more) -> str:  # noqa: F821
    """Move money."""
    return f"{account} {amount}"


@pytest.mark.parametrize(
    "bind",
    [
        lambda f: functools.partial(f, None, "ada"),
        lambda f: functools.partial(f, database=None, account="ada"),
        lambda f: functools.update_wrapper(functools.partial(f, None, account="ada"), f),
        lambda f: ail.Tool(functools.partial(f, None, account="ada"), name="transfer"),
    ],
)
def test_a_partial_hides_what_it_binds_and_keeps_its_confirmation(bind):
    script = [("transfer", {"amount": 5, "account": "bob"}), ("transfer", {"amount": 5}), "Done."]
    ai = ail.Runtime(agent := ScriptedAgent(act=script, confirm=True))
    offered = []

    def note(call, proceed):
        offered.extend(call.request.tools if call.kind == "model" else ())
        return proceed(call)

    with ai.context(tools=[bind(ai.tool(transfer, confirm=True))]), ai.around(note):
        result = ai.act("Pay", max_steps=4)
    assert [call.result for call in result.calls if not call.error] == ["ada 5"]
    assert len(agent.ui.asked) == 1
    name, description, parameters = offered[0]
    assert (name, description, [*parameters["properties"]]) == (
        "transfer",
        "Move money.",
        ["amount"],
    )


def test_a_tool_is_its_contexts_alone_and_never_loses_its_confirmation():
    ai = ail.Runtime(ScriptedAgent(act=("pay", {}), confirm=False))
    tool = ail.Tool(pay := lambda: 1 / 0, name="pay", confirm=True)
    with ai.context(tools=[tool]), pytest.raises(ail.CancelError):
        ai.act("Pay")
    with pytest.raises(ail.ConfigError, match="no tools"):
        ai.act("Pay")
    with pytest.raises(ail.ConfigError, match="Two tools"):
        ai.conversation(tools=[ail.Tool(pay, name="pay"), tool])


def test_a_run_that_is_given_up_tells_its_chat_what_it_had_done(worker):
    one = worker()
    with one.request(id="chat"):
        one.ai.questions.answer(stopped(one.turn, "Refund A17 B22").id, True)
        (question,) = one.ai.questions.list()
        assert one.ai.runs.cancel(question.run)
    (note,) = one.ai.conversations.read("chat", user="ada")
    assert 'refund({"order": "A17"}) returned:' in note.content
    assert "2027-01-04" in note.content
    assert "B22" not in note.content


def test_a_chat_of_durable_turns_is_compacted(database):
    agent = ScriptedAgent(ask=lambda call: "word " * 200, compact=lambda call: "Earlier talk.")
    with ail.Runtime(agent, store=database) as ai:

        @ai.skill(durable=True)
        def turn(text: str) -> str:
            return ai.ask(text)

        for number in range(12):
            with ai.context(id="chat", compact_at=1_000) as chat:
                turn(f"Message {number}")
                assert sum(len(each.content) for each in chat.history) < 6_000
        said = [each.content for each in ai.conversations.read("chat") if each.role == "user"]
        assert said == [f"Message {number}" for number in range(12)]
