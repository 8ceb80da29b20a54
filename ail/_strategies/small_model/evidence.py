"""Weighs a claim for a model too small for its yes or no to mean much."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

from ail._operations.base import ASSISTANT, OperationContext
from ail._strategies.calibration import FITTED
from ail._strategies.labels import chance_of, log_odds_of
from ail._strategies.small_model.claims import Claim

EVALUATOR = "You are a precise evaluator."
KNOWN_CLAIMS = ("Snow is white.", "Snow is black.")

# Each measure is compared with that of texts with no subject: one request and one remark.
NEUTRAL_TEXTS = (
    "Hi, I have a problem with my order. Can you help me?",
    "Thanks, that is all for now.",
)
# The questions put to the model, with their system texts.
QUESTIONS = (
    ('Text: "{data}"\n\nBased on the text, is the following true?\n{claim}', ASSISTANT),
    (
        'Text: "{data}"\nClaim: {claim}\nDoes the text support the claim? Answer Yes or No.',
        EVALUATOR,
    ),
)

_YES_NO = ("Yes", "No")
_IS_IT_RIGHT = "\n\nIs that right? Answer Yes or No."


async def is_small_model(context: OperationContext) -> bool:
    """Whether evidence can be had, and the model cannot tell a plain truth from a falsehood."""
    if context.operation.attachments or not context.supports("scoring"):
        return False
    truth, falsehood = await _known_verdicts(context)
    return truth - falsehood < 2 * FITTED.sure


async def weigh_claim(context: OperationContext, claim: Claim) -> float:
    """The probability of a claim, from an agent that can score any text."""
    statement, data = claim
    return chance_of(
        await (_about_data(context, statement, data) if data else _by_itself(context, statement))
    )


async def _verdict(context: OperationContext, question: str, role: str) -> float:
    return await log_odds_of(context, context.request(question, role, choices=_YES_NO, prefill=""))


async def _known_verdicts(context: OperationContext) -> Sequence[float]:
    if "known verdicts" not in context.notes:
        ask = partial(context.aside, system=EVALUATOR, choices=_YES_NO, prefill="")
        context.notes["known verdicts"] = [
            await log_odds_of(context, ask(f"{each}{_IS_IT_RIGHT}")) for each in KNOWN_CLAIMS
        ]
    verdicts: list[float] = context.notes["known verdicts"]
    return verdicts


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
    evidence, is_weak = -FITTED.evidence_needed, await is_small_model(context)
    for (question, system), weight in zip(QUESTIONS, FITTED.question_weights, strict=True):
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
    (given,) = await _scores(
        context, f"Write a short text. {statement}", data[: FITTED.long_text_chars]
    )
    (alone,) = await _scores(context, "Write a short text.", data[: FITTED.long_text_chars])
    shares += (given - alone) / min(max(-alone, 1), FITTED.long_text_nats)
    return evidence + FITTED.share_weight * shares
