"""Chooses a place's method: from labels by cross-validation, or from the model by a guarantee."""

import json
import random
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ail._concurrency.deadline import check_deadline
from ail._concurrency.execution import blocking
from ail._data.errors import ParseError
from ail._learn import guarantee
from ail._learn.blend import fit_blend
from ail._learn.lesson import Lesson, Method
from ail._learn.place import VARIES, Example, text_of
from ail._learn.report import Learned
from ail._learn.student import Student
from ail._learn.trials import Asked
from ail._learn.vectors import Array, Vectors
from ail._measure.stats import interval
from ail._operations.decision import ClosedQuery
from ail._scope import ScopeChange

Each = Callable[[str, Callable[[Any], Awaitable[Any]], list[Any]], Awaitable[list[Any]]]
MARGIN = 0.02  # the classifier makes no call, so it is chosen if it is this near the best
FEWEST_TESTED = 6


async def from_labels(
    lesson: Lesson, asked: list[Asked], vectors: Vectors, calls: int, each: Each, setting: str
) -> Learned:
    """Add the examples, each in place of any with its input, and choose the method."""
    new = {json.dumps(one.input, sort_keys=True): one for one in asked}
    kept = [old for old in lesson.examples if json.dumps(old.input, sort_keys=True) not in new]
    lesson.examples = kept + [Example(one.input, one.answer) for one in new.values()]
    earlier, lesson.method = lesson.method, Method("examples")
    student = await Student(lesson).fitted(vectors, keeps=True)
    place, questions = lesson.place, dict(enumerate(new.values(), len(kept)))
    report = Learned(place.verb, place.template, lesson.method.name, len(lesson.examples))
    tested = random.Random(0).sample(list(questions), min(len(questions), calls // 2))
    if not place.decides or setting == VARIES:
        return report
    report.too_rare = student.untaught()
    # A few corrections are the hardest inputs, and no fair test of what many examples chose.
    stands = earlier.classifier and not earlier.agree and lesson.fitted_to.get("setting") == setting
    if not calls or (stands and len(new) < min(len(kept), calls // 2)):
        lesson.method = earlier if calls else Method(None, True)
        return replace(report, method=lesson.method.name)
    if len(tested) < FEWEST_TESTED:
        return report
    local = student.classifier.held_out[tested]

    async def both_ways(at: int) -> list[Array]:
        one, help = (
            questions[at],
            (student.nearest(student.vectors[at], at), student.classifier.held_out[at]),
        )
        return [await _chances(student, one), await _chances(student, one, *help)]

    asked_both = np.array(await each("testing", both_ways, tested))
    labels = [student.labels[at] for at in tested]
    plain, helped = asked_both[:, 0], asked_both[:, 1]
    # The classifier leaves unfamiliar input to the model, so that is how it is scored.
    alone = np.where(student.classifier.is_familiar[tested, None], local, plain)
    tried = [(Method(None, True), alone), *await blocking(_methods, plain, helped, local, labels)]
    truths = np.array([lesson.examples[at].answer if place.verb == "eval" else 0 for at in tested])

    def accuracy(chances: Array) -> float:
        if place.verb == "eval":
            return float(1 - np.abs(chances @ student.classes - truths).mean())
        return float(((chances.argmax(1) == labels) & chances.any(1)).mean())

    scores = [accuracy(chances) for _, chances in tried]
    # No test shows the loss of an answer with no example, so a fit is charged its equal share.
    share = 1 - len(report.too_rare) / len(student.classes)
    worth = [*(score * share for score in scores[:-2]), *scores[-2:]]
    best = 0 if worth[0] >= max(worth) - MARGIN else worth.index(max(worth))
    if worth[best] <= worth[-1] and worth[best] < 1:  # a tie on a few items may hide a loss
        best = -1
    lesson.method, (low, high) = tried[best][0], interval(scores[best] * len(tested), len(tested))
    figures = {"accuracy": scores[best], "low": low, "high": high, "before": scores[-1]}
    return replace(report, method=lesson.method.name, tested=len(tested), **figures)  # type: ignore[arg-type]


async def _chances(student: Student, one: Asked, *help: Any) -> Array:
    """All 0 where the model's reply could not be read."""
    try:
        with ScopeChange(hooks=one.hooks), one.context.conversation.settings.frames.in_force():
            return (await student.ask(one.context, cast(ClosedQuery[Any], one.query), *help))[1]
    except ParseError:
        check_deadline()
        return np.zeros(len(student.classes))


def _methods(
    plain: Array, helped: Array, local: Array, labels: list[int]
) -> list[tuple[Method, Array]]:
    """Each with its held-out probabilities. Of two that do as well, the earlier is better."""
    tried = []
    for asked, chances in ("plain", plain), ("examples", helped):
        for sources in [chances], [chances, local]:
            parameters, blended = fit_blend(sources, labels)
            tried.append((Method(asked, len(sources) > 1, parameters), blended))  # type: ignore[arg-type]
    return [*tried, (Method("examples"), helped), (Method(), plain)]


async def from_the_model(
    lesson: Lesson, asked: list[Asked], vectors: Vectors, agree: float
) -> Learned:
    """Train on the first of these questions, which are a random sample, and certify on the rest."""
    count = guarantee.split(len(asked), agree)
    lesson.taught = [Example(one.input, one.answer) for one in asked[:count]]
    lesson.method = Method(None, True, agree=agree)
    student = await Student(lesson).fitted(vectors, keeps=True)
    rows = await vectors.of([text_of(one.input) for one in asked[count:]])
    labels = np.array([student.class_of(one.answer) for one in asked])
    await blocking(_certify, student, rows, labels, agree)
    (verb, template, _), method = lesson.place, lesson.method
    report = Learned(verb, template, method.name, count, len(rows), agree=agree)
    report.local_share = method.local_share
    for at, answer in enumerate(student.classes if method.local_share else ()):
        if str(answer) in (method.guards or ()):
            report.guarded.append(answer)
        elif (labels == at).sum() < guarantee.LEAST_TO_GUARD:
            report.too_rare.append(answer)
    return report


def _certify(student: Student, rows: Array, labels: NDArray[np.int_], agree: float) -> None:
    """Complete the lesson's method. `labels` are of its examples, and then of `rows`."""
    lesson, classifier, count = student.lesson, student.classifier, len(student.labels)
    repeats = Counter(each.text for each in lesson.taught)
    # Were one of several equal examples left out, the classifier would still know its text.
    found = [
        classifier.predict(student.vectors[at])
        if repeats[each.text] > 1
        else (classifier.held_out[at], classifier.is_familiar[at])
        for at, each in enumerate(lesson.taught)
    ] + list(map(classifier.predict, rows))
    chances = np.array([each[0] for each in found])
    sure = np.array([guarantee.confidence(*each) for each in found])
    differs = chances.argmax(axis=1) != labels
    threshold, guards = guarantee.certify(sure[count:], differs[count:], agree), {}
    is_lost = differs & (sure >= (threshold or np.inf))
    for at, answer in enumerate(student.classes):
        if floor := guarantee.guard(chances[labels == at, at], is_lost[labels == at]):
            guards[str(answer)] = floor
    lesson.method = replace(lesson.method, threshold=threshold, guards=guards)
    share = float(np.mean([student.is_sure(*each) for each in found[count:]]))
    lesson.method = replace(lesson.method, local_share=round(share, 4))
