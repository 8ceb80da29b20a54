"""What judge, pick and validate share: votes, label probabilities, and the record of decisions."""

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

from ail._errors import UnreadableError
from ail._execution import gather
from ail._messages import Reply
from ail._operations.base import Turn

T = TypeVar("T")

# A model this sure of a label is believed. Correcting it for bias could only make it worse.
CONFIDENT = 0.9
# If the labels together are less likely than this, the model was going to say something else.
ON_FORMAT = 0.5


class Decision(NamedTuple):
    """`probability` is that of `value`: the model's own, its share of the votes, or None."""

    operation: str
    value: Any
    probability: float | None


class Decisions(list[Decision]):
    """The decisions made in a `with ai.decisions()` block, in the order that they finished."""

    def __enter__(self) -> Self:
        self._outer = _LISTENING.get()
        _LISTENING.set((*self._outer, self))
        return self

    def __exit__(self, *exception: object) -> None:
        _LISTENING.set(self._outer)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()


_LISTENING: ContextVar[tuple[Decisions, ...]] = ContextVar("ail.decisions", default=())


def announce(operation: str, value: object, probability: float | None) -> None:
    for listener in _LISTENING.get():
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
    def is_confident(self) -> bool:
        return self.on_format and max(self.probabilities) >= CONFIDENT


async def weigh_labels(turn: Turn, frame: str, labels: Sequence[str], **options: Any) -> Labels:
    """Ask once for the probabilities of one-token labels. There are none if the agent gave none."""
    reply = await turn.send(turn.request(frame, choices=tuple(labels), **options))
    if not reply.logprobs:
        return Labels([], False, reply)
    return Labels(softmax(reply.logprobs), sum(map(math.exp, reply.logprobs)) >= ON_FORMAT, reply)


def agrees(labels: Labels, read: Callable[[str], object], expected: object) -> bool:
    """Whether the text, if it goes on, means what its first token did: "No idea" is not a no."""
    text = labels.reply.text
    if not text or (labels.reply.finish != "stop" and re.fullmatch(r"\W*[A-Za-z0-9]*", text)):
        return True
    try:
        return read(text) == expected
    except UnreadableError:
        return False


async def samples(
    turn: Turn, frame: str, read: Callable[[str], T], first: Reply | None = None, **options: Any
) -> list[T]:
    """One reading of the model's text for each vote. `first` is a reply that is already in hand."""
    votes = turn.conversation.settings.votes

    def ask(first: Reply | None) -> Any:
        request = turn.request(frame, sample=votes > 1, **options)
        return turn.read(request, lambda reply: read(reply.text), first)

    if first is not None and (first.finish != "stop" or not first.text):
        first = None
    if votes == 1:
        return [await ask(first)]
    return await gather([partial(ask, None if vote else first) for vote in range(votes)])


async def vote(
    turn: Turn,
    frame: str,
    read: Callable[[str], T],
    first: Reply | None = None,
    key: Callable[[T], Hashable] = lambda reading: reading,
    **options: Any,
) -> tuple[T, float | None]:
    """The commonest reading and its share of the votes. A tie gets one more vote."""
    readings = await samples(turn, frame, read, first, **options)
    if len(readings) == 1:
        return readings[0], None
    tally = Counter(map(key, readings)).most_common(2)
    if len(tally) == 2 and tally[0][1] == tally[1][1]:
        request = turn.request(frame, sample=True, **options)
        readings.append(await turn.read(request, lambda reply: read(reply.text)))
    winner, count = Counter(map(key, readings)).most_common(1)[0]
    return next(each for each in readings if key(each) == winner), count / len(readings)
