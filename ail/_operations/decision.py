"""What judge, pick and validate share: votes, label probabilities, and the record of decisions."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ail._concurrency.execution import gather
from ail._data.errors import UnreadableError
from ail._data.messages import Reply, Request
from ail._operations.base import OperationContext
from ail._scope import SharedBlock, scope
from ail._text.phrases import UNKNOWN

T = TypeVar("T")
# Reads a reply. While its second argument, `wary`, is true, it also refuses one that it doubts.
Reader = Callable[[str, bool], T]

# A model this sure of a label is believed. Correcting it for bias could only make it worse.
CONFIDENT = 0.9
# A model this sure has made up its mind, and what it says of a blank input cannot change that.
DECIDED = 2 / 3
# If the labels together are less likely than this, the model was going to say something else.
ON_FORMAT = 0.5


class Decision(NamedTuple):
    """`probability` is that of `value`: the model's own, its share of the votes, or None."""

    operation: str
    value: Any
    probability: float | None


class Decisions(list[Decision], SharedBlock):
    """The decisions made in a `with ai.decisions()` block, in the order that they finished."""

    _listed_in = "listeners"


def announce(operation: str, value: object, probability: float | None) -> None:
    for listener in scope().listeners:
        listener.append(Decision(operation, value, probability))


def softmax(scores: Sequence[float]) -> list[float]:
    top = max(scores)
    weights = [math.exp(score - top) for score in scores]
    total = sum(weights)
    return [weight / total for weight in weights]


class Labels(NamedTuple):
    """The probability of each label given that the reply is one, and the reply itself."""

    probabilities: list[float]
    on_format: bool
    reply: Reply

    @property
    def best(self) -> int:
        return self.probabilities.index(max(self.probabilities))

    @property
    def is_decided(self) -> bool:
        return self.on_format and max(self.probabilities) >= DECIDED

    @property
    def is_confident(self) -> bool:
        return self.on_format and max(self.probabilities) >= CONFIDENT


async def weigh_labels(
    context: OperationContext, frame: str, labels: Sequence[str], **options: Any
) -> Labels:
    """Ask once for the probabilities of one-token labels. There are none if the agent gave none."""
    reply = await context.send(context.request(frame, choices=tuple(labels), **options))
    if not reply.logprobs:
        return Labels([], False, reply)
    return Labels(softmax(reply.logprobs), sum(map(math.exp, reply.logprobs)) >= ON_FORMAT, reply)


def agrees(labels: Labels, read: Reader[object], expected: object) -> bool:
    """Whether the text, if it goes on, means what its first token did: "No idea" is not a no."""
    text = labels.reply.text
    if not text or (labels.reply.finish != "stop" and re.fullmatch(r"\W*[A-Za-z0-9]*", text)):
        return True
    return _reading(read, text, True) == [expected]


def _reading(read: Reader[T], text: str, wary: bool) -> list[T]:
    try:
        return [read(text, wary)]
    except UnreadableError:
        return []


async def _ask(
    context: OperationContext,
    frame: str,
    read: Reader[T],
    first: Reply | None,
    answers: Sequence[str],
    **options: Any,
) -> T:
    """One reading. The model first answers freely, as it may need to think.

    If it must be asked again, a mere doubt no longer counts, and an agent that takes a schema is
    held to `answers`.
    """
    wary = True
    if first is not None and (first.finish != "stop" or not first.text):
        # Asking for the whole of an answer that was cut short is already asking again.
        wary = not _reading(read, first.text, False)
        first = None

    def reader(reply: Reply) -> T:
        nonlocal wary
        was_wary, wary = wary, False
        return read(reply.text, was_wary)

    request = context.request(frame, **options)
    if answers and context.supports("schema"):
        first = first or await context.send(request)
        if first.finish != "stop" or not _reading(read, first.text, wary):
            request = _held_to([*answers, UNKNOWN], context, frame, options)
    return await context.read(request, reader, first)


def _held_to(
    answers: list[str], context: OperationContext, frame: str, options: dict[str, Any]
) -> Request:
    fields = {"reason": {"type": "string"}, "answer": {"type": "string", "enum": answers}}
    schema = {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }
    shape = f'{{"reason": "<in brief>", "answer": {" | ".join(map(json.dumps, answers))}}}'
    inputs = frame.rpartition("[Output Format]")[0]
    return context.request(
        f"{inputs}[Output Format]\nReturn only JSON: {shape}", schema=schema, **options
    )


async def samples(
    context: OperationContext,
    frame: str,
    read: Reader[T],
    first: Reply | None = None,
    answers: Sequence[str] = (),
    **options: Any,
) -> list[T]:
    """One reading of the model's text for each vote. `first` is a reply that is already in hand."""
    votes = context.conversation.settings.votes
    if votes == 1:
        return [await _ask(context, frame, read, first, answers, **options)]
    ask = partial(_ask, context, frame, read, answers=answers, sample=True, **options)
    return await gather([partial(ask, None if vote else first) for vote in range(votes)])


async def vote(
    context: OperationContext,
    frame: str,
    read: Reader[T],
    first: Reply | None,
    answers: Sequence[str],
    key: Callable[[T], Hashable] = lambda reading: reading,
    **options: Any,
) -> tuple[T, float | None]:
    """The commonest reading and its share of the votes. A tie gets one more vote."""
    readings = await samples(context, frame, read, first, answers, **options)
    if len(readings) == 1:
        return readings[0], None
    tally = Counter(map(key, readings)).most_common(2)
    if len(tally) == 2 and tally[0][1] == tally[1][1]:
        readings.append(await _ask(context, frame, read, None, answers, sample=True, **options))
    winner, count = Counter(map(key, readings)).most_common(1)[0]
    return next(each for each in readings if key(each) == winner), count / len(readings)
