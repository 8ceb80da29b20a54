"""Once `erase_user` has returned, nothing that was begun before it is stored."""

import pytest
from faults import Gate, everything_in, in_background, until
from support import Replies, last_line, python

import ail

ADA = "ada-lovelace"


class Embedder:
    name = "gated"

    def __init__(self, gate):
        self.gate = gate

    def embed(self, texts):
        self.gate()
        return [[1.0, 0.0] for _ in texts]


def work_in_flight(ai, gate, effects):
    """Functions that each reach the gate once, with a private word that bears their name."""

    @ai.tool
    def hold(word):
        gate()
        return word

    @ai.tool
    def mail():
        effects.append("mail")

    @ai.skill(durable=True)
    def asking(word):
        return ai.ask(f"wait {word}"), mail()

    @ai.skill(durable=True)
    def holding(word):
        return hold(word), mail()

    @ai.skill(durable=True)
    def pausing(word):
        gate()
        return ai.confirm(word)

    def first_call(word):
        with ai.context(user=ADA, id="first"):
            ai.ask(f"wait {word}")

    def later_call(word):
        with ai.context(user=ADA, id="later"):
            ai.ask(word)
            ai.ask(f"wait {word}")

    def retry_attempt(word):
        with ai.context(user=ADA, id="retry"):
            for attempt in ai.retry():
                with attempt:
                    ai.ask(word)
                    gate()

    def stream(word):
        with ai.context(user=ADA, id="stream"):
            list(ai.stream(f"wait {word}"))

    def half_read_stream(word):
        with ai.context(user=ADA, id="half"):
            for _ in ai.stream(word):
                gate()

    def memory(word):
        with ai.context(user=ADA):
            ai.memory.save(word, key="note")

    def run_in_a_call(word):
        with ai.context(user=ADA, id="run"):
            asking(word)

    def named_run_in_a_tool(word):
        with ai.context(user=ADA, run="once"):
            holding(word)

    def run_before_a_question(word):
        with ai.context(user=ADA):
            pausing(word)

    def job(word):
        with ai.context(user=ADA), ai.budget(calls=10):
            list(ai.map(ai.ask, [f"wait {word}", word], limit=1, job="own"))

    def job_of_no_user(word):
        def visit(_):
            with ai.context(user=ADA):
                return ai.ask(f"wait {word}")

        list(ai.map(visit, [1], job="everyone"))

    calls = [first_call, later_call, retry_attempt, stream, half_read_stream, memory]
    return [*calls, run_in_a_call, named_run_in_a_tool, run_before_a_question, job, job_of_no_user]


@pytest.mark.parametrize("eraser", ["the same runtime", "another process"])
def test_work_in_flight_stores_nothing_and_says_why(database, eraser):
    gate, effects = Gate(), []

    def reply(message):
        if (text := last_line(message)).startswith("wait"):
            gate()
        return text

    with ail.Runtime(Replies(reply), store=database, embedder=Embedder(gate)) as ai:

        def chat(user, text):
            with ai.context(user=user, id="first"):
                ai.ask(text)
            return [message.content for message in ai.conversations.read("first", user=user)]

        flying = {
            work.__name__: in_background(work, f"private-{work.__name__}.")
            for work in work_in_flight(ai, gate, effects)
        }
        bystander = in_background(chat, "bob", "wait for me")
        gate.wait_for(len(flying) + 1)
        if eraser == "the same runtime":
            ai.erase_user(ADA)
        else:
            python(f"""
                import ail
                with ail.Runtime(ail.agents.FunctionAgent(str), store={database!r}) as ai:
                    ai.erase_user({ADA!r})
            """)
        gate.open()
        errors = {name: future.exception(20) for name, future in flying.items()}
        assert bystander.result(20) == ["wait for me"] * 2
        left = everything_in(database)
        assert [name for name in flying if f"private-{name}." in left] == []
        assert (ADA in left, effects, ai.resume()) == (False, [], [])
        assert {
            name: error
            for name, error in errors.items()
            if not (isinstance(error, ail.AIError) and "erased" in str(error))
        } == {}
        assert chat(ADA, "A new start") == ["A new start"] * 2


def test_a_run_that_waits_for_an_answer_ends_with_its_user(database):
    with ail.Runtime(Replies(""), store=database) as ai:

        @ai.skill(durable=True)
        def refund(order):
            ai.confirm(f"Refund {order}?")

        def call():
            with ai.context(user=ADA):
                refund("private-order")

        waiting = in_background(call)
        until(lambda: ai.questions.list(ADA))
        ai.erase_user(ADA)
        assert isinstance(waiting.exception(20), ail.AIError)
        assert (ai.questions.list(ADA), ai.runs.list(user=ADA)) == ([], [])
        assert "private-order" not in everything_in(database)


def test_a_user_who_comes_back_is_stored_and_can_be_erased_again(database):
    gate = Gate()
    with ail.Runtime(Replies(lambda _: gate() or "ok"), store=database) as ai:

        def chat():
            with ai.context(user=ADA, id="c"):
                ai.ask("Hello")

        ai.erase_user(ADA)
        second_life = in_background(chat)
        gate.wait_for()
        ai.erase_user(ADA)
        gate.open()
        assert isinstance(second_life.exception(20), ail.StoreError)
        chat()
        assert len(ai.conversations.read("c", user=ADA)) == 2
