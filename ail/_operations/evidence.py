"""Weighs a claim for a model too small for its yes or no to mean much."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import fmean

from ail._messages import Request
from ail._operations.base import ASSISTANT, Turn
from ail._operations.claims import Claim
from ail._operations.decision import CONFIDENT, softmax

EVALUATOR = "You are a precise evaluator."
SURE = math.log(CONFIDENT / (1 - CONFIDENT))
KNOWN_CLAIMS = ("Snow is white.", "Snow is black.")

# Each measure is compared with that of texts with no subject: one request and one remark.
NEUTRAL_TEXTS = (
    "Hi, I have a problem with my order. Can you help me?",
    "Thanks, that is all for now.",
)
# The questions put to the model, with their system texts and weights. See docs/accuracy.md.
QUESTIONS = (
    ('Text: "{data}"\n\nBased on the text, is the following true?\n{claim}', ASSISTANT, 1.5),
    (
        'Text: "{data}"\nClaim: {claim}\nDoes the text support the claim? Answer Yes or No.',
        EVALUATOR,
        3.0,
    ),
)
SHARE_WEIGHT = 10.0
EVIDENCE_NEEDED = 3.6
# A claim explains only so much of a text, so a long one counts as this many nats and characters.
LONG_TEXT_NATS = 80.0
LONG_TEXT_CHARS = 300

_YES_NO = ("Yes", "No")
_IS_IT_RIGHT = "\n\nIs that right? Answer Yes or No."


def chance_of(log_odds: float) -> float:
    return softmax([log_odds, 0.0])[0]


async def log_odds_of(turn: Turn, request: Request) -> float:
    """Of the request's first choice against its second."""
    logprobs = (await turn.send(request)).logprobs
    return logprobs[0] - logprobs[1] if logprobs else 0.0


async def needs_help(turn: Turn) -> bool:
    """Whether evidence can be had, and the model cannot tell a plain truth from a falsehood."""
    if turn.operation.attachments or not turn.supports("scoring"):
        return False
    truth, falsehood = await _known_verdicts(turn)
    return truth - falsehood < 2 * SURE


async def weigh_claim(turn: Turn, claim: Claim) -> float:
    """The probability of a claim, from an agent that can score any text."""
    statement, data = claim
    return chance_of(
        await (_about_data(turn, statement, data) if data else _by_itself(turn, statement))
    )


async def _verdict(turn: Turn, question: str, role: str) -> float:
    return await log_odds_of(turn, turn.request(question, role, choices=_YES_NO, prefill=""))


async def _known_verdicts(turn: Turn) -> Sequence[float]:
    if not turn.known_verdicts:
        ask = partial(turn.aside, system=EVALUATOR, choices=_YES_NO, prefill="")
        turn.known_verdicts = [
            await log_odds_of(turn, ask(f"{each}{_IS_IT_RIGHT}")) for each in KNOWN_CLAIMS
        ]
    return turn.known_verdicts


async def _by_itself(turn: Turn, statement: str) -> float:
    own = await _verdict(turn, f"{statement}{_IS_IT_RIGHT}", EVALUATOR)
    return own - fmean(await _known_verdicts(turn))


async def _scores(turn: Turn, prompt: str, *replies: str) -> tuple[float, ...]:
    return (await turn.send(turn.request(prompt, EVALUATOR, choices=replies, prefill=""))).logprobs


async def as_descriptions(
    turn: Turn, statements: list[str], data: str
) -> list[tuple[float, float]]:
    """Each statement's log-probability as a description of `data`, and of a neutral text."""
    rows = [
        await _scores(turn, f'Describe this text: "{text}"', *statements)
        for text in (data, *NEUTRAL_TEXTS)
    ]
    return [(own, max(neutral)) for own, *neutral in zip(*rows, strict=True)]


async def _about_data(turn: Turn, statement: str, data: str) -> float:
    evidence, is_weak = -EVIDENCE_NEEDED, await needs_help(turn)
    for question, system, weight in QUESTIONS:
        own = await _verdict(turn, question.format(data=data, claim=statement), system)
        if not is_weak:
            return own
        neutral = [
            await _verdict(turn, question.format(data=text, claim=statement), system)
            for text in NEUTRAL_TEXTS
        ]
        evidence += weight * (own - fmean(neutral))

    # What share of the statement's surprise the data removes, and the other way round.
    ((given, alone),) = await as_descriptions(turn, [statement], data)
    shares = (given - alone) / max(-alone, 1)
    (given,) = await _scores(turn, f"Write a short text. {statement}", data[:LONG_TEXT_CHARS])
    (alone,) = await _scores(turn, "Write a short text.", data[:LONG_TEXT_CHARS])
    shares += (given - alone) / min(max(-alone, 1), LONG_TEXT_NATS)
    return evidence + SHARE_WEIGHT * shares
