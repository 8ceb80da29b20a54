"""`pick`: one of the caller's options."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeVar

from ail._data.fencing import fenced
from ail._data.wording import say
from ail._operations.base import Operation, OperationContext
from ail._operations.decision import ClosedQuery, decide
from ail._operations.events import Decided, emit
from ail._operations.options import options_in
from ail._operations.queries import Answer
from ail._operations.windows import numbered, render_items
from ail._text.choices import read_choice
from ail._text.prompts import instruction, render, sections, with_format

T = TypeVar("T")


@dataclass(slots=True)
class Choice(ClosedQuery[int]):
    """Which option? The answer is its position, from 0."""

    options: tuple[str, ...]
    entries: tuple[str, ...]  # the options as the model is shown them, with any descriptions
    is_window: bool = False  # a strategy made it, of some or all of the caller's options

    @property
    def labels(self) -> list[str]:
        return [str(number) for number in range(1, len(self.options) + 1)]

    def inputs(self, listing: str) -> str:
        return sections(instruction=self.instruction.text, options=listing)

    def prompt(self, format: str = "") -> str:
        return with_format(self.inputs(numbered(self.entries)), format or say("pick_format"))

    def request_options(self) -> dict[str, Any]:
        return {
            "items": self.options,
            "form": dict(zip(self.options, self.labels, strict=True)).get,
        }

    def read(self, reply: str, wary: bool) -> Answer[int]:
        if self.entries != self.options:  # a description that is quoted is not a reason
            for shown, option in zip(self.entries, self.options, strict=True):
                reply = reply.replace(shown, option)
        return Answer(read_choice(reply, wary, self.options))


class Pick(Operation[T]):
    name = "pick"
    role = "pick_role"

    def __init__(self, question: str, options: Iterable[T], values: dict[str, object]) -> None:
        self.options: list[T]
        self.options, descriptions = options_in(options)
        self.question = instruction("instruction", question, values)
        self.labels, self.attachments = render_items(self.options, self.question.attachments)
        self.entries = self.labels
        if descriptions:
            files = list(self.attachments)
            texts = ["" if each is None else render(each, files) for each in descriptions]
            pairs = zip(self.labels, texts, strict=True)
            self.entries = [f"{label}: {text}" if text else label for label, text in pairs]
            self.attachments, self.is_reworded = tuple(files), True

    def query(self) -> Choice:
        return Choice(self.question, "", tuple(self.labels), tuple(self.entries))

    def example_answer(self, given: object, answer: object) -> str | None:
        if (label := render(answer)) in self.labels:
            return label
        pairs = zip(self.options, self.labels, strict=True)
        members = [(m, own) for m, own in pairs if isinstance(m, Enum)]
        return next((own for m, own in members if label in (m.name, render(m.value))), None)

    async def perform(self, context: OperationContext) -> T:
        query = self.query()
        answer = await decide(context, query)
        chosen = self.options[answer.value]
        emit(Decided(self.name, query, answer, chosen, self.options))
        if context.conversation.records:
            inputs = query.inputs(numbered(self.entries))
            context.record_note(inputs, fenced(self.labels[answer.value]))
        return chosen
