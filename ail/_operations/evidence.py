"""Yes-or-no decisions: by the model's label where it is sure, and by evidence where not."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from ail._messages import Request
from ail._operations.base import Turn
from ail._operations.claims import Claim
from ail._operations.decision import CONFIDENT, agrees, softmax, vote, weigh_labels

EVALUATOR = "You are a precise evaluator."
SURE = math.log(CONFIDENT / (1 - CONFIDENT))

# A small model's yes or no says little by itself, so it is compared with what the model makes of
# texts that have no subject: one request and one remark. See docs/accuracy.md for the weights.
NEUTRAL_TEXTS = (
    "Hi, I have a problem with my order. Can you help me?",
    "Thanks, that is all for now.",
)
KNOWN_CLAIMS = ("Snow is white.", "Snow is black.")
VERDICT_WEIGHT = 5.0
EVIDENCE_NEEDED = 3.5
EVIDENCE_SCALE = 3.0

_YES_NO = ("Yes", "No")
_IS_IT_RIGHT = "\n\nIs that right? Answer Yes or No."
_FIRST_VERB = re.compile(
    r"\b(?:is|are|was|were|does|do|did|must|should|can|has|have|contains?|mentions?)"
    r"(?P<negation>n't|(?: (?:contain|have|mention|include))?(?P<word> (?:not|never|no))\b)?(?!\w)",
    re.IGNORECASE,
)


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
        elif weighed.probabilities and turn.supports("scoring") and not turn.operation.attachments:
            chance = await weigh_claim(turn, claim())
        elif plain and weighed.on_format:
            lean = await _log_odds(
                turn, turn.aside(frame(True), turn.operation.role, choices=labels)
            )
            # A model that is sure about a blank has understood it, and that is no bias.
            chance = _chance(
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


def _chance(log_odds: float) -> float:
    return softmax([log_odds, 0.0])[0]


async def _log_odds(turn: Turn, request: Request) -> float:
    logprobs = (await turn.send(request)).logprobs
    return logprobs[0] - logprobs[1] if logprobs else 0.0


async def weigh_claim(turn: Turn, claim: Claim) -> float:
    """The probability of a claim, from an agent that can score any text."""
    statement, negated = _affirmative(claim.statement)
    log_odds = await (
        _about_data(turn, statement, claim.data) if claim.data else _by_itself(turn, statement)
    )
    return _chance(-log_odds if negated else log_odds)


def _affirmative(statement: str) -> tuple[str, bool]:
    """Small models overlook a `not`, so the claim without it is weighed instead."""
    verb = _FIRST_VERB.search(statement)
    if (
        verb is None
        or not verb["negation"]
        or re.search(r"\babout\b|[\"“]", statement[: verb.start()])
    ):
        return statement, False
    start, end = verb.span("word" if verb["word"] else "negation")
    return statement[:start] + statement[end:], True


async def is_discerning(turn: Turn) -> bool:
    """Whether the model can tell a plain truth from a plain falsehood, and so needs no help."""
    truth, falsehood = await _known_verdicts(turn)
    return truth - falsehood >= 2 * SURE


async def _known_verdicts(turn: Turn) -> list[float]:
    return [
        await _log_odds(
            turn, turn.aside(f"{each}{_IS_IT_RIGHT}", EVALUATOR, choices=_YES_NO, prefill="")
        )
        for each in KNOWN_CLAIMS
    ]


async def _by_itself(turn: Turn, statement: str) -> float:
    asked = turn.request(f"{statement}{_IS_IT_RIGHT}", EVALUATOR, choices=_YES_NO, prefill="")
    return await _log_odds(turn, asked) - sum(await _known_verdicts(turn)) / len(KNOWN_CLAIMS)


async def support_for(turn: Turn, statements: list[str], data: str) -> list[float]:
    """How much likelier, in nats, each statement is to describe `data` than a neutral text."""
    requests = [
        turn.aside(
            f'Describe this text: "{text}"', EVALUATOR, choices=tuple(statements), prefill=""
        )
        for text in (data, *NEUTRAL_TEXTS)
    ]
    rows = [(await turn.send(request)).logprobs for request in requests]
    return [own - max(neutral) for own, *neutral in zip(*rows, strict=True)]


async def _about_data(turn: Turn, statement: str, data: str) -> float:
    async def verdict(text: str) -> float:
        question = f'Text: "{text}"\n\nBased on the text, is the following true?\n{statement}'
        return await _log_odds(turn, turn.aside(question, choices=_YES_NO, prefill=""))

    own, *neutral = [await verdict(text) for text in (data, *NEUTRAL_TEXTS)]
    if min(map(abs, neutral)) >= SURE:  # this model can answer the question, so its answer stands
        return own
    (support,) = await support_for(turn, [statement], data)
    evidence = support + VERDICT_WEIGHT * (own - sum(neutral) / len(neutral))
    return (evidence - EVIDENCE_NEEDED) / EVIDENCE_SCALE
