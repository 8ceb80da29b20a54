"""What a tool was made with."""

import dis
import functools
from contextlib import suppress
from typing import Any

HELD_MARK = "_ail_held"
MAX_WRAPPERS = 8


def held_by(function: Any, depth: int = 0) -> list[Any]:
    """The text and numbers that a tool is made with, which tell two tenants' tools apart.

    A variable that the tool itself assigns, and a number in an object, may be a mere counter.
    """
    if (known := getattr(function, HELD_MARK, None)) is not None and not depth:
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
