"""Weighs a claim for a model too small for its yes or no to mean much."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

from ail._data.wording import say
from ail._operations.base import OperationContext
from ail._strategies.calibration import FITTED
from ail._strategies.labels import chance_of, log_odds_of
from ail._strategies.small_model.claims import Claim

# These are names of frames.
EVALUATOR = "small_role"
KNOWN_CLAIMS = ("small_truth", "small_falsehood")
# Each measure is compared with that of texts with no subject: one request and one remark.
NEUTRAL_TEXTS = ("small_neutral_request", "small_neutral_remark")
# The questions put to the model, with their roles.
QUESTIONS = (("small_is_true", "ask_role"), ("small_is_supported", EVALUATOR))

_YES_NO = ("Yes", "No")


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
        ask = partial(context.aside, role=EVALUATOR, choices=_YES_NO, prefill="")
        context.notes["known verdicts"] = [
            await log_odds_of(context, ask(say("small_is_right", claim=say(each))))
            for each in KNOWN_CLAIMS
        ]
    verdicts: list[float] = context.notes["known verdicts"]
    return verdicts


async def _by_itself(context: OperationContext, statement: str) -> float:
    own = await _verdict(context, say("small_is_right", claim=statement), EVALUATOR)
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
        await _scores(context, say("small_describe", data=text), *statements)
        for text in (data, *map(say, NEUTRAL_TEXTS))
    ]
    return [(own, max(neutral)) for own, *neutral in zip(*rows, strict=True)]


async def _about_data(context: OperationContext, statement: str, data: str) -> float:
    evidence, is_weak = -FITTED.evidence_needed, await is_small_model(context)
    for (question, role), weight in zip(QUESTIONS, FITTED.question_weights, strict=True):
        own = await _verdict(context, say(question, data=data, claim=statement), role)
        if not is_weak:
            return own
        neutral = [
            await _verdict(context, say(question, data=text, claim=statement), role)
            for text in map(say, NEUTRAL_TEXTS)
        ]
        evidence += weight * (own - fmean(neutral))

    # What share of the statement's surprise the data removes, and the other way round.
    ((given, alone),) = await as_descriptions(context, [statement], data)
    shares = (given - alone) / max(-alone, 1)
    write, start = say("small_write"), data[: FITTED.long_text_chars]
    (given,) = await _scores(context, f"{write} {statement}", start)
    (alone,) = await _scores(context, write, start)
    shares += (given - alone) / min(max(-alone, 1), FITTED.long_text_nats)
    return evidence + FITTED.share_weight * shares
