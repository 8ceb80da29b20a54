"""One request, whose first token also tells how sure the model is. The model is never overruled."""

import json
import math
import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from ail._data.errors import UnreadableError
from ail._data.messages import Reply, is_label
from ail._data.wording import say
from ail._operations.base import OperationContext
from ail._operations.decision import Reader, YesOrNo, reading
from ail._operations.evaluate import Scores
from ail._operations.pick import Choice
from ail._operations.queries import Answer
from ail._operations.windows import entry
from ail._text.prompts import with_format
from ail._text.reasons import check_reason, own_words
from ail._text.text import folded, short_answer

GRADES = "01234"
MOST_LABELS = 20  # servers report the 20 likeliest tokens


def softmax(scores: Sequence[float]) -> list[float]:
    top = max(scores)
    weights = [math.exp(score - top) for score in scores]
    total = sum(weights)
    return [weight / total for weight in weights]


class Labels(NamedTuple):
    """Each label's probability, given that the reply is one. Empty if it is likelier to be none."""

    chances: list[float]
    reply: Reply

    @property
    def best(self) -> int:
        return self.chances.index(max(self.chances))

    def means(self, read: Reader[object], expected: object) -> bool:
        """Whether the text, if it goes on, means what its first token did: "No idea" is no "no"."""
        text = self.reply.text
        if not text or (self.reply.finish != "stop" and re.fullmatch(r"\W*[A-Za-z0-9]*", text)):
            return True
        return reading(read, text, True) == [expected]


async def weigh_labels(
    context: OperationContext, frame: str, labels: Sequence[str], **options: Any
) -> Labels:
    reply = await context.send(context.request(frame, choices=tuple(labels), **options))
    return Labels(softmax(reply.logprobs) if is_label(reply) else [], reply)


async def weigh_verdict(context: OperationContext, query: YesOrNo) -> Answer[bool] | None:
    labels = await weigh_labels(context, query.prompt(), query.labels)
    reply = query.first = labels.reply
    if not labels.chances:
        return None
    holds = not labels.best
    if not labels.means(lambda text, wary: query.read(text, wary).value, holds):
        return None
    is_whole = reply.finish == "stop" and reply.text
    return Answer(
        holds, max(labels.chances), query.read(reply.text, False).reason if is_whole else None
    )


async def weigh_choice(context: OperationContext, query: Choice) -> Answer[int] | None:
    if len(options := query.options) > MOST_LABELS:
        return None
    # A mark must be one token, which "10" may not be, and must not start an option itself.
    by_number = len(options) < 10 and not any(option[:1].isdigit() for option in options)
    marks = ("123456789" if by_number else ascii_uppercase)[: len(options)]
    listing = "\n".join(f"{m}. {entry(each)}" for m, each in zip(marks, query.entries, strict=True))
    format = say("pick_format" if by_number else "pick_letter_format")
    frame, form = with_format(query.inputs(listing), format), dict(zip(options, marks, strict=True))
    labels = await weigh_labels(context, frame, marks, items=options, form=form.get)
    query.first = labels.reply if by_number else None
    read = (lambda text, wary: query.read(text, wary).value) if by_number else _read_letter
    if not (labels.chances or by_number) and (said := _said(context, labels.reply, marks)):
        return Answer(marks.index(said))
    if not (labels.chances and labels.means(read, labels.best)):
        return None
    return Answer(labels.best, max(labels.chances), None, dict(enumerate(labels.chances)))


def _said(context: OperationContext, reply: Reply, labels: str) -> str:
    """The label that is the whole of a reply with no probabilities, so as not to ask again."""
    if reply.finish != "stop" or context.conversation.settings.votes > 1:
        return ""
    said = "".join(reading(lambda text, _: short_answer(text), reply.text, True)).strip("*.")
    return said if len(said) == 1 and said in labels else ""


def _read_letter(reply: str, wary: bool) -> int | None:
    """None for a sentence that happens to start with "I" or "A"."""
    check_reason(own_words(folded(reply)), False)
    found = re.match(r"\W*([A-Za-z])(?:\W*$|[.):、\n]| - )", reply)
    return ascii_uppercase.index(found[1].upper()) if found else None


async def weigh_grade(context: OperationContext, query: Scores) -> Answer[dict[str, Any]] | None:
    """A single score, as the expected value of a one-digit grade."""
    if len(query.dimensions) > 1 or not query.are_bare:
        return None
    frame = with_format(query.inputs(query.dimensions), say("grade_format"))
    chances, reply = await weigh_labels(context, frame, GRADES, role="grade_role", form=_grade)
    if not chances and (said := _said(context, reply, GRADES)):
        chances = [float(grade == said) for grade in GRADES]
    elif not (chances and _is_plain_grade(folded(reply.text))):
        return None
    score = sum(grade * chance for grade, chance in enumerate(chances)) / (len(GRADES) - 1)
    return Answer(dict.fromkeys(query.dimensions, round(score, 4)))


def _grade(scores: str) -> str | None:
    grades = [each for each in json.loads(scores).values() if type(each) in (int, float)]
    return str(round(grades[0] * (len(GRADES) - 1))) if len(grades) == 1 else None


def _is_plain_grade(text: str) -> bool:
    """The digit may be only the start of "0.9" or "4/10", or of a reply that takes it back."""
    try:
        check_reason(own_words(text), True)
    except UnreadableError:
        return False
    return len(re.findall(r"\d", text)) < 2
