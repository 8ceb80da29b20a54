"""A choice by the probabilities of its options, free of the model's taste for a position."""

import math
import re
from functools import partial
from statistics import fmean
from string import ascii_uppercase

from ail._concurrency.execution import gather
from ail._data.wording import say
from ail._operations.base import OperationContext
from ail._operations.pick import Choice
from ail._operations.queries import Answer
from ail._operations.windows import entry
from ail._strategies.calibration import FITTED
from ail._strategies.labels import Labels, agrees, softmax, weigh_labels
from ail._strategies.small_model.likelihood import option_scores
from ail._text.prompts import with_format
from ail._text.reasons import check_reason, own_words
from ail._text.text import folded


async def weigh_choice(context: OperationContext, query: Choice) -> Answer[int] | None:
    weighed, by_number = await _weigh(context, query), _is_numbered(query.options)
    query.first = weighed.reply if by_number else None
    if not weighed.probabilities:
        return None
    read = (lambda text, wary: query.read(text, wary).value) if by_number else _read_letter
    if not agrees(weighed, read, weighed.best):
        weighed = weighed._replace(on_format=False)
    chances = await _unbiased(context, query, weighed)
    if not chances:
        return None
    return Answer(chances.index(max(chances)), max(chances), None, dict(enumerate(chances)))


async def _weigh(context: OperationContext, query: Choice, shift: int = 0) -> Labels:
    """Ask with the first `shift` options moved to the end."""
    options = query.options[shift:] + query.options[:shift]
    entries = query.entries[shift:] + query.entries[:shift]
    by_number = _is_numbered(options)
    marks = "123456789" if by_number else ascii_uppercase
    listing = "\n".join(f"{m}. {entry(each)}" for m, each in zip(marks, entries, strict=False))
    frame = with_format(
        query.inputs(listing), say("pick_format" if by_number else "pick_letter_format")
    )
    return await weigh_labels(context, frame, marks[: len(options)], items=options)


async def _unbiased(context: OperationContext, query: Choice, first: Labels) -> list[float]:
    """Each option's probability. Empty if unknown."""
    size = len(query.options)
    can_score = context.supports("scoring") and not context.operation.attachments

    async def rotated(shift: int) -> list[float]:
        chances = (await _weigh(context, query, shift)).probabilities
        return chances[size - shift :] + chances[: size - shift]

    if first.is_decided if can_score else first.is_confident:
        # Models lean to the first option. Where calls are free, any sure answer is checked.
        if first.best and not can_score:
            return first.probabilities
        again = await rotated(size // 2)
        if again and again[first.best] > 0.5:
            return [fmean(pair) for pair in zip(first.probabilities, again, strict=True)]
    if can_score:
        return softmax(await option_scores(context, query.instruction, query.entries))
    if not first.on_format:
        return []
    count = min(size, FITTED.rotations) if query.is_final or first.best == 0 else 1
    rounds = await gather([partial(rotated, n * size // count) for n in range(1, count)])
    columns = zip(first.probabilities, *filter(None, rounds), strict=True)
    return softmax([fmean(math.log(max(p, 1e-12)) for p in column) for column in columns])


def _read_letter(reply: str, wary: bool) -> int | None:
    """None for a sentence that happens to start with "I" or "A"."""
    check_reason(own_words(folded(reply)), False)
    found = re.match(r"\W*([A-Za-z])(?:\W*$|[.):、\n]| - )", reply)
    return ascii_uppercase.index(found[1].upper()) if found else None


def _is_numbered(labels: tuple[str, ...]) -> bool:
    """A mark must be one token, which "10" may not be, and must not start an option itself."""
    return len(labels) < 10 and not any(label[:1].isdigit() for label in labels)
