"""Journals a tool that a durable run calls by itself, rather than through `act`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ail._durable import codec
from ail._durable.journal import JOURNAL, Step
from ail._execution import is_async

F = TypeVar("F", bound=Callable[..., Any])


def journalled(function: F, name: str) -> F:
    """`function`, unchanged outside a durable run."""
    codec.learn_classes(function)

    @functools.wraps(function)
    def blocking(*args: Any, **kwargs: Any) -> Any:
        journal = JOURNAL.get()
        if journal is None:
            return function(*args, **kwargs)
        step = Step(journal, "tool", name, [args, kwargs])
        if not step.is_done:
            try:
                with step.running():
                    step.value = function(*args, **kwargs)
            finally:
                if step.written is not None:
                    step.written.exception()
        return step.result()

    @functools.wraps(function)
    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        journal, action = JOURNAL.get(), functools.partial(function, *args, **kwargs)
        return await (
            action() if journal is None else journal.step("tool", name, [args, kwargs], action)
        )

    return cast(F, awaiting if is_async(function) else blocking)
