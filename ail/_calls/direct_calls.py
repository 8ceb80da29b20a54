"""Journals a tool that a durable run calls by itself, rather than through `act`."""

import dis
import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from ail._calls.journal import JOURNAL, Call
from ail._concurrency.execution import is_async
from ail._data import codec

F = TypeVar("F", bound=Callable[..., Any])
_HELD = "_ail_held"
MAX_WRAPPERS = 8


def journalled(user: Callable[[], str | None], function: F, name: str) -> F:
    """`function`, unchanged outside a durable run. `user` gives the user being served."""
    codec.learn_classes(function)
    held = held_by(function)

    def call_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        def particulars() -> object:
            with suppress(TypeError, ValueError):  # the same, however the arguments are passed
                return held, dict(inspect.signature(function).bind(*args, **kwargs).arguments)
            return held, [args, kwargs]

        return Call("tool", name, [args, kwargs], user(), particulars)

    @functools.wraps(function)
    def blocking(*args: Any, **kwargs: Any) -> Any:
        journal, action = JOURNAL.get(), functools.partial(function, *args, **kwargs)
        return action() if journal is None else journal.blocking_step(call_of(args, kwargs), action)

    @functools.wraps(function)
    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        journal, action = JOURNAL.get(), functools.partial(function, *args, **kwargs)
        return await (action() if journal is None else journal.step(call_of(args, kwargs), action))

    wrapper = awaiting if is_async(function) else blocking
    setattr(wrapper, _HELD, held)
    return cast(F, wrapper)


def held_by(function: Any, depth: int = 0) -> list[Any]:
    """The text and numbers that a tool is made with, which tell two tenants' tools apart.

    A variable that the tool itself assigns, and a number in an object, may be a mere counter.
    """
    if (known := getattr(function, _HELD, None)) is not None and not depth:
        return list(known)
    if isinstance(function, functools.partial):
        given = [*function.args, *function.keywords.values()]
    else:
        fields = getattr(getattr(function, "__self__", function), "__dict__", {})
        given = [value for name, value in fields.items() if type(value) is str and name[0] != "_"]
    if code := getattr(function, "__code__", None):
        assigned = {i.argval for i in dis.get_instructions(code) if i.opname == "STORE_DEREF"}
        given += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # a variable that has no value yet
                given += [] if name in assigned else [cell.cell_contents]
    inner = getattr(function, "__wrapped__", None) or getattr(function, "func", None)
    held = [value for value in given if type(value) in (str, int)]
    return held + (held_by(inner, depth + 1) if inner and depth < MAX_WRAPPERS else [])
