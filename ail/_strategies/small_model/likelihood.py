"""Scores options by how likely the model is to write each, so that order cannot matter."""

import re
from collections.abc import Sequence

from ail._data.wording import say
from ail._operations.base import OperationContext
from ail._strategies.calibration import FITTED
from ail._strategies.small_model.claims import claim_in
from ail._text.prompts import Text

SCORED_CHARS = 400


async def option_scores(
    context: OperationContext, question: Text, labels: Sequence[str]
) -> list[float]:
    """Each option's log-probability as the answer, less what it would have with the data blank."""
    choices = tuple(map(_in_words, labels))
    claim = claim_in(question)
    blank = f"{claim.statement} {say('blank')}" if claim.data else say("blank")
    prefill = say("small_answer")
    asked = context.request(question.text, choices=choices, prefill=prefill)
    scores = (await context.send(asked)).logprobs
    priors = (
        await context.send(
            context.aside(blank, context.operation.role, choices=choices, prefill=prefill)
        )
    ).logprobs
    weight = FITTED.prior_weight if max(map(len, choices)) <= FITTED.short_label else 1.0
    return [score - weight * prior for score, prior in zip(scores, priors, strict=True)]


def _in_words(label: str) -> str:
    """`Card_not_working` as a model would write it."""
    if re.fullmatch(r"\w+_[\w?]+", label):
        return label.replace("_", " ").lower()
    return label[:SCORED_CHARS]
