"""Yes or no: by the model's label where that can be trusted, and by evidence where it cannot."""

from collections.abc import Callable
from typing import NamedTuple

from ail._operations.base import Turn
from ail._operations.claims import Claim
from ail._operations.decision import agrees, vote, weigh_labels
from ail._operations.evidence import SURE, chance_of, log_odds_of, needs_help, weigh_claim


class Verdict(NamedTuple):
    """`reason` is None where the model was not asked for one."""

    holds: bool
    reason: str | None
    probability: float | None


async def decide(
    turn: Turn,
    frame: Callable[[bool], str],
    labels: tuple[str, str],
    read: Callable[[str], tuple[bool, str]],
    claim: Callable[[], Claim],
) -> Verdict:
    """Decide between two labels, the affirmative first. `frame(True)` has its data left blank."""
    first = None
    if turn.supports("logprobs"):
        weighed = await weigh_labels(turn, frame(False), labels)
        first, chance = weighed.reply, None
        plain = bool(weighed.probabilities) and agrees(
            weighed, lambda t: read(t)[0], not weighed.best
        )
        if plain and weighed.is_confident:
            chance = weighed.probabilities[0]
        elif weighed.probabilities and await needs_help(turn):
            chance = await weigh_claim(turn, claim())
        elif plain and weighed.on_format:
            lean = await log_odds_of(
                turn, turn.aside(frame(True), turn.operation.role, choices=labels)
            )
            # A model that is sure about a blank has understood it, and that is no bias.
            chance = chance_of(
                first.logprobs[0] - first.logprobs[1] - (lean if abs(lean) < SURE else 0)
            )
        if chance is not None:
            reason = (
                read(first.text)[1] if plain and first.finish == "stop" and first.text else None
            )
            return Verdict(
                chance > 0.5, reason if weighed.is_confident else None, max(chance, 1 - chance)
            )
    (holds, reason), share = await vote(turn, frame(False), read, first, key=lambda each: each[0])
    return Verdict(holds, reason, share)
