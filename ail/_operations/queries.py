"""What an operation wants to know, and the seam at which a strategy may answer it."""

from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ail._operations.base import OperationContext
from ail._text.prompts import Text
from ail.agents._base import Feature

T = TypeVar("T")


@dataclass(slots=True)
class Query(Generic[T]):
    """A question whose answer is a `T`. `data` is empty where the instruction holds it all."""

    instruction: Text
    data: str


@dataclass(slots=True)
class Answer(Generic[T]):
    """`probability` is that of `value`. `reason` is None where the model was not asked for one.

    A choice has `probabilities` by position, which may leave out those that are 0.
    """

    value: T
    probability: float | None = None
    reason: str | None = None
    probabilities: dict[T, float] | None = None
    source: str = "model"


@dataclass(frozen=True, slots=True)
class Strategy:
    """A way to answer one `kind` of query, on an agent with the feature that it `needs`, if any.

    `answer` declines by returning None.
    """

    kind: type[Query[Any]]
    answer: Callable[[OperationContext, Any], Awaitable[Answer[Any] | None]]
    needs: Feature | None = None


async def offer(
    context: OperationContext, query: Query[T], needing: Container[object] | None = None
) -> Answer[T] | None:
    """The answer of the first strategy that does not decline, among those `needing` a feature."""
    for each in context.conversation.settings.strategies:
        if needing is not None and each.needs not in needing:
            continue
        if isinstance(query, each.kind) and (each.needs is None or each.needs in context.features):
            answer: Answer[T] | None = await each.answer(context, query)
            if answer is not None:
                return answer
    return None
