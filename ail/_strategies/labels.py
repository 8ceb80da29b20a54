"""The probabilities of one-token labels at the start of a reply."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ail._data.messages import Reply, Request
from ail._operations.base import OperationContext
from ail._operations.decision import Reader, reading
from ail._strategies.calibration import FITTED


def softmax(scores: Sequence[float]) -> list[float]:
    top = max(scores)
    weights = [math.exp(score - top) for score in scores]
    total = sum(weights)
    return [weight / total for weight in weights]


def chance_of(log_odds: float) -> float:
    return softmax([log_odds, 0.0])[0]


async def log_odds_of(context: OperationContext, request: Request) -> float:
    """Of the request's first choice against its second."""
    logprobs = (await context.send(request)).logprobs
    return logprobs[0] - logprobs[1] if logprobs else 0.0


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
        return self.on_format and max(self.probabilities) >= FITTED.decided

    @property
    def is_confident(self) -> bool:
        return self.on_format and max(self.probabilities) >= FITTED.confident


async def weigh_labels(
    context: OperationContext, frame: str, labels: Sequence[str], **options: Any
) -> Labels:
    """Ask once for the probabilities of one-token labels. There are none if the agent gave none."""
    reply = await context.send(context.request(frame, choices=tuple(labels), **options))
    if not reply.logprobs:
        return Labels([], False, reply)
    return Labels(
        softmax(reply.logprobs), sum(map(math.exp, reply.logprobs)) >= FITTED.on_format, reply
    )


def agrees(labels: Labels, read: Reader[object], expected: object) -> bool:
    """Whether the text, if it goes on, means what its first token did: "No idea" is not a no."""
    text = labels.reply.text
    if not text or (labels.reply.finish != "stop" and re.fullmatch(r"\W*[A-Za-z0-9]*", text)):
        return True
    return reading(read, text, True) == [expected]
