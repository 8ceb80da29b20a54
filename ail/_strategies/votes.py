"""Asks several times, under `context(votes=...)`."""

from collections import Counter
from functools import partial
from statistics import fmean
from typing import Any

from ail._concurrency.execution import gather
from ail._operations.base import OperationContext
from ail._operations.decision import ClosedQuery, ask_plainly
from ail._operations.evaluate import Scores
from ail._operations.queries import Answer


async def by_votes(context: OperationContext, query: ClosedQuery[Any]) -> Answer[Any] | None:
    """The commonest answer and its share, with one more vote for a tie. Scores are averaged."""
    votes = context.conversation.settings.votes
    if votes == 1:
        return None
    ask = partial(ask_plainly, context, query, sample=True)
    answers = await gather([partial(ask, None if vote else query.first) for vote in range(votes)])
    if isinstance(query, Scores):
        names = [name for name in query.scored if query.fields[name].get("type") == "number"]
        means = {name: fmean(float(each.value[name]) for each in answers) for name in names}
        return Answer(answers[0].value | means)
    tally = Counter(each.value for each in answers).most_common(2)
    if len(tally) == 2 and tally[0][1] == tally[1][1]:
        answers.append(await ask(None))
    shares = {value: n / len(answers) for value, n in Counter(a.value for a in answers).items()}
    winner = max(shares, key=shares.__getitem__)
    reason = next(each.reason for each in answers if each.value == winner)
    return Answer(winner, shares[winner], reason, shares)
