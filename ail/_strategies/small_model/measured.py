"""What is measured once for a model or a prompt, and kept with the agent."""

import os
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar, cast

from ail._concurrency.execution import wait
from ail._concurrency.future import Future
from ail._operations.base import OperationContext

T = TypeVar("T")
MOST_KEPT = 2_000


async def once(context: OperationContext, name: Hashable, measure: Callable[[], Awaitable[T]]) -> T:
    """The result of `measure`. Calls at the same time wait for the first, unless that fails."""
    settings, own = context.conversation.settings, Future[T | None]()
    kept: dict[Hashable, Future[Any]] = vars(settings.agent).setdefault("_measured", {})
    if len(kept) > MOST_KEPT:
        kept.clear()
    key = name, settings.model, os.getpid()  # a child must not wait for its parent's call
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
