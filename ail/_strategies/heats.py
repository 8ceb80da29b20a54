"""Chooses among any number of options, in windows that fit the model."""

import math
from functools import partial
from operator import itemgetter

from ail._concurrency.execution import gather
from ail._data.errors import ContextOverflowError
from ail._operations.base import OperationContext
from ail._operations.decision import decide
from ail._operations.pick import Choice
from ail._operations.queries import Answer
from ail._operations.windows import self_numbered, window_size

WINDOW = 100


async def in_heats(context: OperationContext, query: Choice) -> Answer[int] | None:
    """Each window is decided as a query of its own, and the winners meet in a further round."""
    if query.is_window:
        return None
    return await _winner(context, query, list(range(len(query.options))))


async def _winner(context: OperationContext, whole: Choice, group: list[int]) -> Answer[int]:
    if len(group) == 1:
        return Answer(group[0], 1.0, None, {group[0]: 1.0})
    size = window_size([whole.entries[index] for index in group], WINDOW, smallest=2)
    if len(group) <= size:
        order = self_numbered(group, whole.options)
        shown = itemgetter(*order)
        options, entries = shown(whole.options), shown(whole.entries)
        window = Choice(whole.instruction, "", options, entries, is_window=True)
        try:
            answer = await decide(context, window)
            chances = {order[at]: p for at, p in (answer.probabilities or {}).items()}
            return Answer(order[answer.value], answer.probability, None, chances or None)
        except ContextOverflowError:
            if len(group) == 2:
                raise
            size = len(group) - 1
    count = math.ceil(len(group) / size)
    windows = [group[n * len(group) // count : (n + 1) * len(group) // count] for n in range(count)]
    heats = await gather([partial(_winner, context, whole, each) for each in windows])
    return await _winner(context, whole, [heat.value for heat in heats])
