"""The strategies of a runtime, in the order in which they are offered a query."""

from ail._operations.decision import ClosedQuery, YesOrNo
from ail._operations.evaluate import Scores
from ail._operations.extract import Extraction
from ail._operations.next_step import NextStep
from ail._operations.pick import Choice
from ail._operations.queries import Strategy
from ail._strategies.grades import weigh_scores
from ail._strategies.heats import in_heats
from ail._strategies.rotations import weigh_choice
from ail._strategies.small_model.copying import by_copying
from ail._strategies.small_model.tool_choice import choose_by_score
from ail._strategies.verdicts import weigh_verdict
from ail._strategies.votes import by_votes

STRATEGIES = (
    Strategy(Choice, in_heats),
    Strategy(YesOrNo, weigh_verdict, needs="logprobs"),
    Strategy(Choice, weigh_choice, needs="logprobs"),
    Strategy(Scores, weigh_scores, needs="logprobs"),
    Strategy(ClosedQuery, by_votes),
    Strategy(Extraction, by_copying, needs="scoring"),
    Strategy(NextStep, choose_by_score, needs="scoring"),
)
