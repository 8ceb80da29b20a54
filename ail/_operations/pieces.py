"""Turns the pieces of a reply into what a stream yields."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ail._data.errors import ParseError
from ail._data.messages import Reply
from ail._data.patterns import regex
from ail._data.record import Record
from ail._text.conform import resolve
from ail._text.schema import OutputSchema
from ail._text.text import (
    ANSWER_CLOSERS,
    ANSWER_OPENERS,
    OPENING_TAG,
    REASONING_MARKERS,
    closing_of,
)
from ail._tools.written_calls import starts_with_marker

_OPENERS = [marker.lower() for marker in (*REASONING_MARKERS, *ANSWER_OPENERS)]
_LONGEST_MARKER = 64
# gpt-oss, from a server that drops special tokens. Its first word is one token, and so one piece.
_BARE_OPENING, _BARE_CLOSING = "analysis", "assistantfinal"
_BRACKET = regex(r"[<\[]")
_UNCLOSED = regex(r"[<\[][^>\]\n]{0,48}")
_UNFINISHED_NUMBER = "0123456789.+-"
GROWTH = 1.02  # a long reply is parsed again only once it has grown by this factor


def cut_stream_error(reply: Reply) -> ParseError:
    return ParseError(
        "The streamed reply is incomplete: it was cut off at the length limit, `max_tokens`.",
        reply.text,
    )


class AnswerPieces:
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


class UntilCall:
    """Passes on text, up to anything that may be a tool call written as text."""

    def __init__(self, put: Callable[[str], None]) -> None:
        self._put = put
        self._held = ""
        self._is_muted = False
        self._passed: list[str] = []

    def feed(self, piece: str) -> None:
        text, self._held = self._held + piece, ""
        self._is_muted |= not self._passed and text.lstrip().startswith(("{", "[{", "```json"))
        if self._is_muted:
            return
        if not self._passed and "```json".startswith(text.strip()):
            text, self._held = "", text
        elif "<" in text or "[" in text:
            starts = [found.start() for found in _BRACKET.finditer(text)]
            end = next((at for at in starts if starts_with_marker(text, at)), None)
            self._is_muted = end is not None
            if end is None and _UNCLOSED.fullmatch(text, starts[-1]):
                end, self._held = starts[-1], text[starts[-1] :]
            text = text[:end]
        if text:
            self._passed.append(text)
            self._put(text)

    def release(self, said: str, was_heard: bool) -> None:
        """Pass on what is left of the text, now that the reply has ended in calls."""
        held, self._held = self._held, ""
        if held.strip():
            self._passed.append(held)
            self._put(held)
        if said.strip() and not self._is_muted:
            self.finish(said, was_heard)

    def finish(self, answer: str, was_heard: bool) -> None:
        """Pass on what is left of the answer, or all of it if it is that of a later reply."""
        passed = "".join(self._passed)
        is_changed = was_heard and not self._is_muted and not answer.startswith(passed)  # by a hook
        if answer.strip() != passed.strip() and not is_changed:
            self._put(answer.removeprefix(passed))


class GrowingValue:
    """Shows JSON that is still being written. Nothing here is validated.

    If the reply `may_call` tools, JSON that is not made of the record's fields is not shown.
    """

    def __init__(
        self, target: OutputSchema, put: Callable[[Any], None], may_call: bool = False
    ) -> None:
        self._put, self._may_call = put, may_call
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
            if self._may_call and self._fields:
                if not (isinstance(value, dict) and value.keys() <= self._fields.keys()):
                    return
            if value and value != self._shown:
                self._shown = value
                self._put(_records(self._fields | value if isinstance(value, dict) else value))


def _records(value: Any) -> Any:
    if isinstance(value, dict):
        return Record({name: _records(item) for name, item in value.items()})
    return [_records(item) for item in value] if isinstance(value, list) else value
