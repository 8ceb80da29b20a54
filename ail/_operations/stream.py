"""`stream`: a reply as it is written."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ail._concurrency.iterators import BackgroundIterator, Channel
from ail._conversation.conversation import Conversation
from ail._conversation.erasure import under_way
from ail._data.errors import ParseError, UnreadableError
from ail._data.fencing import fenced
from ail._data.messages import Reply
from ail._data.record import Record
from ail._operations.ask import Ask
from ail._operations.base import OperationContext
from ail._operations.extract import output_sections
from ail._operations.run import perform
from ail._text.conform import resolve
from ail._text.prompts import render
from ail._text.schema import OutputSchema, target_of
from ail._text.text import (
    ANSWER_CLOSERS,
    ANSWER_OPENERS,
    OPENING_TAG,
    REASONING_MARKERS,
    closing_of,
    read_text,
)
from ail._text.typed import read_typed

_OPENERS = [marker.lower() for marker in (*REASONING_MARKERS, *ANSWER_OPENERS)]
_LONGEST_MARKER = 64
# gpt-oss, from a server that drops special tokens. Its first word is one token, and so one piece.
_BARE_OPENING, _BARE_CLOSING = "analysis", "assistantfinal"
_UNFINISHED_NUMBER = "0123456789.+-"
GROWTH = 1.02  # a long reply is parsed again only once it has grown by this factor


def stream(
    conversation: Conversation, prompt: str, type: Any, values: dict[str, object]
) -> BackgroundIterator[Any]:
    conversation.require_open()
    operation = TextStream(prompt, values) if type is None else ObjectStream(prompt, type, values)

    async def produce(channel: Channel[Any]) -> None:
        operation.put = channel.put
        _, record = await perform(conversation, operation)
        await channel.drained()
        if record is not None:
            await record()

    with under_way():
        return BackgroundIterator(produce)


class _Answer:
    """Passes on the pieces of a reply, but for its reasoning and the markers around its answer.

    What may yet turn out to be a marker is held back, until more comes or `finish` is called.
    """

    def __init__(self, put: Callable[[str], None]) -> None:
        self._put = put
        self._held = ""
        self._closing: re.Pattern[str] | None = None  # what will end the reasoning under way
        self._is_marked = False
        self._passed: list[str] = []

    def feed(self, piece: str) -> None:
        if not self._passed:
            piece = self._after_reasoning(self._held + piece)
        elif self._held:
            piece, self._held = self._held + piece, ""
        if piece and self._is_marked:
            piece = self._before_closer(piece)
        if piece:
            self._passed.append(piece)
            self._put(piece)

    def finish(self, answer: str) -> None:
        """Pass on what is left of the whole answer."""
        passed = "".join(self._passed)
        if answer != passed and answer.startswith(passed):
            self._put(answer[len(passed) :])

    def _after_reasoning(self, text: str) -> str:
        while True:
            start = text.lstrip().lstrip("\ufeff\u200b").lstrip()
            if self._closing is not None:
                if (closing := self._closing.search(text)) is None:
                    self._held = text[-_LONGEST_MARKER:]
                    return ""
                self._closing, text = None, text[closing.end() :]
            elif opening := OPENING_TAG.match(text):
                self._closing, text = closing_of(opening), text[opening.end() :]
            elif opener := next(filter(start.startswith, ANSWER_OPENERS), None):
                text = start.removeprefix(opener)
            elif text.startswith(_BARE_OPENING) and not self._is_marked:
                self._closing = re.compile(_BARE_CLOSING)
            else:
                break
            self._is_marked = True
        if any(marker.startswith(start.lower()) for marker in _OPENERS):
            self._held = text
            return ""
        self._held = ""
        return text.lstrip() if self._is_marked else text

    def _before_closer(self, text: str) -> str:
        end = len(text.rstrip())
        while (at := max(text.rfind("<", 0, end), text.rfind("[", 0, end))) >= 0:
            if not any(closer.startswith(text[at:end]) for closer in ANSWER_CLOSERS):
                break
            end = len(text[:at].rstrip())
        self._held = text[end:]
        return text[:end]


class TextStream(Ask):
    put: Callable[[Any], None]

    async def perform(self, context: OperationContext) -> str:
        answer = _Answer(self.put)
        reply = await context.send(context.request(self.prompt), answer.feed)
        if reply.finish == "length":
            raise ParseError(
                "The streamed reply is incomplete: it was cut off at the length limit.", reply.text
            )
        try:
            text = read_text(reply.text)
        except UnreadableError as error:
            raise ParseError(f"The streamed reply is incomplete: {error}.", reply.text) from None
        answer.finish(text)
        context.reached = reply.checkpoint
        context.record_exchange(self.prompt, text)
        return text


class ObjectStream(TextStream):
    name = "extract"

    def __init__(self, prompt: str, type: Any, values: dict[str, object]) -> None:
        super().__init__(prompt, values)
        self.target = target_of(type)

    async def perform(self, context: OperationContext) -> Any:
        target, constrained = self.target, context.supports("schema")
        request = context.request(
            f"{self.prompt}\n{output_sections(target, constrained)}", schema=target.as_object
        )
        first = await context.send(request, _Answer(_Growing(target, self.put).feed).feed)

        def read(reply: Reply) -> Any:
            return read_typed(reply.text, target, as_object=constrained)

        value = await context.read(request, read, first)
        self.put(value)
        context.record_note(self.prompt, fenced(render(value)))
        return value


class _Growing:
    """Shows JSON that is still being written. Nothing here is validated."""

    def __init__(self, target: OutputSchema, put: Callable[[Any], None]) -> None:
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
