"""What operations tell the scope's listeners, and the listener behind `ai.decisions()`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ail._operations.queries import Answer, Query
from ail._scope import SharedBlock, scope


@dataclass(slots=True)
class Decided:
    """A judge, validate, pick or eval has its answer. `value` is that answer in the caller's
    terms, such as the option itself and not its position.
    """

    operation: str
    query: Query[Any]
    answer: Answer[Any]
    value: Any


Event = Decided


class Listener(SharedBlock):
    """A block that hears the events of the operations in it, in the tasks that run them."""

    _listed_in = "listeners"

    def _hear(self, event: Event) -> None:
        raise NotImplementedError


def emit(event: Event) -> None:
    for listener in scope().listeners:
        listener._hear(event)


class Decision(NamedTuple):
    """`probability` is that of `value`: the model's own, its share of the votes, or None."""

    operation: str
    value: Any
    probability: float | None


class Decisions(list[Decision], Listener):
    """Each judge, pick and validate in a `with ai.decisions()` block, in the order they ended."""

    def _hear(self, event: Event) -> None:
        if isinstance(event, Decided) and event.operation != "eval":
            self.append(Decision(event.operation, event.value, event.answer.probability))
