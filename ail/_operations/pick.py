"""`pick`: one of the caller's options."""

import math
import re
from collections.abc import Iterable
from functools import partial
from statistics import fmean
from string import ascii_uppercase
from typing import TypeVar

from ail._concurrency.execution import gather
from ail._data.errors import ContextOverflowError
from ail._data.fencing import fenced
from ail._operations.base import Operation, OperationContext
from ail._operations.decision import Labels, agrees, announce, softmax, vote, weigh_labels
from ail._operations.likelihood import option_scores
from ail._operations.options import options_in
from ail._operations.windows import entry, numbered, render_items, self_numbered, window_size
from ail._text.choices import read_choice
from ail._text.prompts import instruction, render, sections
from ail._text.reasons import check_reason, own_words
from ail._text.text import folded

T = TypeVar("T")
Choice = tuple[int, float | None]

FORMAT = "Reply with only the number of your chosen option."
WINDOW = 100
WEIGHED_WINDOW = 20  # servers report the 20 likeliest tokens
ROTATIONS = 4


class Pick(Operation[T]):
    name = "pick"
    role = "You are a decision-making assistant. Select exactly one option."

    def __init__(self, question: str, options: Iterable[T], values: dict[str, object]) -> None:
        self.options: list[T]
        self.options, descriptions = options_in(options)
        self.question = instruction("instruction", question, values)
        self.labels, self.attachments = render_items(self.options, self.question.attachments)
        self.entries = self.labels  # as the model is shown them
        if descriptions:
            files = list(self.attachments)
            texts = ["" if each is None else render(each, files) for each in descriptions]
            pairs = zip(self.labels, texts, strict=True)
            self.entries = [f"{label}: {text}" if text else label for label, text in pairs]
            self.attachments = tuple(files)

    def _inputs(self, listing: str) -> str:
        return sections(("Instruction", self.question.text), ("Options", listing))

    async def perform(self, context: OperationContext) -> T:
        index, probability = await self.choose(context)
        announce(self.name, self.options[index], probability)
        if context.conversation.records:
            context.record_note(self._inputs(numbered(self.entries)), fenced(self.labels[index]))
        return self.options[index]

    async def choose(self, context: OperationContext) -> Choice:
        """The position of the chosen option, and its probability."""
        return await self._choose(context, list(range(len(self.options))), final=True)

    async def _choose(self, context: OperationContext, group: list[int], final: bool) -> Choice:
        """Choose among any number: the winners of concurrent windows meet in a further round."""
        if len(group) == 1:
            return group[0], 1.0
        largest = WEIGHED_WINDOW if context.supports("logprobs") else WINDOW
        size = window_size([self.entries[index] for index in group], largest, smallest=2)
        if len(group) <= size:
            try:
                return await self._within_window(context, self_numbered(group, self.labels), final)
            except ContextOverflowError:
                if len(group) == 2:
                    raise
                size = len(group) - 1
        count = math.ceil(len(group) / size)
        windows = [
            group[n * len(group) // count : (n + 1) * len(group) // count] for n in range(count)
        ]
        heats = await gather([partial(self._choose, context, window, False) for window in windows])
        return await self._choose(context, [winner for winner, _ in heats], final)

    async def _within_window(
        self, context: OperationContext, window: list[int], final: bool
    ) -> Choice:
        labels = tuple(self.labels[index] for index in window)
        entries = [self.entries[index] for index in window]

        def read(reply: str, wary: bool) -> int:
            if self.entries is not self.labels:  # a description that is quoted is not a reason
                for shown, label in zip(entries, labels, strict=True):
                    reply = reply.replace(shown, label)
            return read_choice(reply, wary, labels)

        first = None
        if context.supports("logprobs"):
            weighed = await self._weigh(context, window)
            by_number = _is_numbered(labels)
            read_mark = read if by_number else _read_letter
            if weighed.probabilities and not agrees(weighed, read_mark, weighed.best):
                weighed = weighed._replace(on_format=False)
            if weighed.probabilities:
                if chances := await self._unbiased(context, window, weighed, final):
                    return window[chances.index(max(chances))], max(chances)
            first = weighed.reply if by_number else None
        frame = f"{self._inputs(numbered(entries))}\n[Output Format]\n{FORMAT}"
        numbers = [str(number) for number in range(1, len(window) + 1)]
        position, share = await vote(context, frame, read, first, numbers, items=labels)
        return window[position], share

    async def _weigh(self, context: OperationContext, order: list[int]) -> Labels:
        labels = tuple(self.labels[index] for index in order)
        kind, marks = (
            ("number", "123456789") if _is_numbered(labels) else ("letter", ascii_uppercase)
        )
        listing = "\n".join(
            f"{mark}. {entry(self.entries[i])}" for mark, i in zip(marks, order, strict=False)
        )
        frame = f"{self._inputs(listing)}\n[Output Format]\n{FORMAT.replace('number', kind)}"
        return await weigh_labels(context, frame, marks[: len(order)], items=labels)

    async def _unbiased(
        self, context: OperationContext, window: list[int], first: Labels, final: bool
    ) -> list[float]:
        """Each option's probability, free of the model's taste for a position. Empty if unknown."""
        size, can_score = len(window), context.supports("scoring") and not self.attachments

        async def rotated(shift: int) -> list[float]:
            chances = (await self._weigh(context, window[shift:] + window[:shift])).probabilities
            return chances[size - shift :] + chances[: size - shift]

        if first.is_decided if can_score else first.is_confident:
            # Models lean to the first option. Where calls are free, any sure answer is checked.
            if first.best and not can_score:
                return first.probabilities
            again = await rotated(size // 2)
            if again and again[first.best] > 0.5:
                return [fmean(pair) for pair in zip(first.probabilities, again, strict=True)]
        if can_score:
            return softmax(
                await option_scores(context, self.question, [self.entries[i] for i in window])
            )
        if not first.on_format:
            return []
        count = min(size, ROTATIONS) if final or first.best == 0 else 1
        rounds = await gather([partial(rotated, n * size // count) for n in range(1, count)])
        columns = zip(first.probabilities, *filter(None, rounds), strict=True)
        return softmax([fmean(math.log(max(p, 1e-12)) for p in column) for column in columns])


def _read_letter(reply: str, wary: bool) -> int | None:
    """None for a sentence that happens to start with "I" or "A"."""
    check_reason(own_words(folded(reply)), False)
    found = re.match(r"\W*([A-Za-z])(?:\W*$|[.):、\n]| - )", reply)
    return ascii_uppercase.index(found[1].upper()) if found else None


def _is_numbered(labels: tuple[str, ...]) -> bool:
    """A mark must be one token, which "10" may not be, and must not start an option itself."""
    return len(labels) < 10 and not any(label[:1].isdigit() for label in labels)
