"""Puts the results of a `parallel` block in place of their stand-ins."""

import gc
import sys
import weakref
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CellType, FrameType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from ail._blocks.frames.caller import Caller
from ail._data.proxy import ResultProxy, resolved

_DEEPEST = 32
_FEW = 32  # `gc.get_referrers` compares every reference in the heap with each object it is given

Search = Iterator[bool]


class Replacement:
    """Stops as soon as no stand-in is left.

    The names that the block uses are searched first, a step of each in turn, so large data beside
    the results costs no more than the results do. The garbage collector knows who holds the rest.
    """

    def __init__(self, handles: list[weakref.ref[ResultProxy]]) -> None:
        self._handles = handles
        self._seen: set[int] = set()
        self._stale: Counter[int] = Counter()  # a frame of 3.14 holds on to overwritten values
        self._object_steps = 1_000 + 50 * len(handles)  # attributes may lead to the whole heap
        self._descends = True

    def starting_from(self, caller: Caller) -> None:
        variables = caller.variables()
        self._in_turn(self._search(variables, name, 0) for name in caller.names_used_since())
        if self._any_left():
            self._seen, self._descends = set(), False
            holders = _holders([held for each in self._handles if (held := each()) is not None])
            self._in_turn(self._within(holder, 1) for holder in holders)

    def _in_turn(self, each: Iterable[Search]) -> None:
        searches = deque(each)
        while searches and self._any_left():
            search = searches.popleft()
            if next(search, False):
                searches.append(search)

    def _any_left(self) -> bool:
        while self._handles:
            if (handle := self._handles[-1])() is not None:
                if sys.getrefcount(handle()) - 1 > self._stale[id(handle())]:
                    return True
                object.__setattr__(handle(), "_ail_cell", [])  # or the frame would keep the result
            self._handles.pop()
        return False

    def _search(self, holder: Any, key: Any, depth: int) -> Search:
        value = holder[key] if depth else holder.lookup(key)
        kind = type(value)
        if kind is ResultProxy:
            if value._ail_cell:  # else it belongs to an enclosing block
                references = sys.getrefcount(value)
                holder[key] = resolved(value)
                if not depth and holder.in_function and sys.getrefcount(value) == references:
                    self._stale[id(value)] += 1
                del value
        elif depth < _DEEPEST and issubclass(kind, tuple):
            changed = {}
            for index in reversed(range(len(value))):
                slot = [value[index]]
                yield from self._search(slot, 0, depth + 1)
                if slot[0] is not value[index]:
                    changed[index] = slot[0]
            if changed:
                items = [changed.get(index, item) for index, item in enumerate(value)]
                holder[key] = value = getattr(kind, "_make", kind)(items)
        elif depth < _DEEPEST and self._descends and gc.is_tracked(value):
            yield from self._within(value, depth + 1)
        yield True

    def _within(self, value: Any, depth: int) -> Search:
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        kind = type(value)
        # Another thread may be changing shared data, and an attribute may be read-only.
        with suppress(RuntimeError, LookupError, AttributeError, TypeError):
            if issubclass(kind, list | dict | deque):
                # From the end, where new results are appended.
                for key in reversed(value if issubclass(kind, dict) else range(len(value))):
                    yield from self._search(value, key, depth)
            if kind in (list, dict, FrameType) or str(kind.__module__).startswith(("ail.", "ail_")):
                return
            if self._descends and (self._object_steps < 0 or kind in (FunctionType, ModuleType)):
                return
            attributes = _Attributes(value)
            for name in attributes.names():
                for step in self._search(attributes, name, depth):
                    self._object_steps -= 1
                    if self._descends and self._object_steps < 0:
                        return
                    yield step


class _Attributes:
    """What an object stores, read and written without running its properties or `__setattr__`."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner
        self._slots: dict[str, Any] = {
            name: member
            for base in type(owner).__mro__
            if "__slots__" in vars(base)
            for name, member in vars(base).items()
            if type(member) is MemberDescriptorType
        }
        if type(owner) is CellType:
            self._slots = {"cell_contents": vars(CellType)["cell_contents"]}
        self._stored: Any = {}
        with suppress(AttributeError):
            self._stored = object.__getattribute__(owner, "__dict__")

    def names(self) -> list[str]:
        """Those that hold a stand-in come first."""
        return sorted([*self._slots, *self._stored], key=lambda n: type(self[n]) is not ResultProxy)

    def __getitem__(self, name: str) -> Any:
        if name not in self._slots:
            return self._stored[name]
        with suppress(AttributeError, ValueError):  # it is empty
            return self._slots[name].__get__(self._owner)

    def __setitem__(self, name: str, value: object) -> None:
        if name in self._slots:
            self._slots[name].__set__(self._owner, value)
        elif issubclass(type(self._owner), type):
            type.__setattr__(self._owner, name, value)
        else:
            self._stored[name] = value


def _holders(targets: list[Any]) -> list[Any]:
    """The objects that can be changed, and hold the targets directly or through tuples."""
    found: list[Any] = []
    seen = {id(targets), id(found)}
    for _ in range(_DEEPEST):
        if not targets:
            break
        if len(targets) <= _FEW:
            mark = object()  # from 3.13 the call's own arguments are among the referrers
            holders = gc.get_referrers(*targets, mark)
            holders = [o for o in holders if not (type(o) is tuple and o[-1] is mark)]
        else:
            ids = set(map(id, targets))
            holders = [o for o in gc.get_objects() if ids & set(map(id, gc.get_referents(o)))]
        holders = [each for each in holders if id(each) not in seen and each is not targets]
        seen.update(map(id, holders))
        classes = {id(each) for each in holders if _may_be_of_a_class(each)}
        found += (each for each in holders if id(each) not in classes)
        targets = [each for each in holders if issubclass(type(each), tuple) or id(each) in classes]
    return [each for each in found if not issubclass(type(each), tuple)]


def _may_be_of_a_class(holder: object) -> bool:
    """A class's dict may be changed only through the class, which caches its attributes."""
    return type(holder) is dict and "__module__" in holder
