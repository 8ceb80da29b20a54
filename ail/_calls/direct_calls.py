"""Journals a tool that a durable run calls by itself, rather than through `act`."""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from ail._calls.call import Call
from ail._calls.settings import Settings
from ail._concurrency.execution import is_async
from ail._data import codec
from ail._scope import scope
from ail._tools.held import HELD_MARK, held_by

F = TypeVar("F", bound=Callable[..., Any])


def journalled(settings: Callable[[], Settings], function: F, name: str) -> F:
    """`function`, unchanged outside a durable run. `settings` gives those in force."""
    codec.learn_classes(function)
    held = held_by(function)

    def call_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        def particulars() -> object:
            with suppress(TypeError, ValueError):  # the same, however the arguments are passed
                return held, dict(inspect.signature(function).bind(*args, **kwargs).arguments)
            return held, [args, kwargs]

        return Call("tool", name, [args, kwargs], settings(), particulars=particulars)

    @functools.wraps(function)
    def blocking(*args: Any, **kwargs: Any) -> Any:
        journal, action = scope().journal, functools.partial(function, *args, **kwargs)
        return action() if journal is None else journal.blocking_step(call_of(args, kwargs), action)

    @functools.wraps(function)
    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        journal, action = scope().journal, functools.partial(function, *args, **kwargs)
        return await (
            action() if journal is None else journal.step(call_of(args, kwargs), lambda _: action())
        )

    wrapper = awaiting if is_async(function) else blocking
    setattr(wrapper, HELD_MARK, held)
    return cast(F, wrapper)
