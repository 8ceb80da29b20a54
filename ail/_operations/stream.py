"""`stream`: a reply as it is written."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ail._conversation import Conversation
from ail._errors import ParseError, UnreadableError
from ail._feed import Channel, Feed
from ail._fencing import fenced
from ail._messages import Reply
from ail._operations.ask import Ask
from ail._operations.base import Turn
from ail._operations.extract import output_sections
from ail._operations.run import perform
from ail._patterns import regex
from ail._prompts import render
from ail._reading.conform import resolve
from ail._reading.text import CLOSING_TAG, OPENING_TAG, without_reasoning
from ail._reading.typed import read_typed
from ail._record import Record
from ail._types import Target, target_of

_MAY_OPEN_REASONING = regex(r"\s*(?:<[a-zA-Z]{0,9})?")
_UNFINISHED_NUMBER = "0123456789.+-"
GROWTH = 1.02  # a long reply is parsed again only once it has grown by this factor


def stream(
    conversation: Conversation, prompt: str, type: Any, values: dict[str, object]
) -> Feed[Any]:
    conversation.require_open()
    operation = TextStream(prompt, values) if type is None else ObjectStream(prompt, type, values)

    async def produce(channel: Channel[Any]) -> None:
        operation.put = channel.put
        _, change = await perform(conversation, operation)
        await channel.drained()
        if change is not None:
            await conversation.commit(change)

    return Feed(produce)


class _Answer:
    """Passes on the pieces of a reply, but for the reasoning block that it may start with."""

    def __init__(self, put: Callable[[str], None]) -> None:
        self._put = put
        self._held: str | None = ""
        self._thinking = self._has_thought = False
        self.started = False

    def feed(self, piece: str) -> None:
        if self._held is not None:
            piece = self._after_reasoning(self._held + piece)
        if piece:
            self.started = True
            self._put(piece)

    def _after_reasoning(self, text: str) -> str:
        if not self._thinking and (opening := OPENING_TAG.match(text)):
            self._thinking, text = True, text[opening.end() :]
        if self._thinking:
            closing = CLOSING_TAG.search(text)
            if closing is None:
                self._held = text[-16:]
                return ""
            self._thinking, self._has_thought, text = False, True, text[closing.end() :]
        self._held = text if _MAY_OPEN_REASONING.fullmatch(text) else None
        return "" if self._held is not None else text.lstrip() if self._has_thought else text


class TextStream(Ask):
    put: Callable[[Any], None]

    async def perform(self, turn: Turn) -> str:
        answer = _Answer(self.put)
        reply = await turn.send(turn.request(self.prompt), answer.feed)
        try:
            if reply.finish == "length":
                raise UnreadableError("it was cut off at the length limit")
            text = without_reasoning(reply.text)
        except UnreadableError as error:
            raise ParseError(f"The streamed reply is incomplete: {error}.", reply.text) from None
        if text and not answer.started:
            self.put(text)
        turn.reached = reply.checkpoint
        turn.record_exchange(self.prompt, text)
        return text


class ObjectStream(TextStream):
    name = "extract"

    def __init__(self, prompt: str, type: Any, values: dict[str, object]) -> None:
        super().__init__(prompt, values)
        self.target = target_of(type)

    async def perform(self, turn: Turn) -> Any:
        target, constrained = self.target, turn.supports("schema")
        request = turn.request(
            f"{self.prompt}\n{output_sections(target, constrained)}", schema=target.as_object
        )
        first = await turn.send(request, _Answer(_Growing(target, self.put).feed).feed)

        def read(reply: Reply) -> Any:
            return read_typed(reply.text, target, as_object=constrained)

        value = await turn.read(request, read, first)
        self.put(value)
        turn.record_note(self.prompt, fenced(render(value)))
        return value


class _Growing:
    """Shows JSON that is still being written. Nothing here is validated."""

    def __init__(self, target: Target, put: Callable[[Any], None]) -> None:
        self._put = put
        self._is_wrapped = target.is_wrapped
        self._fields = dict.fromkeys(resolve(target.schema, target.schema).get("properties", ()))
        self._pieces: list[str] = []
        self._size = self._due = 0
        self._shown: Any = None

    def feed(self, piece: str) -> None:
        from pydantic_core import from_json

        self._pieces.append(piece)
        self._size += len(piece)
        if self._size < self._due:
            return
        self._due = int(self._size * GROWTH)
        text = "".join(self._pieces)
        if (start := re.search(r"[\[{]", text)) is None:
            return
        with suppress(ValueError):
            # 12 may be the start of 125.
            value = from_json(
                text[start.start() :].rstrip(_UNFINISHED_NUMBER), allow_partial="trailing-strings"
            )
            if self._is_wrapped and isinstance(value, dict):
                value = value.get("value")
            if value and value != self._shown:
                self._shown = value
                self._put(_records(self._fields | value if isinstance(value, dict) else value))


def _records(value: Any) -> Any:
    if isinstance(value, dict):
        return Record({name: _records(item) for name, item in value.items()})
    return [_records(item) for item in value] if isinstance(value, list) else value
