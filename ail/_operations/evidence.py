"""Weighs a claim for a model too small for its yes or no to mean much."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import fmean

from ail._data.messages import Request
from ail._operations.base import ASSISTANT, OperationContext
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


async def log_odds_of(context: OperationContext, request: Request) -> float:
    """Of the request's first choice against its second."""
    logprobs = (await context.send(request)).logprobs
    return logprobs[0] - logprobs[1] if logprobs else 0.0


async def is_small_model(context: OperationContext) -> bool:
    """Whether evidence can be had, and the model cannot tell a plain truth from a falsehood."""
    if context.operation.attachments or not context.supports("scoring"):
        return False
    truth, falsehood = await _known_verdicts(context)
    return truth - falsehood < 2 * SURE


async def weigh_claim(context: OperationContext, claim: Claim) -> float:
    """The probability of a claim, from an agent that can score any text."""
    statement, data = claim
    return chance_of(
        await (_about_data(context, statement, data) if data else _by_itself(context, statement))
    )


async def _verdict(context: OperationContext, question: str, role: str) -> float:
    return await log_odds_of(context, context.request(question, role, choices=_YES_NO, prefill=""))


async def _known_verdicts(context: OperationContext) -> Sequence[float]:
    if not context.known_verdicts:
        ask = partial(context.aside, system=EVALUATOR, choices=_YES_NO, prefill="")
        context.known_verdicts = [
            await log_odds_of(context, ask(f"{each}{_IS_IT_RIGHT}")) for each in KNOWN_CLAIMS
        ]
    return context.known_verdicts


async def _by_itself(context: OperationContext, statement: str) -> float:
    own = await _verdict(context, f"{statement}{_IS_IT_RIGHT}", EVALUATOR)
    return own - fmean(await _known_verdicts(context))


async def _scores(context: OperationContext, prompt: str, *replies: str) -> tuple[float, ...]:
    return (
        await context.send(context.request(prompt, EVALUATOR, choices=replies, prefill=""))
    ).logprobs


async def as_descriptions(
    context: OperationContext, statements: list[str], data: str
) -> list[tuple[float, float]]:
    """Each statement's log-probability as a description of `data`, and of a neutral text."""
    rows = [
        await _scores(context, f'Describe this text: "{text}"', *statements)
        for text in (data, *NEUTRAL_TEXTS)
    ]
    return [(own, max(neutral)) for own, *neutral in zip(*rows, strict=True)]


async def _about_data(context: OperationContext, statement: str, data: str) -> float:
    evidence, is_weak = -EVIDENCE_NEEDED, await is_small_model(context)
    for question, system, weight in QUESTIONS:
        own = await _verdict(context, question.format(data=data, claim=statement), system)
        if not is_weak:
            return own
        neutral = [
            await _verdict(context, question.format(data=text, claim=statement), system)
            for text in NEUTRAL_TEXTS
        ]
        evidence += weight * (own - fmean(neutral))

    # What share of the statement's surprise the data removes, and the other way round.
    ((given, alone),) = await as_descriptions(context, [statement], data)
    shares = (given - alone) / max(-alone, 1)
    (given,) = await _scores(context, f"Write a short text. {statement}", data[:LONG_TEXT_CHARS])
    (alone,) = await _scores(context, "Write a short text.", data[:LONG_TEXT_CHARS])
    shares += (given - alone) / min(max(-alone, 1), LONG_TEXT_NATS)
    return evidence + SHARE_WEIGHT * shares
