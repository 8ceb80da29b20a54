import json
import threading
from dataclasses import dataclass

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Replies, both, contents

import ail
from ail.testing import ScriptedAgent


class Pieces(Replies):
    """Streams its pieces. An event among them is waited for, and an exception is raised."""

    def __init__(self, *pieces):
        super().__init__('{"name": "again", "tags": []}')
        self.pieces, self.closed = pieces, threading.Event()

    def stream(self, message):
        self.sent.append(message)
        try:
            for piece in self.pieces:
                if isinstance(piece, Exception):
                    raise piece
                if isinstance(piece, threading.Event):
                    piece.wait(30)
                else:
                    yield piece
        finally:
            self.closed.set()


class Endless(Pieces):
    async def stream(self, message):
        try:
            yield "first"
            await anyio.sleep_forever()
        finally:
            self.closed.set()


@both
async def test_text_arrives_as_it_is_written_and_is_recorded_when_fully_read():
    go = threading.Event()
    chat = ail.AsyncRuntime(Pieces("a", go, "b")).conversation()
    stream = chat.stream("Say {x}", x="it")
    assert await anext(stream) == "a"
    go.set()
    assert await anext(stream) == "b"
    await anyio.sleep(0.02)
    assert chat.history == []
    assert [piece async for piece in stream] == []
    assert contents(chat) == ["Say it", "ab"]
    assert [piece async for piece in stream] == []


@both
async def test_an_agent_that_cannot_stream_gives_one_piece():
    assert [piece async for piece in ail.AsyncRuntime(Replies("whole")).stream("x")] == ["whole"]


@both
async def test_a_stream_keeps_the_scopes_it_was_made_in():
    agent = Pieces("r")
    ai = ail.AsyncRuntime(agent)
    bare = ai.stream("bare")
    async with ai.context(system="A's", user="a") as first:
        stream = ai.stream("mine")
    async with ai.context(system="B's", user="b") as second:
        assert [piece async for piece in stream] + [piece async for piece in bare] == ["r", "r"]
    assert (contents(first), contents(second)) == (["mine", "r"], [])
    assert not any("B's" in message for message in agent.sent)
    slow = ail.AsyncRuntime(Endless())
    async with slow.timeout(0.2):
        stream = slow.stream("x")
    with pytest.raises(ail.TimeoutError):
        _ = [piece async for piece in stream]


@both
async def test_leaving_early_stops_the_agent_and_records_nothing():
    for how in ("break", "close", "drop"):
        chat = ail.AsyncRuntime(agent := Endless()).conversation()
        stream = chat.stream("x")
        if how == "break":
            async for _ in stream:
                break
        elif how == "close":
            async with stream:
                await anext(stream)
            assert agent.closed.is_set()
        else:
            await anext(stream)
            del stream
        for _ in range(1000):
            if not agent.closed.is_set():
                await anyio.sleep(0.01)
        assert agent.closed.is_set()
        assert chat.history == []


def test_an_abandoned_blocking_stream_is_closed():
    go = threading.Event()
    stream = ail.Runtime(agent := Pieces("a", go, "b", threading.Event())).stream("x")
    next(stream)
    stream.close()
    go.set()
    assert agent.closed.wait(10)


@both
async def test_a_cut_stream_is_an_error_after_its_pieces():
    chat, seen = ail.AsyncRuntime(Pieces("a", OSError("cut"))).conversation(), []
    with pytest.raises(ail.AgentError, match="cut"):
        async for piece in chat.stream("x"):
            seen.append(piece)
    assert (seen, chat.history) == (["a"], [])


@both
async def test_a_stateful_agent_can_be_called_while_its_stream_is_read():
    class Stateful(Pieces):
        stateless = False

        def reset(self):
            self.sent.append("reset")

    ai = ail.AsyncRuntime(agent := Stateful("a", "b"))
    async for piece in ai.stream("x"):
        await ai.ask(piece)
    assert agent.sent.count("reset") == 6


@both
async def test_a_streamed_draft_is_retried_with_feedback():
    agent = ScriptedAgent(ask=["one draft", "two drafts"], validate=["no", True])
    ai = ail.AsyncRuntime(agent)
    async with ai.context() as ctx, ai.retry():
        pieces = [piece async for piece in ai.stream("Write")]
        await ai.validate("".join(pieces), "Good")
    assert (pieces, contents(ctx)[:2]) == (["two ", "drafts"], ["Write", "two drafts"])
    assert "[Rejected Attempt]\none draft" in agent.calls[2].prompt


@given(
    st.sampled_from(
        [
            "{}",
            "<think>a <b</think>\n\n{}",
            " <think></think><THINKING>a </think> b</thinking>{}",
            "\ufeff[THINK]a[/THINK] {}",
            "◁think▷a◁/think▷{}",
            "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>{}"
            "<|return|>",
            "<|START_THINKING|>a<|END_THINKING|>\n<|START_RESPONSE|>{}\n<|END_RESPONSE|>\n",
        ]
    ),
    st.sampled_from(["Hi <think> x", "<b>x</b>", "<", "<thin", "[1] a [", "analysis of it", "a"]),
    st.integers(1, 9),
)
def test_reasoning_is_left_out_however_the_pieces_fall(form, answer, size):
    text = form.format(answer)
    pieces = [text[at : at + size] for at in range(0, len(text), size)]
    assert "".join(ail.Runtime(Pieces(*pieces)).stream("x")) == answer


def test_channels_whose_special_tokens_were_dropped():
    agent = Pieces("analysis", "They greet.", "assistant", "final", "Hi", "!")
    assert list(ail.Runtime(agent).stream("x")) == ["Hi", "!"]
    assert list(ail.Runtime(Pieces("analysis", " of it")).stream("x")) == ["analysis of it"]


@pytest.mark.parametrize("pieces", [[""], [" ", "\n"], ["[THI", "NK]a[/THINK]", "\n"]])
def test_a_stream_with_no_answer_is_an_error(pieces):
    chat = ail.Runtime(Pieces(*pieces)).conversation()
    with pytest.raises(ail.ParseError, match=r"empty|only reasoning"):
        next(iter(chat.stream("x")))
    assert contents(chat) == []


def test_reasoning_that_never_ends_is_an_error():
    with pytest.raises(ail.ParseError, match="incomplete"):
        list(ail.Runtime(Pieces("<think>", "hm")).stream("x"))


@dataclass
class Item:
    name: str
    tags: list[int]


@both
async def test_objects_grow_and_the_last_is_validated():
    pieces = ["```json\n", '{"na', 'me": "Ad', 'a", "tags": [12', "5, ", "7]}", "\n```"]
    *growing, last = [
        item async for item in ail.AsyncRuntime(Pieces(*pieces)).stream("x", type=Item)
    ]
    assert [(item.name, item.tags) for item in growing] == [
        ("Ad", None),
        ("Ada", []),
        ("Ada", [125]),
        ("Ada", [125, 7]),
    ]
    assert last == Item("Ada", [125, 7])


def test_an_invalid_object_is_asked_for_again_and_a_wrapped_list_is_unwrapped():
    assert list(ail.Runtime(Pieces('{"name": "x"}')).stream("x", type=Item))[-1] == Item(
        "again", []
    )
    shown = list(
        ail.Runtime(ScriptedAgent(extract={"value": ["a b", "c"]})).stream("x", type=list[str])
    )
    assert json.dumps(shown) == '[["a "], ["a b"], ["a b", "c"], ["a b", "c"]]'


async def test_two_readers_at_once_are_refused():
    stream = ail.AsyncRuntime(Endless()).stream("x")
    await anext(stream)
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: anext(stream, None))
        await anyio.sleep(0.01)
        with pytest.raises(ail.ConfigError, match="Two readers"):
            await anext(stream)
