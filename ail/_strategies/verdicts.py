"""Yes or no: by the model's label where that can be trusted, and by evidence where it cannot."""

from ail._data.messages import Reply
from ail._operations.base import OperationContext
from ail._operations.decision import YesOrNo
from ail._operations.queries import Answer
from ail._strategies.calibration import FITTED
from ail._strategies.labels import agrees, chance_of, log_odds_of, weigh_labels
from ail._strategies.small_model.claims import Claim, claim_in
from ail._strategies.small_model.evidence import is_small_model, weigh_claim


async def weigh_verdict(context: OperationContext, query: YesOrNo) -> Answer[bool] | None:
    """Declines if the model was not going to write a label, and has no evidence to give."""
    weighed = await weigh_labels(context, query.prompt(), query.labels)
    first = query.first = weighed.reply
    if not weighed.probabilities:
        return None
    plain = agrees(weighed, lambda text, wary: query.read(text, wary).value, not weighed.best)
    chance = weighed.probabilities[0]
    if not (plain and weighed.is_confident):
        if await is_small_model(context):
            said, data = query.instruction, query.data
            chance = await weigh_claim(context, Claim(said.text, data) if data else claim_in(said))
        elif not (plain and weighed.on_format):
            return None
        elif chance > 0.5 and not weighed.is_decided:
            chance = await _less_the_lean(context, query, first)
    holds = chance > 0.5
    has_reason = plain and first.finish == "stop" and first.text and holds != weighed.best
    reason = query.read(first.text, False).reason if has_reason else ""
    is_final = reason or (has_reason and weighed.is_confident)
    return Answer(holds, max(chance, 1 - chance), reason if is_final else None)


async def _less_the_lean(context: OperationContext, query: YesOrNo, reply: Reply) -> float:
    """The chance of a narrow yes, less the model's readiness to say yes to anything."""
    blank = context.aside(query.prompt(blank=True), context.operation.role, choices=query.labels)
    lean = await log_odds_of(context, blank)
    # A model that says no to a blank, or is sure about it, has understood it. That is no bias.
    bias = lean if 0 < lean < FITTED.sure else 0
    return chance_of(reply.logprobs[0] - reply.logprobs[1] - bias)
