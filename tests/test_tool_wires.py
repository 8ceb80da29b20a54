"""Tools on the three wire formats: streams, histories from elsewhere, files, providers' tools."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations

import anyio
import pytest
from support import both
from tool_wires import CALLS, Chat, Claude, Responses
from wire import KEY, URL, add, bodies, completion, delta, events, failure, tool_call

import ail
from ail.agents import ChatAgent, FallbackAgent, Message, OpenAIAgent, Request, ToolSpec
from ail.testing import Cassette, ScriptedAgent

WIRES = Chat, Responses, Claude
every_wire = pytest.mark.parametrize("kind", WIRES)
REQUEST = Request("act", "", (Message("user", "Hi"),), tools=(ToolSpec("add", "", {}),))
ROUND = ("Let me add.", CALLS)
PNG, PDF, LINK = b"\x89PNG\r\n\x1a\n...", b"%PDF-1.7 ...", "https://images.test/a.png?sig=1"


@dataclass
class Sum:
    total: int


def assistant(agent, **options):
    return ail.Runtime(agent).conversation(**{"tools": [add]} | options)


@every_wire
async def test_a_streamed_reply_is_the_plain_one(httpx2_mock, kind):
    kind(httpx2_mock, ROUND, ROUND)
    agent, pieces = kind.agent(), []
    plain = await agent.complete(REQUEST)
    assert await agent.complete_streaming(REQUEST, pieces.append) == plain
    assert pieces == ["Let m", "e add."]
    assert [(call.id, call.arguments) for call in plain.tool_calls] == list(CALLS)
    assert "sealed" in str(plain.native)


@every_wire
async def test_a_stream_cut_anywhere_is_an_error(httpx2_mock, kind):
    whole = kind.events(*ROUND)
    kind(httpx2_mock, *(events(*whole[:end]) for end in range(len(whole))))
    agent = kind.agent(max_retries=0)
    for _ in whole:
        with pytest.raises(ail.AgentError, match="cut off"):
            await agent.complete_streaming(REQUEST, print)


def part(arguments, name=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


@pytest.mark.parametrize(
    "marks",
    [
        [{"id": "x"}, {}, {"id": "y"}, {}],
        [{"id": "x"}, {"id": "x"}, {"id": "y"}, {"id": "y"}],
        [{"id": "x", "index": 0}, {"index": 0}, {"id": "y", "index": 0}, {"index": 0}],
        [{"id": "x", "index": 0}] * 2 + [{"id": "x", "index": 1}] * 2,
        [{"id": "", "index": 0}] * 4,
        [{}] * 4,
    ],
)
@pytest.mark.parametrize("repeated_name", [None, "", "add"])
async def test_servers_that_omit_or_repeat_what_marks_a_call(httpx2_mock, marks, repeated_name):
    pieces = zip(['{"a"', ": 2}", '{"a"', ": 3}"], ["add", repeated_name] * 2, marks, strict=True)
    odd = ["choices.delta.tool_calls"]
    deltas = [delta(tool_calls=[part(text, name, **mark)], odd=odd) for text, name, mark in pieces]
    Chat(httpx2_mock, events(*deltas, delta(finish="stop")))
    calls = (await Chat.agent().complete_streaming(REQUEST, print)).tool_calls
    assert [call[1:] for call in calls] == [("add", '{"a": 2}'), ("add", '{"a": 3}')]
    assert calls[0].id != calls[1].id


@every_wire
@pytest.mark.parametrize("text", ["", "Let me add."])
def test_calls_that_ran_into_the_length_limit_are_not_made(httpx2_mock, kind, text):
    sent = json.dumps(kind.events(text, CALLS))
    sent = re.sub(r'_reason": "tool_\w+', '_reason": "max_tokens', sent)
    kind(httpx2_mock, events(*json.loads(sent.replace("completed", "incomplete"))))
    seen = []
    with suppress(ail.ParseError):
        seen.extend(assistant(kind.agent()).stream("x", max_steps=2))
    assert all(isinstance(item, str) for item in seen)


def test_claudes_broken_arguments_run_no_tool(httpx2_mock):
    sent = [each for each in Claude.events("", CALLS[:1]) if ": 2}" not in str(each)]
    wire = Claude(httpx2_mock, events(*sent))
    assert "".join(assistant(Claude.agent()).stream("x", max_steps=2)) == "Done."
    assert wire.sent[1]["messages"][-1]["content"][0]["content"].startswith("Error")


async def test_a_paused_stream_goes_on(httpx2_mock):
    wire, pieces = Claude(httpx2_mock, ("One. ", (), "pause_turn"), ROUND), []
    reply = await Claude.agent().complete_streaming(REQUEST, pieces.append)
    assert "".join(pieces) == reply.text == "One. Let me add."
    assert wire.sent[1]["messages"][-1]["content"] == Claude.whole("One. ", ())["content"]
    assert (len(reply.tool_calls), reply.usage.input_tokens) == (2, 140)


@pytest.mark.parametrize(
    "ending",
    [
        {"type": "error", "code": "x", "message": "It broke"},
        {"type": "response.failed", "response": {"error": {"message": "It broke"}}},
    ],
)
async def test_a_failed_response_gives_its_cause(httpx2_mock, ending):
    Responses(httpx2_mock, events(ending))
    with pytest.raises(ail.AgentError, match="It broke"):
        await Responses.agent().complete_streaming(REQUEST, print)


@every_wire
@both
async def test_wrappers_pass_a_streamed_turn_on(httpx2_mock, kind, tmp_path):
    async def turn(**how):
        kind(httpx2_mock, ROUND)
        async with ail.AsyncRuntime(**how) as ai:
            items = [i async for i in ai.conversation(tools=[add]).stream("x", max_steps=3)]
        return [item if isinstance(item, str) else type(item) for item in items]

    direct = await turn(agent=kind.agent())
    assert (direct[0], direct.count(ail.ToolFinished), direct[-1]) == ("Let m", 2, "ne.")
    made = kind.agent()  # the next runtime closes it
    assert await turn(agent_factory=lambda: made) == direct
    assert await turn(agent=FallbackAgent(made, ScriptedAgent())) == direct
    assert await turn(agent=Cassette(tmp_path / "c.json", kind.agent())) == direct
    assert await turn(agent=Cassette(tmp_path / "c.json")) == direct


@every_wire
def test_an_unchanged_history_is_the_same_prefix_after_a_restart(httpx2_mock, kind, tmp_path):
    wire = kind(httpx2_mock, ROUND, ("Five.", ()), ("", [("call_c", "{}")]))
    for _ in range(2):
        with ail.Runtime(kind.agent(), store=tmp_path / "a.db") as ai:
            ai.conversation(id="c", tools=[add]).act("Add.", max_steps=3)
    *earlier, last = (json.dumps(body[kind.turns]) for body in wire.sent)
    assert [last.startswith(each[:-1]) for each in earlier] == [True] * 3
    assert "sealed" in last
    assert "origin" not in last
    assert last.count("signed") == (4 if kind is Claude else 0)


@pytest.mark.parametrize("change", ["system", "tools", "hook"])
def test_thinking_goes_back_only_after_the_prefix_it_was_signed_over(httpx2_mock, change, tmp_path):
    wire = Claude(httpx2_mock, ROUND, ("Five.", ()), ("", [("call_c", "{}")]))
    with ail.Runtime(Claude.agent(), store=tmp_path / "a.db") as ai:
        ai.conversation("Be kind.", id="c", tools=[add]).act("Add for Ada.", max_steps=3)
        system = "Be brief." if change == "system" else "Be kind."
        chat = ai.conversation(system, id="c", tools=[add, *[halve][: change == "tools"]])
        hidden = "Ada" if change == "hook" else "nobody"
        with ai.around(lambda call, go: go(call.map_text(lambda text: text.replace(hidden, "X")))):
            chat.act("Again.", max_steps=3)
    turns = [turn for turn in wire.sent[-1]["messages"] if "'tool_use'" in str(turn)]
    assert ["signed" in str(turn) for turn in turns] == [False, True]


def halve(a: int) -> float:
    """Halve a number."""
    return a / 2


@pytest.mark.parametrize(("first", "then"), [*permutations(WIRES, 2), (Chat, Chat)])
def test_a_history_moves_to_another_api_or_model(httpx2_mock, first, then, tmp_path):
    first(httpx2_mock, ROUND)
    with ail.Runtime(first.agent(), store=tmp_path / "a.db") as ai:
        ai.conversation(id="c", tools=[add]).act("Add.", max_steps=3)
    wire = then(httpx2_mock)
    with ail.Runtime(
        then.agent("gpt-7" if then is Responses else "b"), store=tmp_path / "a.db"
    ) as ai:
        ai.conversation(id="c", tools=[add]).act("Again.", max_steps=3)
    sent = json.dumps(wire.sent[0][then.turns])
    assert (sent.count("call_a"), sent.count("Let me add.")) == (2, 1)
    assert not re.search("sealed|signed", sent)


def odd_history():
    history = [{"role": "user", "content": "Add."}]
    ids = "functions.add:0", "x" * 90, "same", "same", "好"
    for id, arguments in zip(ids, ["[1]", '{"a', " ", '{"a": NaN}', "{}"], strict=True):
        call = tool_call(arguments, id)
        call["function"]["name"] = "tools.add"
        history += [
            {"role": "assistant", "content": " ", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": id, "content": ""},
        ]
    return history


@every_wire
def test_odd_calls_are_made_acceptable_the_same_way_each_time(httpx2_mock, kind):
    wire, chat = kind(httpx2_mock), assistant(kind.agent(), history=odd_history())
    chat.act("Go on.", max_steps=3)
    chat.act("And on.", max_steps=3)
    first, second = (json.dumps(body[kind.turns]) for body in wire.sent)
    assert second.startswith(first[:-1])
    ids = re.findall(r'id": "(.*?)"', first)
    assert ids[::2] == ids[1::2]
    assert len({id for id in ids if re.fullmatch(r"[\w-]{1,40}", id, re.ASCII)}) == 5
    assert (first.count("(empty)"), first.count('"tools_add"')) == (5, 5)
    arguments = []

    def note(item):
        if "name" in item:
            arguments.append(item["input"] if kind is Claude else json.loads(item["arguments"]))

    json.loads(first, object_hook=lambda item: note(item) or item)
    assert [list(each) for each in arguments] == [["arguments"]] * 2 + [[], ["arguments"], []]


@pytest.mark.parametrize(
    "refusal",
    [
        "Unexpected role 'user' after role 'tool'",
        "Tool call id was same but must be a-z, A-Z, 0-9, with a length of 9.",
    ],
)
def test_a_server_that_is_strict_about_turns_is_learnt(httpx2_mock, refusal):
    route = httpx2_mock.post(f"{URL}/chat/completions")
    route.side_effect = [failure(400, refusal), completion(), completion()]
    chat = assistant(OpenAIAgent("m", URL), history=odd_history())
    assert (chat.act("Go on.", max_steps=3), chat.ask("And?")) == ("ok", "ok")
    for body in bodies(route)[1:]:
        assert "tool user" not in " ".join(turn["role"] for turn in body["messages"])
        assert {len(t["tool_call_id"]) for t in body["messages"] if t["role"] == "tool"} == {9}


def test_vendors_get_the_fields_that_they_demand_of_a_foreign_turn(httpx2_mock):
    route = httpx2_mock.post(f"{URL}/chat/completions").mock(completion())
    history = [*odd_history(), {"role": "assistant", "content": "Five."}]
    for vendor in "gemini", "deepseek":
        assistant(OpenAIAgent("m", URL, KEY, vendor=vendor), history=history).act(
            "Go on.", max_steps=3
        )
    gemini, deepseek = (body["messages"] for body in bodies(route))
    assert str(gemini).count("skip_thought_signature_validator") == 5
    assert [t.get("reasoning_content") for t in deepseek if t["role"] == "assistant"] == [""] * 6


def has_schema(body):
    return "json_schema" in str([body.get(n) for n in ("response_format", "text", "output_config")])


@every_wire
def test_a_schema_goes_beside_tools_until_it_is_refused(httpx2_mock, kind):
    answer = ('{"total": 5}', ())
    refusal = failure(400, "Function calling is not supported with response_format")
    wire, chat = kind(httpx2_mock, ROUND, answer, refusal, answer, answer), assistant(kind.agent())
    assert [chat.act("Add.", max_steps=3, type=Sum) for _ in range(3)] == [Sum(5)] * 3
    assert list(map(has_schema, wire.sent)) == [True, True, True, False, False]
    assert all(body["tools"] for body in wire.sent)


def test_an_unknown_server_gets_no_schema_beside_tools(httpx2_mock):
    route = httpx2_mock.post(f"{URL}/chat/completions").mock(completion('{"total": 5}'))
    assert assistant(OpenAIAgent("m", URL)).act("Add.", max_steps=3, type=Sum) == Sum(5)
    assert not has_schema(bodies(route)[0])


@every_wire
def test_a_tools_files_go_in_each_apis_form(httpx2_mock, kind):
    def add(a: int):
        """Draw a sum."""
        return ail.Image(LINK) if a == 2 else [ail.Image(PNG), ail.PDF(PDF)]

    wire, chat = kind(httpx2_mock, ROUND), assistant(kind.agent(), tools=[add])
    chat.act("Draw.", max_steps=3)
    turns = wire.sent[1][kind.turns]
    if kind is Chat:
        assert [turn["role"] for turn in turns[-3:]] == ["tool", "tool", "user"]
        parts, types = turns[-1]["content"], "image_url image_url file text"
        assert parts[0]["image_url"] == {"url": LINK}
    elif kind is Responses:
        parts = turns[-2]["output"] + turns[-1]["output"]
        types = "input_image input_text input_image input_file input_text"
        assert parts[0]["image_url"] == LINK
    else:
        parts = [part for result in turns[-1]["content"] for part in result["content"]]
        types = "image text image document text"
        assert parts[0]["source"] == {"type": "url", "url": LINK}
    assert [part["type"] for part in parts] == types.split()
    assert re.findall(r"attachment (\d)", str(turns)) == ["1", "2", "3"]
    again = assistant(ScriptedAgent(), history=chat.messages)
    assert (again.messages, LINK in str(again.messages)) == (chat.messages, True)


def test_an_images_url_is_stored_and_recorded(tmp_path):
    agent, image = ScriptedAgent(ask="A cat."), ail.Image(f" {LINK}\n")
    for real in agent, None:
        ai = ail.Runtime(Cassette(tmp_path / "c.json", real))
        assert ai.ask("What is {it}?", it=image) == "A cat."
    for values in {"it": image}, {"it": "it"}:
        with ail.Runtime(agent, store=tmp_path / "a.db") as ai:
            ai.conversation(id="c").ask("What is {it}?", **values)
    (kept,) = agent.calls[-1].messages[1].attachments
    assert (kept.is_url, kept.data, repr(kept)) == (True, LINK, "<image at images.test>")


@pytest.mark.parametrize(
    ("kind", "url"), [(ail.PDF, LINK), (ail.Image, "https://"), (ail.Image, "http://[a\nb")]
)
def test_a_url_that_cannot_be_sent(kind, url):
    with pytest.raises(ail.ConfigError, match="URL"):
        kind(url)


@pytest.mark.parametrize("kind", [Responses, Claude])
@pytest.mark.unofficial("tools")
def test_a_providers_tools_sit_beside_the_users(httpx2_mock, kind):
    wire, search, code = kind(httpx2_mock), {"type": "web_search"}, {"type": "code"}
    chat = assistant(kind.agent("gpt-4o", provider_tools=[search], extra_body={"tools": [code]}))
    chat.act("Add.", max_steps=3)
    assert "".join(chat.stream("News?")) == chat.ask("News?") == "Done."
    own, *others = wire.sent[0]["tools"]
    assert (own["name"], others) == ("add", [code, search])
    assert wire.sent[1]["tools"] == wire.sent[2]["tools"] == others


@pytest.mark.unofficial("tools")
def test_another_vendors_tools_stay_in_chat_completions(httpx2_mock):
    route = httpx2_mock.post(f"{URL}/chat/completions").mock(completion())
    assistant(OpenAIAgent("m", URL, provider_tools=[{"type": "web_search"}])).act(
        "Add.", max_steps=3
    )
    assert [tool["type"] for tool in bodies(route)[0]["tools"]] == ["function", "web_search"]
    for wrong in [add], {"type": "web_search"}, "web_search":
        with pytest.raises(ail.ConfigError, match="list of dicts"):
            OpenAIAgent("m", URL, provider_tools=wrong)


@every_wire
@pytest.mark.parametrize("ending", [[], [{"error": {"code": 502}}]])
def test_a_cut_stream_is_charged(httpx2_mock, kind, ending):
    sent = kind.events("word" * 500, ())[: -2 if kind is Claude else -1]
    kind(httpx2_mock, events(*sent, *ending))
    ai = ail.Runtime(kind.agent())
    with ai.budget(tokens=9_000) as budget, pytest.raises(ail.AgentError):
        list(ai.conversation(tools=[add]).stream("x", max_steps=2))
    assert 500 < budget.tokens == budget.unfinished.tokens < 700
    assert kind is not Claude or budget.usage.input_tokens == 70


class Endless(ChatAgent):
    features = frozenset({"usage"})

    async def complete_streaming(self, request, emit):
        emit("word" * 500)
        await anyio.sleep_forever()


@both
async def test_a_stream_that_is_left_early_is_charged():
    async with ail.AsyncRuntime(Endless()) as ai, ai.budget(tokens=9_000) as budget:
        async with ai.stream("x") as stream:
            await anext(stream)
        assert 500 < budget.tokens < 600


def test_a_job_remembers_what_a_stream_that_was_left_early_used(tmp_path):
    def peek(item):
        with ai.stream(item) as stream:
            return next(stream)

    with ail.Runtime(Endless(), store=tmp_path / "a.db") as ai:
        with ai.budget(tokens=400):
            list(ai.map(peek, ["a"], job="j"))
        with ai.budget(tokens=400), pytest.raises(ail.BudgetError):
            list(ai.map(peek, ["b"], job="j"))
