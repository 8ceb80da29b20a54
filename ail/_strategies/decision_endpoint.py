"""Asks a model's decision endpoint, which writes no text and answers with probabilities."""

from typing import Any

from ail._data.errors import ContextOverflowError, UnsupportedFeatureError
from ail._data.messages import ClosedQuestion
from ail._data.wording import say
from ail._operations.base import OperationContext
from ail._operations.decision import YesOrNo
from ail._operations.evaluate import Scores
from ail._operations.pick import Choice
from ail._operations.queries import Answer
from ail._operations.windows import numbered, window_size
from ail._strategies.labels import softmax

MOST_OPTIONS = 255
# The levels of a score, with the frames that describe them.
LEVELS = {"0": "level_0", "0.25": "level_1", "0.5": "level_2", "0.75": "level_3", "1": "level_4"}
_REFUSED = "the decision endpoint has refused"


async def decide_verdict(context: OperationContext, query: YesOrNo) -> Answer[bool] | None:
    if query.data:
        question = ClosedQuestion("yes_or_no", say("validate_question"), query.instruction.text)
    else:  # the condition holds the data, which would be paid for twice
        question = ClosedQuestion("yes_or_no", say("judge_question"))
    if not (found := await _chances(context, query.inputs(), [question])):
        return None
    yes, no = found[0]
    return Answer(yes > no, max(yes, no))


async def decide_choice(context: OperationContext, query: Choice) -> Answer[int] | None:
    options = query.options
    if not 2 <= len(options) <= window_size(query.entries, MOST_OPTIONS, smallest=2):
        return None
    pairs = zip(options, query.entries, strict=True)
    described = tuple(entry.removeprefix(option).removeprefix(": ") for option, entry in pairs)
    question = ClosedQuestion("choice", say("pick_question"), "", options, described)
    inputs = query.inputs(numbered(query.entries))
    try:
        found = await _chances(context, inputs, [question], items=options)
    except ContextOverflowError:
        if query.is_window:
            raise
        return None  # fewer options at a time may fit
    if not found:
        return None
    chances = dict(enumerate(found[0]))
    best = max(chances, key=chances.__getitem__)
    return Answer(best, chances[best], None, chances)


async def decide_scores(context: OperationContext, query: Scores) -> Answer[dict[str, Any]] | None:
    """Each score is the expected value of its levels."""
    if not query.are_bare:
        return None
    levels = tuple(LEVELS), tuple(map(say, LEVELS.values()))
    questions = [
        ClosedQuestion("score", say("eval_question", number=number), meaning, *levels)
        for number, meaning in enumerate(query.dimensions.values(), 1)
    ]
    found = await _chances(context, query.inputs(query.dimensions), questions, role="grade_role")
    scores = [sum(float(a) * b for a, b in zip(LEVELS, each, strict=True)) for each in found]
    pairs = zip(query.dimensions, scores, strict=True)
    return Answer({name: round(score, 4) for name, score in pairs}) if found else None


async def _chances(
    context: OperationContext, inputs: str, questions: list[ClosedQuestion], **options: Any
) -> list[list[float]]:
    """Those of each question's options. Empty if the model must be asked in another way."""
    request = context.request(inputs, questions=tuple(questions), **options)
    files = [file for turn in request.history + request.turns for file in turn.attachments]
    sees = context.supports("attachments") and all("image/" in f.media_type for f in files)
    if _REFUSED in context.notes or (files and not sees):
        return []
    try:
        left = (await context.send(request)).logprobs
    except UnsupportedFeatureError:
        left = ()
    # A hook may have answered in words.
    if len(left) != sum(len(each.options) for each in questions):
        context.notes[_REFUSED] = True
        return []
    found = []
    for question in questions:
        own, left = left[: len(question.options)], left[len(question.options) :]
        found.append([round(chance, 10) for chance in softmax(own)])
    return found
