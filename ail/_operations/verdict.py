"""Yes or no: by the model's label where that can be trusted, and by evidence where it cannot."""

from collections.abc import Callable
from typing import NamedTuple

from ail._data.messages import Reply
from ail._operations.base import OperationContext
from ail._operations.claims import Claim
from ail._operations.decision import Reader, agrees, vote, weigh_labels
from ail._operations.evidence import SURE, chance_of, is_small_model, log_odds_of, weigh_claim


class Verdict(NamedTuple):
    """`reason` is None where the model was not asked for one."""

    holds: bool
    reason: str | None
    probability: float | None


async def decide(
    context: OperationContext,
    frame: Callable[[bool], str],
    labels: tuple[str, str],
    read: Reader[tuple[bool, str]],
    claim: Callable[[], Claim],
) -> Verdict:
    """Decide between two labels, the affirmative first. `frame(True)` has its data left blank."""
    first = None
    if context.supports("logprobs"):
        weighed = await weigh_labels(context, frame(False), labels)
        first, chance = weighed.reply, None
        plain = bool(weighed.probabilities) and agrees(
            weighed, lambda text, wary: read(text, wary)[0], not weighed.best
        )
        if plain and weighed.is_confident:
            chance = weighed.probabilities[0]
        elif weighed.probabilities and await is_small_model(context):
            chance = await weigh_claim(context, claim())
        elif plain and weighed.on_format:
            chance = weighed.probabilities[0]
            if chance > 0.5 and not weighed.is_decided:
                chance = await _less_the_lean(context, frame(True), labels, first)
        if chance is not None:
            holds = chance > 0.5
            has_reason = plain and first.finish == "stop" and first.text and holds != weighed.best
            reason = read(first.text, False)[1] if has_reason else ""
            is_final = reason or (has_reason and weighed.is_confident)
            return Verdict(holds, reason if is_final else None, max(chance, 1 - chance))
    (holds, reason), share = await vote(
        context, frame(False), read, first, labels, key=lambda each: each[0]
    )
    return Verdict(holds, reason, share)


async def _less_the_lean(
    context: OperationContext, blank: str, labels: tuple[str, str], reply: Reply
) -> float:
    """The chance of a narrow yes, less the model's readiness to say yes to anything."""
    lean = await log_odds_of(context, context.aside(blank, context.operation.role, choices=labels))
    # A model that says no to a blank, or is sure about it, has understood it. That is no bias.
    return chance_of(reply.logprobs[0] - reply.logprobs[1] - (lean if 0 < lean < SURE else 0))
