"""Weighs a claim for a model too small for its yes or no to mean much. See docs/accuracy.md.

The claim is put as a plain question, and again after four examples. Claims whose truth is known
show where the model's yes begins, and how far it can be trusted.
"""

import json
import math
from collections.abc import Sequence
from functools import partial
from statistics import correlation, fmean
from typing import Any

from ail._data.codec import fingerprint
from ail._data.messages import Request, request_to_data
from ail._data.patterns import regex
from ail._data.wording import say
from ail._operations.base import OperationContext
from ail._operations.decision import YesOrNo
from ail._operations.evaluate import Scores
from ail._operations.queries import Answer
from ail._strategies.labels import softmax
from ail._strategies.small_model.claims import Claim, claim_about, claim_in
from ail._strategies.small_model.measured import once
from ail._strategies.small_model.turns import after_turns
from ail._text.examples import left_out
from ail._text.prompts import Text

SURE = math.log(9)  # nine chances in ten, as log-odds
LEAST_TRUST = 0.1
WEAK = 0.5  # a model that is trusted less says yes to some claims whatever the data

Examples = Sequence[tuple[Claim, bool]]
_SENTENCE = regex(r"^(?:It|The|This) |[.?!。？！]$")


def _listed(frame: str) -> list[tuple[Claim, bool]]:
    """The claims of a frame, whose lines are `text | claim | Yes` or `No`."""
    rows = (map(str.strip, line.split("|")) for line in say(frame).strip().splitlines())
    return [(Claim(statement, data), answer == "Yes") for data, statement, answer in rows]


def _question(claim: Claim, frame: str) -> str:
    text = say("small_text", data=claim.data) + "\n" if claim.data else ""
    return text + say(frame, claim=claim.statement)


async def _log_odds(
    context: OperationContext,
    claim: Claim,
    after_examples: bool,
    is_known: bool = False,
    own: Examples = (),
) -> float:
    plain = "small_is_true" if claim.data else "small_is_right"
    question = _question(claim, "small_yes_or_no" if after_examples else plain)
    ask = context.aside if is_known else partial(context.request, form=left_out)
    request: Request = ask(question, "ask_role", choices=("Yes", "No"), prefill="")
    examples = (own or _listed("small_examples")) if after_examples else ()
    turns = [(_question(c, "small_yes_or_no"), "Yes" if holds else "No") for c, holds in examples]
    yes, no = (await context.send(after_turns(request, turns))).logprobs or (0, 0)
    return yes - no


async def _on_known_claims(context: OperationContext, after_examples: bool) -> list[float]:
    async def measure() -> list[float]:
        claims = _listed("small_known")
        return [await _log_odds(context, claim, after_examples, True) for claim, _ in claims]

    return await once(context, (after_examples, say("small_known")), measure)


async def is_small_model(context: OperationContext) -> bool:
    """Whether text can be scored, and the model is wrong or unsure about a known claim."""
    if context.operation.attachments or not context.supports("scoring"):
        return False
    pairs = zip(await _on_known_claims(context, False), _listed("small_known"), strict=True)
    return any((odds if holds else -odds) < SURE for odds, (_, holds) in pairs)


async def chance_of(context: OperationContext, claim: Claim, examples: Examples = ()) -> float:
    both_ways = [await _on_known_claims(context, way) for way in (False, True)]
    known = list(map(math.fsum, zip(*both_ways, strict=True)))
    truths = [float(holds) for _, holds in _listed("small_known")]
    trust = correlation(known, truths) if len(set(known)) > 1 else 0
    odds = await _log_odds(context, claim, False)
    odds += await _log_odds(context, claim, True, own=examples)
    if trust < WEAK and claim.data:
        odds -= max(await _lean(context, claim.statement) - fmean(both_ways[0]), 0)
    return softmax([max(trust, LEAST_TRUST) * (odds - fmean(known)), 0])[0]


async def _lean(context: OperationContext, statement: str) -> float:
    """The log-odds of a claim about a remark that has no subject."""
    neutral = Claim(statement, say("small_neutral"))
    request = context.request(_question(neutral, "small_is_true"), form=left_out)
    name = fingerprint(request_to_data(request))
    return await once(context, name, lambda: _log_odds(context, neutral, False))


async def weigh_claim(context: OperationContext, query: YesOrNo) -> Answer[bool] | None:
    """It gives no reason: that of such a model is worth less than the condition itself."""
    if not await is_small_model(context):
        return None
    said, data = query.instruction, query.data
    claim = Claim(said.text, data) if data else claim_in(said)
    examples = [
        (claim_about(given, claim, Text("") if data else said), answer == query.words[0])
        for given, answer in context.fitting_examples()
    ]
    chance = await chance_of(context, claim, examples)
    return Answer(chance > 0.5, max(chance, 1 - chance), "")


async def weigh_qualities(
    context: OperationContext, query: Scores
) -> Answer[dict[str, Any]] | None:
    """Each score is the chance that the data has that quality."""
    if not (query.are_bare and await is_small_model(context)):
        return None
    scores = {}
    for name, quality in query.dimensions.items():
        said = quality if _SENTENCE.search(quality) else say("small_shows", quality=quality)
        claim = Claim(f"{said} {query.instruction.text}".strip(), query.data)
        examples = [
            (claim_about(given, claim, Text("")), score >= 0.5)
            for given, answer in context.fitting_examples()
            if (score := json.loads(answer).get(name)) is not None
        ]
        scores[name] = round(await chance_of(context, claim, examples), 4)
    return Answer(scores)
