"""What operations tell the scope's listeners, and the listener behind `ai.decisions()`."""

import bisect
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ail._operations.queries import Answer, Query
from ail._scope import Path, SharedBlock, next_order, scope


@dataclass(slots=True)
class Decided:
    """A judge, validate, pick or eval has its answer. `value` is that answer in the caller's
    terms, such as the option itself and not its position.
    """

    operation: str
    query: Query[Any]
    answer: Answer[Any]
    value: Any
    options: Sequence[Any] = ()  # of a pick

    @property
    def probabilities(self) -> dict[Any, float] | None:
        """Of every possible `value`. Options that cannot all be keys go by their positions."""
        chance, chances = self.answer.probability, self.answer.probabilities or {}
        if chance is None:
            return None
        if not self.options:
            return {each: chance if each == self.value else 1 - chance for each in (True, False)}
        try:
            shares = dict.fromkeys(self.options, 0.0)
        except TypeError:
            return {at: chances.get(at, 0.0) for at in range(len(self.options))}
        for at, share in chances.items():
            shares[self.options[at]] += share
        return shares


Event = Decided


class Listener(SharedBlock):
    """A block that hears the events of the operations in it, in the tasks that run them."""

    _listed_in = "listeners"

    def _hear(self, event: Event) -> None:
        raise NotImplementedError


def emit(event: Event) -> None:
    for listener in scope().listeners:
        listener._hear(event)


class _Made(NamedTuple):
    operation: str
    value: Any
    probability: float | None


class Decision(_Made):
    """It unpacks as (operation, value, probability).

    `probability` is that of `value`: the model's own, its share of the votes, or None.
    `probabilities` has that of every option, or is None too. Under a `map`, `item` is the item that
    was being worked on, and `position` its place among the items, from 0. `source` is who answered:
    "model", or after `learn` also "classifier" or "blend".
    """

    probabilities: dict[Any, float] | None = None
    source: str = "model"
    item: Any = None
    position: int | None = None
    _order: Path = ()


class Decisions(list[Decision], Listener):
    """Each judge, pick and validate in a `with ai.decisions()` block. Those of a `map` are in the
    order of its items, and those of a `parallel` in the order of its branches.
    """

    def __init__(self, made: Iterable[Decision] = ()) -> None:
        super().__init__(made)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (list(self),)

    def _hear(self, event: Event) -> None:
        if isinstance(event, Decided) and event.operation != "eval":
            made = Decision(event.operation, event.value, event.answer.probability)
            made.probabilities, made._order = event.probabilities, next_order()
            made.source = event.answer.source
            _, made.item, made.position = scope().place
            with self._lock:
                bisect.insort(self, made, key=lambda each: each._order)
