"""Runs a user's function, to find the questions that it asks and the answers that end right."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ail._blocks.map import Map
from ail._concurrency.deadline import check_deadline
from ail._concurrency.execution import invoke
from ail._concurrency.iterators import END
from ail._conversation.conversation import Conversation
from ail._data.errors import ConfigError, ValidationError
from ail._data.proxy import resolved
from ail._learn.place import Input, Place, answer_of, stored
from ail._learn.tutor import Tutor
from ail._measure.labels import is_right, matched, plain
from ail._measure.run import is_about_accuracy
from ail._operations.base import OperationContext
from ail._operations.decision import ClosedQuery, decide
from ail._operations.pick import Choice
from ail._operations.queries import Answer, Query
from ail._scope import ScopeChange, scope

T = TypeVar("T")
UNKNOWN: Any = object()


class _SeveralError(Exception):
    """Ends a run on a supplied answer at its second question, before that is paid for."""


@dataclass
class Asked:
    """A question that a run asked. `answer` is as an example holds it."""

    place: Place
    input: Input
    context: OperationContext
    query: Query[Any]
    hooks: tuple[Any, ...]  # a redaction must hold when it is asked again
    answer: Any = UNKNOWN


@dataclass
class Trial:
    """One run. If there is a `supply`, it answers the first question in place of the model."""

    tutor: Tutor
    supply: Callable[[Asked], Any] | None = None
    asked: list[Asked] = field(default_factory=list)
    result: Any = UNKNOWN
    error: Exception | None = None
    has_several: bool = False
    has_no_data: bool = False  # a question of its had none, as with an f-string
    is_right: bool = False  # on some supplied answer

    async def answer(
        self, context: OperationContext, query: Query[Any], found: tuple[Place, Input] | None
    ) -> Answer[Any] | None:
        if context.conversation.settings.user is not None:
            raise ConfigError(FOR_NO_USER)
        if found is not None and not found[1]:
            self.has_no_data, found = True, None
        if self.supply is not None and (self.asked or found is None):
            self.has_several = True
            raise _SeveralError
        if found is None:
            return None
        self.asked.append(asked := Asked(*found, context, query, scope().hooks))
        if self.supply is not None:
            asked.answer = self.supply(asked)
            return answer_of(query, asked.answer)
        own = context.on_behalf_of(context.operation)
        own.notes, own.advice = context.notes, context.advice
        answer: Answer[Any] = (
            await decide(own, query)
            if isinstance(query, ClosedQuery)
            else Answer(await context.operation.perform(own))
        )
        asked.answer = stored(query, answer.value)
        return answer

    async def run(self, function: Callable[[Any], Any], given: object) -> "Trial":
        try:
            with ScopeChange(trial=self):
                self.result = resolved(await invoke(function, given, owner=self.tutor))
        except Exception as error:
            check_deadline()
            if not is_about_accuracy(error):
                raise
            self.error = error
        if self.asked and (last := self.asked[-1]).place.verb == "validate":
            if isinstance(self.error, ValidationError) or (self.result is None and last.answer):
                self.result = self.error is None  # as a function that only validates says it
        return self

    def returned(self) -> Asked | None:
        """Its last question, if it returned that answer. A yes or no may be one of several."""
        last = self.asked[-1] if self.asked and self.result is not UNKNOWN else None
        is_alone = sum(one.place.verb in ("judge", "validate") for one in self.asked) < 2
        if last is None or (last.place.verb in ("judge", "validate") and not is_alone):
            return None
        return last if meant_by(last, self.result) == [last.answer] else None

    def ended_in(self, label: object) -> bool:
        if self.result is UNKNOWN:
            return False
        options = self.asked[-1].place.options if self.asked else ()
        (expected,), (result,) = matched([label], [self.result], options)
        return is_right(result, expected)


FOR_NO_USER = (
    "What ai.learn finds is shared with all users, so neither it nor its function may be inside "
    "a user's context."
)


async def each_of(
    conversation: Conversation,
    name: str,
    work: Callable[[Any], Awaitable[T]],
    items: Iterable[Any],
    limit: int,
    progress: bool | None,
) -> list[T]:
    async def named(item: Any) -> T:
        return await work(item)

    named.__qualname__ = name  # for the progress bar
    outcomes, results = Map(conversation, named, list(items), limit, False, progress, None), []
    while (result := await outcomes.next()) is not END:
        results.append(result)
    return results


class Supplier:
    """Finds, with no model call, the one answer on which a function of one question ends right."""

    def __init__(self, tutor: Tutor, function: Callable[[Any], Any]) -> None:
        self._tutor, self._function = tutor, function
        self._known: dict[tuple[Place, str], Any] = {}  # the answer that led to a label before
        self.has_several = False

    async def trial_for(self, given: object, label: object) -> Trial:
        """The run that ended right or, if none or several did, the first with no answer."""
        first = await self._try(given, lambda asked: next(self._answers(asked, label)))
        if not first.asked or first.has_several:
            return first
        asked, right = first.asked[0], [first] if first.ended_in(label) else []
        key = asked.place, repr(plain(label))
        is_the_label = right and is_right(*(each[0] for each in matched([label], [asked.answer])))
        if asked.place.decides and not is_the_label and not (right and key in self._known):
            for answer in dict.fromkeys(self._answers(asked, label)).keys() - {asked.answer}:
                trial = await self._try(given, lambda _: answer)  # noqa: B023
                right += [trial] if trial.ended_in(label) else []
        for trial in first, *right:
            trial.is_right = bool(right)
        if len(right) == 1:
            self._known[key] = right[0].asked[0].answer
            return right[0]
        asked.answer = UNKNOWN
        return first

    async def _try(self, given: object, supply: Callable[[Asked], Any]) -> Trial:
        trial = Trial(self._tutor, supply)
        if not self.has_several:
            await trial.run(self._function, given)
        self.has_several |= trial.has_several
        return trial

    def _answers(self, asked: Asked, label: object) -> Iterator[Any]:
        """Those worth trying, the likeliest first."""
        if asked.place.decides and (key := (asked.place, repr(plain(label)))) in self._known:
            yield self._known[key]
        yield from meant_by(asked, label)
        if isinstance(asked.query, Choice):
            yield from asked.query.options
        else:
            yield from (1.0, 0.0) if asked.place.verb == "eval" else (True, False)


def meant_by(asked: Asked, label: object) -> list[Any]:
    """The answer that a label names, if the function returns its question's answer as it is."""
    place, value = asked.place, plain(label)
    if not place.decides:
        return [str(value) if place.verb == "ask" else value]
    options: list[Any] = [False, True] if place.verb != "eval" else [0.5]
    if isinstance(asked.query, Choice):
        options = getattr(asked.context.operation, "options", [])
        if value in asked.query.options:
            return [value]
    (meant,), spelt = matched([label], options, place.options)
    if place.verb == "eval":
        return [float(meant)] if isinstance(meant, int | float) and 0 <= meant <= 1 else []
    held = asked.query.options if isinstance(asked.query, Choice) else options
    return [answer for answer, each in zip(held, spelt, strict=True) if is_right(each, meant)][:1]
