"""Picks for a small model, by how much the data raises its chance of writing each option.

It is asked without the options, so that their order cannot matter, and again with them.
"""

import math
import re
from statistics import fmean

from ail._data.codec import fingerprint
from ail._data.messages import Request, request_to_data
from ail._data.wording import say
from ail._operations.base import OperationContext
from ail._operations.pick import Choice
from ail._operations.queries import Answer
from ail._strategies.labels import MOST_LABELS, softmax
from ail._strategies.small_model.claims import claim_about, claim_in
from ail._strategies.small_model.evidence import is_small_model
from ail._strategies.small_model.measured import once
from ail._strategies.small_model.turns import after_turns
from ail._text.examples import left_out

NAME_CHARS = 60  # a longer option is a passage
SCORED_CHARS = 400


async def weigh_options(context: OperationContext, query: Choice) -> Answer[int] | None:
    """Only a short list of names has probabilities, since no others were found to be calibrated."""
    if len(query.options) < 2 or not await is_small_model(context):
        return None
    question, data = claim = claim_in(query.instruction)
    asking = _Asking(context, question, [_in_words(entry) for entry in query.entries])
    words = dict(zip(query.options, asking.words, strict=True))
    asking.examples = [
        (claim_about(given, claim, query.instruction).data, words[label])
        for given, label in context.fitting_examples()
        if label in words
    ]
    scores = await asking.scores(data)
    asking.examples = []  # they may differ for each item, and what follows is measured once
    if data or not asking.are_names:
        name = fingerprint(request_to_data(asking.request(say("blank"), asking.words)))
        usual = await once(context, (name, bool(data)), lambda: asking.usual_scores(bool(data)))
        scores = [own - prior for own, prior in zip(scores, usual, strict=True)]
    best = scores.index(max(scores))
    if not asking.is_listed:
        return Answer(best)
    chances = softmax([score / 2 for score in scores])  # the mean of the two ways of asking
    return Answer(best, chances[best], None, dict(enumerate(chances)))


async def is_suggested(context: OperationContext, question: str, data: str, option: str) -> bool:
    """Whether the model is likelier to answer with the option for this data than for a blank."""
    asking = _Asking(context, question, [_in_words(option)])
    return await asking.whole(data) > await asking.whole(say("blank"))


class _Asking:
    def __init__(self, context: OperationContext, question: str, words: list[str]) -> None:
        self._context, self._question, self.words = context, question, words
        self.examples: list[tuple[str, str]] = []
        self.are_names = max(map(len, words)) <= NAME_CHARS
        self.is_listed = self.are_names and len(words) <= MOST_LABELS

    def request(
        self, data: str, words: list[str], lists: bool = False, tokens: int | None = None
    ) -> Request:
        def frame(data: str) -> str:
            lines = [say("small_text", data=data) if data else "", self._question]
            lines += [say("small_one_of", options=", ".join(self.words))] if lists else []
            return "\n".join(filter(None, lines))

        request = self._context.request(
            frame(data),
            "ask_role",
            left_out,
            choices=tuple(f" {each}" for each in words),
            prefill=say("small_answer"),
            max_tokens=tokens,
        )
        turns = [(frame(given), f"{request.prefill} {word}") for given, word in self.examples]
        return after_turns(request, turns)

    async def whole(self, data: str) -> list[float]:
        return list((await self._context.send(self.request(data, self.words))).logprobs)

    async def _starts(self, data: str, lists: bool) -> list[float]:
        """Of each option's first token, in either case."""
        spellings = [list(dict.fromkeys((w, w.lower(), w[:1].upper() + w[1:]))) for w in self.words]
        request = self.request(data, [each for row in spellings for each in row], lists, tokens=1)
        found = iter((await self._context.send(request)).logprobs)
        return [math.log(sum(math.exp(next(found)) for _ in row) or 1e-30) for row in spellings]

    async def scores(self, data: str) -> list[float]:
        rows = [
            await self.whole(data),
            *([await self._starts(data, True)] if self.is_listed else []),
        ]
        return list(map(sum, zip(*rows, strict=True)))

    async def usual_scores(self, has_data: bool) -> list[float]:
        """The scores of data that favours no option: each option's own name in turn, or a blank.

        Beyond the first token it is always a blank, or the calls would grow as the square.
        """
        if not has_data:
            self._question = say("small_subject")
        blank = await self.whole(say("blank"))
        if not self.is_listed:
            return blank
        rows = [blank, [-each for each in await self._starts(say("blank"), False)]]
        for lists in False, True:
            starts = [await self._starts(name, lists) for name in self.words]
            rows.append(list(map(fmean, zip(*starts, strict=True))))
        return list(map(sum, zip(*rows, strict=True)))


def _in_words(label: str) -> str:
    """`Card_not_working` as a model would write it."""
    if re.fullmatch(r"\w+_[\w?]+", label):
        return label.replace("_", " ").lower()
    return label[:SCORED_CHARS]
