"""`act` and `stream` with tools: concurrent, typed, long, and never forgetting an effect."""

import asyncio
import dataclasses
import itertools
import json
import re
import threading
import time

import anyio
import pytest
from support import Replies, both, contents

import ail
import ail.testing
from ail.agents import ChatAgent, Reply, ToolCall


class Model(ChatAgent):
    """Gives its steps in turn: text, or a list of an optional text and `(tool, args)` calls."""

    features = frozenset({"tools", "schema", "attachments"})

    def __init__(self, *steps, window=None):
        self.steps, self.window, self.requests, self.summaries = list(steps), window, [], 0

    def complete(self, request):
        if self.window and sum(len(m.content) for m in request.messages) > 4 * self.window:
            raise ail.ContextOverflowError("too long")
        if request.operation == "compact":
            self.summaries += 1
            return Reply("Some pages were read.")
        self.requests.append(request)
        if isinstance(step := self.steps.pop(0), BaseException):
            raise step
        parts = [step] if isinstance(step, str) else step
        calls = [
            ToolCall(f"c{len(self.requests)}-{at}", part[0], json.dumps(part[1]))
            for at, part in enumerate(parts)
            if not isinstance(part, str)
        ]
        return Reply("".join(p for p in parts if isinstance(p, str)), tool_calls=tuple(calls))

    def complete_streaming(self, request, emit):
        reply = self.complete(request)
        for piece in re.findall(".{1,4}", reply.text, re.DOTALL):
            emit(piece)
        return reply


def add(a: int, b: int = 1) -> int:
    return a + b


def roles(messages):
    return [message.role for message in messages]


def joined(items):
    """A stream's items, with neighbouring pieces of text as one."""
    whole = []
    for item in items:
        if isinstance(item, str) and whole and isinstance(whole[-1], str):
            whole[-1] += item
        else:
            whole.append(item)
    return whole


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def refund(refunds):
    def refund(order: str) -> str:
        refunds.append(order)
        return f"refunded {order}"

    return refund


REFUND = [("refund", {"order": "A17"})]


@both
async def test_a_stream_yields_text_and_tools_in_their_places(store):
    model = Model(["Let me add <these>.", ("add", {"a": 1}), ("add", {"a": 2})], "Two and three.")
    async with ail.AsyncRuntime(model, store=store) as ai:
        async with ai.context(tools=[add], id=store and "c") as chat:
            items = joined([item async for item in ai.stream("Add", max_steps=3)])
    assert (items[0], items[-1]) == ("Let me add <these>.", "Two and three.")
    assert [item for item in items if isinstance(item, ail.ToolStarted)] == [
        ("add", {"a": 1}, "c1-1"),
        ("add", {"a": 2}, "c1-2"),
    ]
    assert [item.result for item in items if isinstance(item, ail.ToolFinished)] == [2, 3]
    assert contents(chat) == ["Add", "Let me add <these>.", "2", "3", "Two and three."]


@both
async def test_a_call_written_as_text_runs_and_is_not_shown():
    written = 'Let me check.\n<tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call>'
    for agent, said in (
        (Model(written, "It is [2] < 3"), ["Let me check.\n"]),
        (Model('{"name": "add", "arguments": {"a": 1}}', "It is [2] < 3"), []),
        (Replies('{"tool": "add", "args": {"a": 1}}', '{"answer": "It is [2] < 3"}'), []),
    ):
        chat = ail.AsyncRuntime(agent).conversation(tools=[add])
        items = joined([item async for item in chat.stream("Add", max_steps=2)])
        assert [item for item in items if isinstance(item, str)] == [*said, "It is [2] < 3"]
        assert items[-2].result == 2


def test_each_turn_extends_the_request_before_it_and_has_no_role_line():
    model = Model([("add", {"a": 1})], "Two.", "Yes.", [("add", {"a": 2})])
    chat = ail.Runtime(model).conversation("Be brief.", tools=[add])
    chat.act("Add", max_steps=2), chat.act("Sure?")
    assert (chat.act("Again"), roles(chat.history)[-3:]) == ("3", ["user", "assistant", "tool"])
    sent = [request.messages for request in model.requests]
    assert all(later[: len(earlier)] == earlier for earlier, later in itertools.pairwise(sent))
    assert "autonomous" not in str(sent)


@dataclasses.dataclass
class Sum:
    total: int
    words: str


@both
async def test_a_typed_answer_costs_no_further_call_and_streams():
    steps = [[("add", {"a": 1})], '{"total": 2, "words": "one and one"}'] * 2
    chat = ail.AsyncRuntime(model := Model(*steps)).conversation(tools=[add])
    assert await chat.act("Add", max_steps=5, type=Sum) == Sum(2, "one and one")
    items = [item async for item in chat.stream("Add", max_steps=5, type=Sum)]
    assert (len(model.requests), items[-1]) == (4, Sum(2, "one and one"))
    assert len([item for item in items if isinstance(item, ail.Record)]) > 2
    assert model.requests[0].schema["required"] == ["total", "words"]


def test_a_typed_answer_is_asked_for_once_the_steps_have_run_out():
    model = Model([("add", {"a": 1})], [("add", {"a": 5})], "two", '{"value": [2]}')
    assert ail.Runtime(model).conversation(tools=[add]).act("Add", type=list[int]) == [2]
    assert "no more tools" in model.requests[1].messages[-1].content
    plain = Replies('{"tool": "add", "args": {"a": 1}}', '{"answer": {"total": "2", "words": ""}}')
    assert ail.Runtime(plain).conversation(tools=[add]).act("Add", type=Sum) == Sum(2, "")


def test_an_option_is_not_taken_for_a_placeholder():
    ai = ail.Runtime(Model())
    with pytest.raises(ail.ConfigError, match="another name"):
        ai.act("Find a {type}", type="cat")
    with pytest.raises(ail.ConfigError, match="another name"):
        ai.stream("In {max_steps} steps", max_steps=3)


@both
async def test_the_calls_of_a_round_run_together_with_results_in_order():
    ai = ail.AsyncRuntime(Model([("meet", {"n": n}) for n in range(5)], "Done."))
    async with ai.timeout(20), ai.context(tools=[gathering()]):
        assert [use.result for use in (await ai.act("Go", max_steps=2)).calls] == [0, 1, 2, 3, 4]


def gathering():
    arrived = []

    async def meet(n: int):
        arrived.append(n)
        while len(arrived) < 5:
            await anyio.sleep(0.001)
        await anyio.sleep(0.01 * (5 - n))
        return n

    return meet


def test_blocking_tools_stay_on_a_sync_callers_thread_beside_async_ones():
    has_begun = threading.Event()

    def where():
        assert has_begun.wait(10)
        return threading.get_ident()

    async def begin():
        has_begun.set()

    round = [("where", {}), ("begin", {}), ("where", {})]
    chat = ail.Runtime(Model(round, round)).conversation(tools=[where, begin])
    streamed = [e for e in chat.stream("Go", max_steps=1) if isinstance(e, ail.ToolFinished)]
    has_begun.clear()
    for uses in (streamed, chat.act("Go").calls):
        assert [use.result for use in uses] == [threading.get_ident(), None, threading.get_ident()]


def test_one_bad_call_gets_its_own_error_while_the_others_run():
    model = Model([("nope", {})], [("add", {"a": "x"}), ("add", {"a": 1})], "Two.")
    result = ail.Runtime(model).conversation(tools=[add]).act("Add", max_steps=2)
    assert (result, [use.result for use in result.calls]) == ("Two.", [2])
    told = [m.content for m in model.requests[-1].messages if m.role == "tool"]
    assert ("no tool 'nope'" in told[0], "arguments of add" in told[1], told[2]) == (
        True,
        True,
        "2",
    )
    chat = ail.Runtime(Model(*[[("nope", {})]] * 3)).conversation(tools=[add])
    with pytest.raises(ail.ParseError, match="no tool"):
        chat.act("Add", max_steps=9)
    assert chat.history == []


def test_a_re_ask_stays_before_the_calls_that_it_led_to():
    model = Model("", [("add", {"a": 1})], "Two.")
    ail.Runtime(model).conversation(tools=[add]).act("Add", max_steps=2)
    assert model.requests[2].messages[:4] == model.requests[1].messages


@pytest.mark.parametrize("failure", ["outage", "budget", "refusal", "crash", "timeout"])
@both
async def test_a_refund_is_not_forgotten_when_its_turn_fails(store, refund, failure):
    def crash():
        raise ZeroDivisionError("secret")

    def stall():
        time.sleep(1)

    then = {
        "outage": ail.AgentError("503"),
        "budget": "Done.",
        "refusal": [("add", {"a": 1})],
        "crash": [("crash", {})],
        "timeout": [("stall", {})],
    }[failure]
    tools = [refund, crash, stall, ail.Tool(add, confirm=True)]
    ui = ail.testing.ScriptedUI(confirm=False)
    async with ail.AsyncRuntime(Model(REFUND, then), store=store, ui=ui) as ai:
        chat = ai.conversation(id=store and "c", tools=tools)
        with pytest.raises((ail.AIError, ZeroDivisionError)) as caught:
            async with ai.budget(calls=2 - (failure == "budget")):
                async with ai.timeout(0.5 if failure == "timeout" else 60):
                    await chat.act("Refund A17", max_steps=5)
        assert caught.value.calls[0] == ("refund", {"order": "A17"}, "refunded A17", None)
        history = await ai.conversations.read("c") if store else chat.history
    assert (roles(history)[:3], history[2].content) == (
        ["user", "assistant", "tool"],
        "refunded A17",
    )
    told = {"refusal": "declined", "crash": "may have taken", "timeout": "may have taken"}
    assert told.get(failure, "refunded") in history[-1].content
    assert "secret" not in str(history)


def test_a_turn_in_which_no_tool_ran_leaves_the_history_as_it_was(refund):
    ai = ail.Runtime(Model(REFUND, ail.AgentError("503")), ui=ail.testing.ScriptedUI(confirm=False))
    chat = ai.conversation(tools=[ail.Tool(refund, confirm=True)])
    for error in (ail.CancelError, ail.AgentError):
        with pytest.raises(error) as caught:
            chat.act("Refund A17")
        assert (chat.history, caught.value.calls) == ([], [])


def test_after_a_refusal_only_what_the_person_approves_runs(refund, refunds):
    calls = [("refund", {"order": "B22"}), ("add", {"a": 1}), ("refund", {"order": "A17"})]
    ai = ail.Runtime(Model(calls), ui=ail.testing.ScriptedUI(confirm=[False, True]))
    chat = ai.conversation(tools=[add, ail.Tool(refund, confirm=True)])
    with pytest.raises(ail.CancelError) as caught:
        chat.act("Refund both")
    assert (refunds, len(caught.value.calls)) == (["A17"], 1)
    assert contents(chat)[2:] == ["Not run: the person declined.", "Not run.", "refunded A17"]


async def test_a_cancelled_round_keeps_the_calls_that_ended(store, refund, refunds):
    async def hang():
        await asyncio.sleep(60)

    async with ail.AsyncRuntime(Model([*REFUND, ("hang", {})]), store=store) as ai:
        chat = ai.conversation(id=store and "c", tools=[refund, hang])
        task = asyncio.create_task(chat.act("Go"))
        while not refunds:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)
        task.cancel()
        await asyncio.wait([task])
        history = await ai.conversations.read("c") if store else chat.history
    assert (task.cancelled(), history[2].content) == (True, "refunded A17")
    assert "may have taken effect" in history[3].content


@both
async def test_the_next_turn_knows_of_a_tool_in_a_stream_that_was_left(store, refund):
    model = Model([*REFUND, ("meet", {"n": 1})], "Done already.")
    async with ail.AsyncRuntime(model, store=store) as ai:
        async with ai.context(id=store and "c", tools=[refund, gathering()]):
            async for item in ai.stream("Refund", max_steps=3):
                if isinstance(item, ail.ToolFinished):
                    break
            await ai.act("Try again")
    assert "refunded A17" in [message.content for message in model.requests[-1].messages]


@both
async def test_a_rollback_hides_the_draft_and_not_the_effect(store, refund):
    model = Model("aside", REFUND, "Rude.", "Polite.")
    async with ail.AsyncRuntime(model, store=store) as ai:
        async with ai.context(id=store and "c", tools=[refund]) as chat:
            for attempt in ai.retry():
                async with attempt:
                    if attempt.number == 1:
                        await ai.ask("Aside")
                    if await ai.act("Refund A17", max_steps=2) == "Rude.":
                        raise ail.ValidationError("rude")
    assert contents(chat) == ["Refund A17", "", "refunded A17", "Refund A17", "Polite."]
    assert roles(model.requests[-1].messages) == ["system", "user", "assistant", "tool", "user"]


@both
async def test_a_failed_parallel_block_keeps_its_branches_effects(refund):
    ai = ail.AsyncRuntime(Model(REFUND, ail.AgentError("503")))
    async with ai.context(tools=[refund]) as chat:
        with pytest.raises(ail.AgentError):
            async with ai.parallel() as group:
                group.act("Refund A17", max_steps=2)
        assert contents(chat) == ["Refund A17", "", "refunded A17"]


def test_a_plain_agent_is_told_of_a_task_that_was_left_unanswered(refund):
    agent = Replies('{"tool": "refund", "args": {"order": "A17"}}', "ok")
    chat = ail.Runtime(agent).conversation(tools=[refund])
    chat.act("Refund A17"), chat.ask("Try again")
    assert "returned: refunded A17" in agent.sent[1]
    assert ("assistant:" in agent.sent[1], agent.sent[1].count("\nuser:")) == (False, 1)


@pytest.mark.parametrize("options", [None, {}, {"compact_at": 20_000}])
def test_a_hundred_long_results_fit_a_small_window(store, refund, options):
    def page(n: int) -> str:
        return f"page {n} " + "x" * 20_000

    model = Model(
        REFUND, *[[("page", {"n": n})] for n in range(99)], "Done.", "Yes.", window=32_000
    )
    with ail.Runtime(model, store=store) as ai:
        for tool in (refund, page):
            ai.tool(tool)
        chat = ai if options is None else ai.conversation(id=store and "c", **options)
        result = chat.act("THE GOAL", max_steps=101)
        assert (result, len(result.calls), model.summaries < 70) == ("Done.", 100, True)
        for n, request in enumerate(model.requests[2:]):
            assert request.messages[1].content.endswith("THE GOAL")
            assert request.messages[-1].content.startswith(f"page {n} ")
        assert "returned: refunded A17" in model.requests[20].messages[1].content
        assert chat.ask("Sure?") == "Yes."
        assert not store or options is None or len(ai.conversations.read("c")) == 204


def test_one_result_that_cannot_fit_is_an_overflow_that_keeps_its_call():
    def page() -> str:
        return "x" * 9_000

    chat = ail.Runtime(Model([("page", {})], window=1_000)).conversation(tools=[page])
    with pytest.raises(ail.ContextOverflowError) as caught:
        chat.act("Read", max_steps=2)
    assert (len(caught.value.calls), roles(chat.history)) == (1, ["user", "assistant", "tool"])


def test_a_tools_image_goes_to_a_model_that_can_see_it():
    def photo():
        return {"scan": ail.Image(b"GIF89a")}

    model = Model([("photo", {})], "A cat.")
    ail.Runtime(model).conversation(tools=[photo]).act("Look", max_steps=2)
    assert model.requests[1].messages[-1].attachments == (ail.Image(b"GIF89a"),)
    blind = Replies('{"tool": "photo", "args": {}}', '{"answer": "No idea."}')
    ail.Runtime(blind).conversation(tools=[photo]).act("Look", max_steps=2)
    assert "cannot see" in blind.sent[1]


@both
async def test_a_durable_run_replays_a_concurrent_round(database, refund, refunds):
    calls = [("refund", {"order": order}) for order in ("A", "B", "A")]
    async with ail.AsyncRuntime(Model(calls, OSError(), "Done."), store=database) as ai:

        @ai.skill(durable=True)
        async def turn():
            return [item async for item in ai.stream("Go", max_steps=2)]

        async with ai.context(id="c", tools=[refund]) as chat:
            with pytest.raises(ail.AgentError):
                await turn()
            assert joined(await turn())[-1] == "Done."
    assert (sorted(refunds), len(chat.history)) == (["A", "A", "B"], 6)


@pytest.mark.parametrize("stuck", [anyio.sleep, time.sleep])
@both
async def test_a_stream_that_times_out_has_its_calls_on_the_error_and_in_the_history(stuck):
    def wait() -> None:
        return stuck(3)

    ai = ail.AsyncRuntime(Model([("add", {"a": 1})], [("wait", {})]))
    chat = ai.conversation(tools=[add, wait])
    with pytest.raises(ail.TimeoutError) as caught:
        async with ai.timeout(1):
            [item async for item in chat.stream("Go", max_steps=3)]
    assert [use.name for use in caught.value.calls] == ["add", "wait"]
    assert roles(chat.history) == ["user", "assistant", "tool", "assistant", "tool"]


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_a_stream_that_a_tool_breaks_has_each_call_once(error):
    def stop() -> None:
        raise error

    chat = ail.Runtime(Model([("add", {"a": 1}), ("stop", {})])).conversation(tools=[add, stop])
    with pytest.raises(error) as caught:
        list(chat.stream("Go", max_steps=3))
    assert [use.name for use in caught.value.calls] == ["add", "stop"]
    assert roles(chat.history) == ["user", "assistant", "tool", "tool"]


def test_a_rollback_keeps_the_goal_of_a_round_that_took_a_re_ask():
    ai = ail.Runtime(Model("", [("add", {"a": 1})], "bad", "good"))
    with ai.context(tools=[add]) as ctx, ai.retry(max=2):
        if ai.act("Go", max_steps=3) == "bad":
            raise ail.ValidationError("No.")
    assert contents(ctx)[0] == "Go"
    assert roles(ctx.history)[:5] == ["user", "assistant", "user", "assistant", "tool"]


@pytest.mark.parametrize("where", ["nowhere", "inside", "outside"])
def test_a_repeated_task_is_shown_each_earlier_effect_once(where):
    model = Model([("add", {"a": 1})], "bad", [("add", {"a": 2})], "bad", "good")
    ai = ail.Runtime(model)
    ai.tool(add)
    chat = ai.conversation() if where == "outside" else ai
    for attempt in ai.retry(max=3):
        with attempt:
            if (ai.conversation() if where == "inside" else chat).act("Go", max_steps=3) == "bad":
                raise ail.ValidationError("No.")
    assert [m.content for m in model.requests[-1].messages if m.role == "tool"] == ["2", "3"]


def test_a_repeated_task_is_not_shown_another_users_effects():
    model = Model([("add", {"a": 1})], "bad", "good")
    ai, users = ail.Runtime(model), ["ada", "bob"]
    with ai.retry(max=2):
        if ai.conversation(user=users.pop(), tools=[add]).act("Go", max_steps=3) == "bad":
            raise ail.ValidationError("No.")
    assert roles(model.requests[-1].messages) == ["system", "user"]


def test_calls_written_as_text_in_two_branches_have_different_ids():
    ai = ail.Runtime(Replies('{"tool": "add", "args": {"a": 1}}'))
    with ai.context(tools=[add]) as ctx, ai.parallel() as p:
        p.act("Go", max_steps=1)
        p.act("Go", max_steps=1)
    assert len({call.id for turn in ctx.history for call in turn.tool_calls}) == 2


@both
async def test_text_that_a_hook_held_back_comes_before_its_tools():
    def hold(call, proceed):
        call.emit = None
        return proceed(call)

    ai = ail.AsyncRuntime(Model(["I will add.", ("add", {"a": 1})], "Two."), around=[hold])
    items = [item async for item in ai.conversation(tools=[add]).stream("Go", max_steps=3)]
    assert (items[0], items[3:]) == ("I will add.", ["Two."])


@pytest.mark.parametrize("options", [{}, {"max_steps": 3}])
def test_a_hook_never_doubles_a_streams_text(options):
    def read(hook):
        chat = ail.Runtime(Model("Hello.", "Again."), around=[hook]).conversation(tools=[add])
        return "".join(chat.stream("Go", **options))

    assert read(lambda call, proceed: proceed(call).text.upper()) == "Hello."
    with pytest.raises(ail.ConfigError, match=r"call\.emit = None"):
        read(lambda call, proceed: proceed(call) and proceed(call))


def test_redaction_reaches_the_numbers_and_keys_of_earlier_calls():
    def redact(call, proceed):
        return proceed(call.map_text(lambda text: text.replace("555", "x")))

    model = Model([("add", {"a": 555, "b": 2})], [("add", {"555": 1})], "Done.")
    ail.Runtime(model, around=[redact]).conversation(tools=[add]).act("Go", max_steps=3)
    assert "555" not in str(model.requests[-1].messages)


@pytest.mark.parametrize(
    "first", ['{"name": "add", "arguments": {"a": 1}}', ['See ["a", "b"].', ("add", {"a": 1})]]
)
def test_a_typed_stream_does_not_take_other_json_for_its_record(first):
    chat = ail.Runtime(Model(first, '{"word": "twenty-two"}')).conversation(tools=[add])
    started, _, *records = chat.stream("Go", max_steps=3, type={"word": str})
    assert isinstance(started, ail.ToolStarted)
    assert len(records) > 2
