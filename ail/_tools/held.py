"""What a tool was made with."""

import dis
import functools
from contextlib import suppress
from itertools import islice
from typing import Any
from uuid import UUID

from ail._data.patterns import regex

HELD_MARK = "_ail_held"
MAX_WRAPPERS = 8
MAX_FIELDS = 100
_IDENTITY = regex(
    r"(?i)^_?(?:id|(?:tenant|user|account|customer|org|organi[sz]ation)(?:_?(?:id|name))?)$"
)


def held_by(function: Any, depth: int = 0) -> list[Any]:
    """The text and numbers that a tool is made with, which tell two tenants' tools apart.

    A variable that the tool assigns may be a mere counter, and a list a log. So of what it holds in
    an object or a dict, only a field that is named like an identity counts.
    """
    if (known := getattr(function, HELD_MARK, None)) is not None and not depth:
        return list(known)
    owner = getattr(function, "__self__", function)
    given: list[Any] = [
        value for name, value in _fields(owner) if type(value) is str and name[0] != "_"
    ]
    given.append(owner)
    if isinstance(function, functools.partial):
        given += [*function.args, *function.keywords.values()]
    if code := getattr(function, "__code__", None):
        assigned = {i.argval for i in dis.get_instructions(code) if i.opname == "STORE_DEREF"}
        given += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # a variable that has no value yet
                given += [] if name in assigned else [cell.cell_contents]
    given += [item for each in given if type(each) is tuple for item in each]
    given += [v for each in given for name, v in _fields(each) if _IDENTITY.search(str(name))]
    inner = getattr(function, "__wrapped__", None) or getattr(function, "func", None)
    held = [str(v) if type(v) is UUID else v for v in given if type(v) in (str, int, float, UUID)]
    return held + (held_by(inner, depth + 1) if inner and depth < MAX_WRAPPERS else [])


def _fields(holder: Any) -> list[tuple[Any, Any]]:
    fields = holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})
    return list(islice(dict.items(fields), MAX_FIELDS)) if isinstance(fields, dict) else []
