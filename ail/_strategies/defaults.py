"""The strategies of a runtime, in the order in which they are offered a query."""

from ail._operations.decision import ClosedQuery, YesOrNo
from ail._operations.evaluate import Scores
from ail._operations.extract import Extraction
from ail._operations.next_step import NextStep
from ail._operations.pick import Choice
from ail._operations.queries import Strategy
from ail._strategies.decision_endpoint import decide_choice, decide_scores, decide_verdict
from ail._strategies.heats import in_heats
from ail._strategies.labels import weigh_choice, weigh_grade, weigh_verdict
from ail._strategies.small_model.copying import by_copying
from ail._strategies.small_model.evidence import weigh_claim, weigh_qualities
from ail._strategies.small_model.options import weigh_options
from ail._strategies.small_model.tool_choice import choose_by_score
from ail._strategies.votes import by_votes

STRATEGIES = (
    Strategy(YesOrNo, decide_verdict, needs="decisions"),
    Strategy(Choice, decide_choice, needs="decisions"),
    Strategy(Scores, decide_scores, needs="decisions"),
    Strategy(YesOrNo, weigh_claim, needs="scoring"),
    Strategy(Choice, weigh_options, needs="scoring"),
    Strategy(Scores, weigh_qualities, needs="scoring"),
    Strategy(Extraction, by_copying, needs="scoring"),
    Strategy(NextStep, choose_by_score, needs="scoring"),
    Strategy(Choice, in_heats),
    Strategy(YesOrNo, weigh_verdict, needs="logprobs"),
    Strategy(Choice, weigh_choice, needs="logprobs"),
    Strategy(Scores, weigh_grade, needs="logprobs"),
    Strategy(ClosedQuery, by_votes),
)
