"""A lesson with its classifier fitted, which answers queries by a given method."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from ail._concurrency.execution import blocking
from ail._data.patterns import regex
from ail._learn.blend import blended
from ail._learn.classifier import Classifier
from ail._learn.guarantee import confidence
from ail._learn.lesson import Lesson, Method
from ail._learn.place import Example, Input, answer_of, stored
from ail._learn.vectors import Array, Vectors
from ail._operations.base import OperationContext
from ail._operations.decision import ClosedQuery, decide
from ail._operations.evaluate import Scores
from ail._operations.pick import Choice
from ail._operations.queries import Answer

NEAREST = 8
NEAREST_LONG = 4  # for extract and ask, whose examples are longer
SHOWN_CHARS = 8_000  # of all the examples in one prompt
SHORTLIST = 8
ASKS_THE_MODEL = "asks the model"  # in a context's notes, it keeps lessons out
_CATCH_ALL = regex(r"(?i)^(?:none|other|oos|out.of.scope|unknown|其他|其它|无|都不)")


class Student:
    classifier: Classifier

    def __init__(self, lesson: Lesson) -> None:
        self.lesson, place = lesson, lesson.place
        answers = [each.answer for each in lesson.training]
        self.classes: list[Any] = [None]
        if place.verb == "pick":
            self.classes = list(place.options)
        elif place.verb == "eval" and place.decides:
            self.classes = sorted({0.0, 1.0, *(round(answer, 1) for answer in answers)})
        elif place.decides:
            self.classes = [False, True]
        self.labels = [self.class_of(answer) for answer in answers]
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for given, _ in lesson.training:
            for name, value in given.items() if isinstance(given, dict) else ():
                counts[name][value] += 1
        self._fixed = {name: seen for name, seen in counts.items() if min(seen.values()) > 1}

    def covers(self, given: Input) -> bool:
        """A placeholder whose every value recurs, such as a topic, is part of the question."""
        return isinstance(given, str) or all(given.get(n) in s for n, s in self._fixed.items())

    def untaught(self) -> list[Any]:
        """The answers with no example. A catch-all needs none: odd input goes to the model."""
        taught = set(self.labels)
        absent = [each for at, each in enumerate(self.classes) if at not in taught]
        is_score = self.lesson.place.verb == "eval"
        return [each for each in absent if not (is_score or _CATCH_ALL.search(str(each)))]

    def class_of(self, answer: Any) -> int:
        if self.lesson.place.verb == "eval" and self.lesson.place.decides:
            return int(np.abs(np.array(self.classes) - answer).argmin())
        return self.classes.index(answer) if self.lesson.place.decides else 0

    async def fitted(self, vectors: Vectors, keeps: bool = False) -> "Student":
        place, texts = self.lesson.place, [each.text for each in self.lesson.training]
        names = [str(each).replace("_", " ") for each in self.classes]
        named = names if place.verb == "pick" else []
        rows = await vectors.of_examples(place.file_name[:-5], texts + named, keeps)
        self.vectors, own = rows[: len(texts)], rows[len(texts) :] if named else None
        self.classifier = await blocking(
            Classifier, texts, self.vectors, self.labels, len(names), own
        )
        return self

    def is_sure(self, chances: Array, is_familiar: bool) -> bool:
        """Whether the guarantee lets the classifier answer."""
        threshold, guards = self.lesson.method.threshold, self.lesson.method.guards
        if threshold is None or guards is None or confidence(chances, is_familiar) < threshold:
            return False
        floors = np.array([guards.get(str(each), np.inf) for each in self.classes])
        return not np.delete(chances >= floors, chances.argmax()).any()

    def nearest(self, vector: Array, without: int | None = None) -> list[Example]:
        """The nearest comes last, beside the question."""
        count, room = NEAREST if self.lesson.place.decides else NEAREST_LONG, SHOWN_CHARS
        found = (self.lesson.training[at] for at in self.classifier.nearest(vector, count, without))
        return [each for each in found if (room := room - len(str(each))) > 0][::-1]

    async def ask(
        self,
        context: OperationContext,
        query: ClosedQuery[Any],
        examples: list[Example] | None = None,
        prior: Array | None = None,
    ) -> tuple[Answer[Any], Array]:
        """The model's answer, and its probability for each class. `prior` makes a shortlist."""
        own, asked = context.on_behalf_of(context.operation), replace(query)
        own.notes[ASKS_THE_MODEL], own.examples = True, [*context.examples, *(examples or ())]
        if isinstance(query, Choice) and prior is not None and len(query.options) > SHORTLIST:
            best = {self.classes[at] for at in np.argsort(-prior, kind="stable")[:SHORTLIST]}
            pairs = zip(query.options, query.entries, strict=True)
            kept = [pair for pair in pairs if pair[0] in best or _CATCH_ALL.search(pair[0])]
            asked = Choice(query.instruction, "", *map(tuple, zip(*kept, strict=True)))  # type: ignore[arg-type]
        answer, chances = await decide(own, asked), np.zeros(len(self.classes))
        said, sure = stored(asked, answer.value), answer.probability
        shares = answer.probabilities or {answer.value: 1.0} if isinstance(query, Choice) else {}
        for at, share in shares.items():
            chances[self.class_of(stored(asked, at))] += share
        if isinstance(query, Scores):  # a score is shared between the grades on either side
            chances = np.array([np.interp(said, self.classes, row) for row in np.eye(len(chances))])
        elif not shares:
            chances[[int(said), int(not said)]] = sure or 1, 1 - (sure or 1)
        if isinstance(query, Choice) and asked.options != query.options:  # type: ignore[attr-defined]
            answer = answer_of(query, said)
        return answer, chances

    def answer(self, query: ClosedQuery[Any], chances: Array, source: str) -> Answer[Any]:
        best = int(chances.argmax())
        if isinstance(query, Scores):
            answer = answer_of(query, round(float(chances @ self.classes), 4))
        else:
            answer = answer_of(query, self.classes[best])
            answer.probability = float(chances[best])
        if isinstance(query, Choice):
            pairs = zip(self.classes, chances.tolist(), strict=True)
            answer.probabilities = {query.options.index(name): share for name, share in pairs}
        answer.source = source
        return answer

    async def with_the_model(
        self, context: OperationContext, query: ClosedQuery[Any], vector: Array, prior: Array
    ) -> Answer[Any]:
        method: Method = self.lesson.method
        help = (self.nearest(vector), prior) if method.model == "examples" else ()
        said, chances = await self.ask(context, query, *help)
        if method.blend is None:  # with examples before it, its probability is not calibrated
            return replace(said, probability=None, probabilities=None) if help else said
        mixed = blended(method.blend, [chances, prior] if method.classifier else [chances])
        answer = self.answer(query, mixed, "blend")
        return replace(answer, reason=said.reason) if answer.value == said.value else answer
