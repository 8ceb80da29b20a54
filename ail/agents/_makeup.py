"""What a user's own agent was made with. A cached reply of one must never be served for another.

Its counters and logs change as it runs, so they are left out: lists, and whole numbers that are not
named like a setting. Where this takes state for a setting, a reply is only paid for again.
"""

import dis
import inspect
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from ail._data.bytecode import once
from ail._data.patterns import regex

DEPTH = 4
MAX_ENTRIES = 100
_SETTING = regex(
    r"(?i)_*(?:model(?:_name|_id|_kwargs|_settings)?|chat_model|llm|agent|client|send|deployment"
    r"|(?:base_)?url|endpoint|version|temperature|top_[pk]|seed|max_\w*tokens|(?:reasoning_)?effort"
    r"|system(?:_prompts?)?|instructions?|config|options|settings|kwargs|params)"
)
_SECRET = regex(r"(?i)key$|token$|secret|password")


def makeup_of(thing: Any, depth: int = DEPTH) -> Any:
    """JSON data that differs for agents of other classes, code or settings."""
    if thing is None or isinstance(thing, str | int | float):
        return thing
    inner = partial(makeup_of, depth=depth - 1)
    if not depth:
        return type(thing).__qualname__
    if isinstance(thing, list | tuple):
        return list(map(inner, thing[:MAX_ENTRIES]))
    if isinstance(thing, dict):
        return {str(n): inner(v) for n, v in list(thing.items())[:MAX_ENTRIES] if _is_open(str(n))}
    if isinstance(thing, partial):
        return inner([thing.func, thing.args, thing.keywords], depth=depth)
    if isinstance(thing, MethodType):
        return inner([thing.__func__, thing.__self__], depth=depth)
    if isinstance(thing, FunctionType):
        own, variables = _parts_of(thing)
        return [own, _chosen(variables, variables, inner), inner(thing.__defaults__)]
    parameters, methods, shared = _parts_of_class(type(thing))  # type: ignore[arg-type]
    fields = {name: getattr(thing, name, None) for name in shared} | getattr(thing, "__dict__", {})
    return [type(thing).__qualname__, _chosen(fields, parameters, inner), *map(inner, methods)]


def _is_open(name: str) -> bool:
    return not _SECRET.search(name)


@lru_cache(4096)
def _is_setting(name: str) -> bool:
    return bool(_SETTING.fullmatch(name))


def _chosen(values: dict[str, Any], given: Any, inner: Any) -> dict[str, Any]:
    """Those that are named like settings, and the text and functions that were `given`."""
    return {
        name: inner(value)
        for name, value in sorted(values.items())
        if _is_setting(name)
        or (
            isinstance(value, str | float | FunctionType | partial)
            and name.lstrip("_") in given
            and _is_open(name)
        )
    }


@lru_cache(256)
def _parts_of_class(kind: type) -> tuple[set[str], list[Any], list[str]]:
    """Its constructor's parameters, its own way of answering, and its settings outside `vars`."""
    parameters: set[str] = set()
    with suppress(TypeError, ValueError):
        parameters = set(inspect.signature(kind).parameters)
    methods = [getattr(kind, name, None) for name in ("send", "complete", "__call__")]
    own = [
        m for m in methods if isinstance(m, FunctionType) and not m.__module__.startswith("ail.")
    ]
    shared = [
        name
        for name in dir(kind)
        if (_is_setting(name) or name in parameters)
        and not isinstance(inspect.getattr_static(kind, name, None), FunctionType | property)
    ]
    return parameters, own, shared


def _parts_of(function: FunctionType) -> tuple[list[Any], dict[str, Any]]:
    """Its name and constants, and the outer variables that it reads but does not assign."""
    code = function.__code__
    own, read = once(code, "makeup", lambda: _read_code(code))
    variables = {name: function.__globals__[name] for name in read if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that has no value yet
            variables |= {name: cell.cell_contents} if name in read else {}
    return own, variables


def _read_code(code: CodeType) -> tuple[list[Any], set[str]]:
    steps = list(dis.get_instructions(code))
    read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF")}
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    constants = [step.argval for step in steps if isinstance(step.argval, str | float)]
    numbers = [each for each in code.co_consts if type(each) is int]
    return [code.co_name, *constants, *numbers], read - assigned
