"""What an operation wants to know, and the seam at which a strategy may answer it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ail._operations.base import OperationContext
from ail._text.prompts import Text

T = TypeVar("T")


@dataclass(slots=True)
class Query(Generic[T]):
    """A question whose answer is a `T`. `data` is empty where the instruction holds it all."""

    instruction: Text
    data: str


@dataclass(slots=True)
class Answer(Generic[T]):
    """`probability` is that of `value`. `reason` is None where the model was not asked for one."""

    value: T
    probability: float | None = None
    reason: str | None = None


# Answers a query, or declines it with None, as it must any kind that it does not know.
Strategy = Callable[[OperationContext, Query[Any]], Awaitable[Answer[Any] | None]]


async def offer(context: OperationContext, query: Query[T]) -> Answer[T] | None:
    """The answer of the first strategy that does not decline."""
    for strategy in context.conversation.settings.strategies:
        answer: Answer[T] | None = await strategy(context, query)
        if answer is not None:
            return answer
    return None
