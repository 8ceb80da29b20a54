"""How judge, validate, pick and eval are decided: by a strategy, or else by asking plainly."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ail._data.errors import ParseError, UnreadableError
from ail._data.messages import Reply, Request
from ail._data.wording import say
from ail._operations.base import OperationContext
from ail._operations.queries import Answer, Query, offer
from ail._text.phrases import UNKNOWN
from ail._text.prompts import with_format
from ail._text.schema import closed_object

T = TypeVar("T")
# Reads a reply. While its second argument, `wary`, is true, it also refuses one that it doubts.
Reader = Callable[[str, bool], T]


@dataclass(slots=True)
class ClosedQuery(Query[T]):
    """A query that one prompt asks."""

    # A reply to the prompt, left by a strategy that declined, so that it is not paid for twice.
    first: Reply | None = field(default=None, init=False)

    @property
    def labels(self) -> Sequence[str]:
        """The possible replies, if they can be listed."""
        return ()

    def prompt(self, format: str = "") -> str:
        """The inputs, then `format` or else the query's own."""
        raise NotImplementedError

    def request_options(self) -> dict[str, Any]:
        return {}

    def read(self, reply: str, wary: bool) -> Answer[T]:
        raise NotImplementedError


@dataclass(slots=True)
class YesOrNo(ClosedQuery[bool]):
    words: tuple[str, str]  # for yes, and for no
    inputs: Callable[[], str]
    format: str
    reader: Reader[tuple[bool, str]]

    @property
    def labels(self) -> tuple[str, str]:
        return self.words

    def prompt(self, format: str = "") -> str:
        return with_format(self.inputs(), format or self.format)

    def read(self, reply: str, wary: bool) -> Answer[bool]:
        holds, reason = self.reader(reply, wary)
        return Answer(holds, None, reason)


async def decide(context: OperationContext, query: ClosedQuery[T]) -> Answer[T]:
    """An agent may learn only from its first reply what it can do, and so get another strategy."""
    before = context.features
    try:
        answer = await offer(context, query) or await ask_plainly(context, query, query.first)
    except ParseError:
        if (better := await offer(context, query, context.features - before)) is None:
            raise
        return better
    gained = context.features - before
    return (await offer(context, query, gained) or answer) if gained else answer


async def ask_plainly(
    context: OperationContext, query: ClosedQuery[T], first: Reply | None, sample: bool = False
) -> Answer[T]:
    """One answer, from the reply `first` if it will do. The model answers freely, so it may think.

    If it must be asked again, a mere doubt no longer counts, and an agent that takes a schema is
    held to the labels.
    """
    wary = True
    if first is not None and (first.finish != "stop" or not first.text):
        # Asking for the whole of an answer that was cut short is already asking again.
        wary = not reading(query.read, first.text, False)
        first = None

    def reader(reply: Reply) -> "Answer[T]":  # quoted, or each call would evaluate it
        nonlocal wary
        was_wary, wary = wary, False
        return query.read(reply.text, was_wary)

    request = context.request(query.prompt(), sample=sample, **query.request_options())
    if "schema" in context.features and query.labels:
        first = first or await context.send(request)
        if first.finish != "stop" or not reading(query.read, first.text, wary):
            request = _held_to_labels(context, query, sample)
    return await context.read(request, reader, first)


def reading(read: Reader[T], text: str, wary: bool) -> list[T]:
    """What `read` makes of the text, or an empty list if it is unreadable."""
    try:
        return [read(text, wary)]
    except UnreadableError:
        return []


def _held_to_labels(context: OperationContext, query: ClosedQuery[Any], sample: bool) -> Request:
    answers = [*query.labels, UNKNOWN]
    fields = {"reason": {"type": "string"}, "answer": {"type": "string", "enum": answers}}
    brief = json.dumps(say("brief_slot"), ensure_ascii=False)
    shape = f'{{"reason": {brief}, "answer": {" | ".join(map(json.dumps, answers))}}}'
    frame = query.prompt(say("json_format", shape=shape))
    schema = closed_object(fields)
    return context.request(frame, schema=schema, sample=sample, **query.request_options())
