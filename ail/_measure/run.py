"""`measure`: maps a function over labelled inputs, and scores what it returns."""

import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from ail._blocks.map import Map
from ail._blocks.progress import Tally
from ail._concurrency.deadline import check_deadline
from ail._concurrency.execution import invoke
from ail._concurrency.iterators import END
from ail._conversation.conversation import Conversation
from ail._data import errors
from ail._data.proxy import resolved
from ail._data.secrets import redact
from ail._measure.labels import is_right, labelled, matched, plain
from ail._measure.report import Measured, Report, require_comparable
from ail._operations.events import Decided, Event, Listener
from ail._scope import ScopeChange, scope

_NOT_ABOUT_ACCURACY = (
    errors.BudgetError,
    errors.ConfigError,
    errors.ScriptError,
    errors.StoreError,
    errors.WaitingError,
)
_NO_ACCESS = (401, 402)  # the key is refused, or the account is empty


def is_about_accuracy(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_about_accuracy, error.exceptions))
    has_no_access = isinstance(error, errors.AgentError) and error.status in _NO_ACCESS
    return not (has_no_access or isinstance(error, _NOT_ABOUT_ACCURACY))


class _Heard(list[Decided], Listener):
    def _hear(self, event: Event) -> None:
        if isinstance(event, Decided):
            self.append(event)

    def confidence(self, result: object) -> float | None:
        """The probability of the last decision that came to `result`."""
        for each in reversed(self):
            if each.answer.probability is not None:
                if each.value is result or plain(each.value) == plain(result):
                    return each.answer.probability
        return None


@dataclass
class _Run:
    """What `map` calls. An item that it leaves out of `items` ends the measurement."""

    func: Callable[[Any], Any]  # under this name, it names the progress bar
    labels: list[Any]
    metric: Callable[[Any, Any], Any] | None
    tally: Tally
    _max_threads: int
    items: dict[int, Measured] = field(default_factory=dict)
    options: set[str] = field(default_factory=set)

    async def __call__(self, given: object) -> None:
        heard, now, started = _Heard(), scope(), time.perf_counter()
        at = cast(int, now.place[2])
        try:
            with ScopeChange(listeners=(*now.listeners, heard), budgets=(*now.budgets, self.tally)):
                result = resolved(await invoke(self.func, given, owner=self))
        except Exception as error:
            check_deadline()  # the measurement's own: a timeout inside the function is wrong
            if is_about_accuracy(error):
                text, seconds = f"{type(error).__name__}: {error}", time.perf_counter() - started
                self.items[at] = Measured(at, None, None, None, 0.0, None, redact(text), seconds)
            raise
        seconds, confidence = time.perf_counter() - started, heard.confidence(result)
        self.options.update(o for each in heard for o in each.options if type(o) is str)
        score = await self._score(result, self.labels[at])
        self.items[at] = Measured(at, None, None, result, score, confidence, None, seconds)

    async def _score(self, result: object, label: object) -> float:
        if self.metric is None:
            if isinstance(result, Iterator | AsyncIterator):
                raise errors.ConfigError(
                    f"The function returned a {type(result).__name__} that is not read yet, so it "
                    "cannot be scored. Return its text, or a list."
                )
            return 0.0
        score = plain(await invoke(self.metric, result, label, owner=self))
        if not (isinstance(score, int | float) and -1e-9 <= score <= 1 + 1e-9):
            raise errors.ConfigError(f"A metric returns a bool or from 0 to 1, not {score!r}.")
        return round(float(score), 8)


async def measure(
    conversation: Conversation,
    function: Callable[[Any], Any],
    inputs: Iterable[Any],
    labels: Iterable[Any],
    limit: int,
    metric: Callable[[Any, Any], Any] | None,
    against: Report | None,
    progress: bool | None,
) -> Report:
    if not callable(function) or not (metric is None or callable(metric)):
        raise errors.ConfigError("measure takes a function, inputs, labels and metric=function.")
    inputs, labels = labelled(inputs, labels)
    shown = list(map(plain, inputs))  # before the function can change them
    name = None if metric is None else getattr(metric, "__name__", type(metric).__name__)
    if against is not None:
        require_comparable(against, name, shown)
    count, tally = len(inputs), Tally(conversation.settings)
    run = _Run(function, labels, metric, tally, limit)
    outcomes, items = Map(conversation, run, inputs, limit, True, progress, None), list[Measured]()
    while (outcome := await outcomes.next()) is not END:
        if len(items) not in run.items:
            await outcomes.close()
            raise outcome
        items.append(run.items[len(items)])
    results = [each.result for each in items if not each.error]
    labels, results = (
        (plain(labels), plain(results)) if metric else matched(labels, results, run.options)
    )
    returned = iter(results)
    for at, item in enumerate(items):
        result = None if item.error else next(returned)
        score = item.score if metric or item.error else float(is_right(result, labels[at]))
        items[at] = item._replace(input=shown[at], label=labels[at], result=result, score=score)
    cost = None if tally.cost is None else tally.cost / count
    report = Report(items, tally.calls / count, tally.tokens / count, cost, name)
    report.comparison = None if against is None else report.compare(against)
    return report
