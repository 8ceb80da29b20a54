"""Scores as the expected value of a one-digit grade."""

import re
from functools import partial
from typing import Any

from ail._concurrency.execution import gather
from ail._data.errors import UnreadableError
from ail._data.patterns import regex
from ail._data.wording import say
from ail._operations.base import OperationContext
from ail._operations.evaluate import Scores
from ail._operations.queries import Answer
from ail._strategies.labels import weigh_labels
from ail._strategies.small_model.claims import Claim
from ail._strategies.small_model.evidence import weigh_claim
from ail._text.prompts import with_format
from ail._text.reasons import check_reason, own_words
from ail._text.text import folded

GRADES = "01234"
_SENTENCE = regex(r"^(?:It|The|This) |[.?!。？！]$")


async def weigh_scores(context: OperationContext, query: Scores) -> Answer[dict[str, Any]] | None:
    """Declines unless every dimension is a bare number, and gets a grade."""
    for field in query.fields.values():
        if field.get("type") != "number" or len(field.keys() - {"description", "default"}) > 1:
            return None
    first, *others = query.dimensions
    # The first dimension goes alone, to find out whether the server gives probabilities.
    scores = [await _expected_score(context, query, first)]
    if others and scores[0] is not None:
        scores += await gather([partial(_expected_score, context, query, name) for name in others])
    return None if None in scores else Answer(dict(zip(query.dimensions, scores, strict=True)))


async def _expected_score(context: OperationContext, query: Scores, name: str) -> float | None:
    frame = with_format(query.inputs({name: query.dimensions[name]}), say("grade_format"))
    grades = await weigh_labels(context, frame, GRADES, role="grade_role")
    is_grade = grades.on_format and _is_plain_grade(folded(grades.reply.text))
    if is_grade and (max(grades.probabilities) >= 0.5 or not context.supports("scoring")):
        return round(sum(g * p for g, p in enumerate(grades.probabilities)) / (len(GRADES) - 1), 4)
    if context.operation.attachments or not context.supports("scoring"):
        return None
    quality = query.dimensions[name]
    claim = quality if _SENTENCE.search(quality) else say("small_shows", quality=quality)
    claim = f"{claim} {query.instruction.text}".strip()
    return round(await weigh_claim(context, Claim(claim, query.data)), 4)


def _is_plain_grade(text: str) -> bool:
    """The digit may be only the start of "0.9" or "4/10", or of a reply that takes it back."""
    try:
        check_reason(own_words(text), True)
    except UnreadableError:
        return False
    return len(re.findall(r"\d", text)) < 2
