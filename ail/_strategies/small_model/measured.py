"""What is measured once for a model or a prompt, and kept with the agent."""

import os
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar, cast

from ail._concurrency.execution import wait
from ail._concurrency.future import Future
from ail._operations.base import OperationContext

T = TypeVar("T")
MOST_KEPT = 2_000


def once(
    context: OperationContext, name: Hashable, measure: Callable[[], Awaitable[T]]
) -> Awaitable[T]:
    settings = context.conversation.settings
    return once_in(
        vars(settings.agent).setdefault("_measured", {}), (name, settings.model), measure
    )


async def once_in(
    kept: dict[Hashable, Future[Any]], name: Hashable, measure: Callable[[], Awaitable[T]]
) -> T:
    """The result of `measure`. Calls at the same time wait for the first, unless that fails."""
    if len(kept) > MOST_KEPT:
        kept.clear()
    key, own = (name, os.getpid()), Future[T | None]()  # a child must not wait for its parent
    while (first := kept.setdefault(key, own)) is not own:
        if (known := await wait(first)) is not None:
            return cast(T, known)
    try:
        own.set_result(result := await measure())
    except BaseException:
        kept.pop(key, None)
        own.set_result(None)
        raise
    return result
