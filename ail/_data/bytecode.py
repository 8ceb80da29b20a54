"""Facts about running code, each worked out once."""

import dis
import os
import sys
import threading
import weakref
from collections.abc import Callable
from types import CodeType
from typing import Any, Literal, TypeVar

T = TypeVar("T")
NAMING = {*dis.hasname, *dis.haslocal, *dis.hasfree}

# Parsing in two threads at once corrupts the recursion count of some CPython releases.
PARSING = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=PARSING._at_fork_reinit)  # type: ignore[attr-defined]

# Keyed by id, since two code objects from different files can compare equal.
_known: dict[int, dict[object, Any]] = {}


def once(code: CodeType, key: object, find: Callable[[], T]) -> T:
    facts = _known.get(id(code))
    if facts is None or key not in facts:
        with PARSING:
            if id(code) not in _known:
                _known[id(code)] = {}
                weakref.finalize(code, _known.pop, id(code), None).atexit = False
            facts = _known[id(code)]
            if key not in facts:
                facts[key] = find()
    result: T = facts[key]
    return result


Use = Literal["read", "call", "kept for a call", "unknown"]


def attribute_use(name: str) -> Use:
    """What is about to be done with the attribute that a `__getattribute__` is being asked for."""
    frame = sys._getframe(1).f_back
    if frame is None:
        return "unknown"
    code, offset = frame.f_code, frame.f_lasti
    return once(code, (name, offset), lambda: _use_at(code, offset, name))


def _use_at(code: CodeType, offset: int, name: str) -> Use:
    steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    at = sum(step.offset <= offset for step in steps) - 1
    load, after = steps[at], steps[min(at + 1, len(steps) - 1)]
    if load.opname not in ("LOAD_ATTR", "LOAD_METHOD") or load.argval != name:
        first, last = (load.positions or (0, 0))[:2]
        getters = (s.positions for s in steps if s.argval in ("getattr", "attrgetter"))
        lines = range(first or 0, (last or 0) + 1)
        return "read" if any(each and each.lineno in lines for each in getters) else "unknown"
    null_follows = sys.version_info >= (3, 13)  # a callee has a NULL beside it on the stack
    if (
        load.opname == "LOAD_METHOD"
        or "NULL" in load.argrepr
        or (after.opname in ("PRECALL", "CALL") and after.arg == 0)
        or (after.opname == "PUSH_NULL" and null_follows)
    ):
        return "call"
    if after.opname.startswith("STORE_"):  # `f = record.items` then `f()`, as pytest's asserts do
        variable = after.argval[0] if isinstance(after.argval, tuple) else after.argval
        for before, step, then in zip(steps[at:], steps[at + 1 :], steps[at + 2 :], strict=False):
            loaded = (
                step.argval[-1] if isinstance(step.argval, tuple) and step.argval else step.argval
            )
            if "LOAD_" in step.opname and step.opcode in NAMING and loaded == variable:
                is_callee = (then if null_follows else before).opname == "PUSH_NULL"
                return "kept for a call" if is_callee and then.opname != "LOAD_ATTR" else "read"
    return "read"
