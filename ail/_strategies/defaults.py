"""The strategies of a runtime, in the order in which they are offered a query."""

from typing import Any

from ail._operations.act import NextStep
from ail._operations.base import OperationContext
from ail._operations.decision import YesOrNo
from ail._operations.evaluate import Scores
from ail._operations.extract import Extraction
from ail._operations.pick import Choice
from ail._operations.queries import Answer, Query, Strategy
from ail._strategies.grades import weigh_scores
from ail._strategies.heats import in_heats
from ail._strategies.rotations import weigh_choice
from ail._strategies.verdicts import weigh_verdict
from ail._strategies.votes import by_votes


async def by_probabilities(context: OperationContext, query: Query[Any]) -> Answer[Any] | None:
    """Decide by how likely each label is. Declines if the model was not going to write one."""
    if context.supports("logprobs"):
        match query:
            case YesOrNo():
                return await weigh_verdict(context, query)
            case Choice():
                return await weigh_choice(context, query)
            case Scores():
                return await weigh_scores(context, query)
    return None


async def for_small_models(context: OperationContext, query: Query[Any]) -> Answer[Any] | None:
    """Break `extract` and `act` into steps that a small model can take. Loaded at first use."""
    if isinstance(query, Extraction) and context.supports("scoring"):
        from ail._strategies.small_model.copying import by_copying

        return await by_copying(context, query)
    if isinstance(query, NextStep) and context.supports("scoring"):
        from ail._strategies.small_model.tool_choice import choose_by_score

        return await choose_by_score(context, query)
    return None


STRATEGIES: tuple[Strategy, ...] = (in_heats, by_probabilities, by_votes, for_small_models)
