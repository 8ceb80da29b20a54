"""Notices when a factory hands out an agent again, by itself or inside a wrapper."""

import inspect
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any
from weakref import WeakValueDictionary

from ail._concurrency.after_fork import ProcessLock
from ail.agents._adapters import FunctionAgent
from ail.agents._base import ChatAgent
from ail.agents._stateful import LockedAgent

MAX_SEARCHED = 400
MAX_PINNED = 1_024
_PLAIN_DATA = (str, bytes, int, float, bool, type(None))


class HandedOut:
    def __init__(self) -> None:
        self._seen: WeakValueDictionary[int, object] = WeakValueDictionary()
        self._pinned: deque[object] = deque(maxlen=MAX_PINNED)  # those with no weak reference
        self._noting = ProcessLock()

    def again(self, agent: object) -> list[object]:
        """Take note of an agent. Returns what in it may keep a history and has been seen before."""
        return [keeper for keeper in _history_keepers(agent) if not self._is_new(keeper)]

    def _is_new(self, keeper: object) -> bool:
        with self._noting:
            if id(keeper) in self._seen or any(keeper is each for each in self._pinned):
                return False
            try:
                self._seen[id(keeper)] = keeper
            except TypeError:
                self._pinned.append(keeper)
            return True


def _history_keepers(agent: object) -> Iterable[object]:
    """The agent, and the agents that it wraps, but for those that are known to be safe to share."""
    keepers: dict[int, object] = {}
    queue, met = [agent], {id(agent)}
    for each in queue:
        if isinstance(each, LockedAgent | HandedOut) or _static(each, "stateless") is True:
            continue
        if isinstance(each, FunctionAgent):
            owner: Any = each.send
            while isinstance(owner, partial) or inspect.ismethod(owner):
                owner = owner.func if isinstance(owner, partial) else owner.__self__
            if _static(owner, "stateless") is not True:
                keepers[id(owner)] = owner
        if not isinstance(each, ChatAgent) and (each is agent or _sends_messages(each)):
            if getattr(each, "stateless", False) is True:
                continue
            keepers[id(each)] = each
        for part in islice(_parts(each), MAX_SEARCHED):
            if type(part) not in _PLAIN_DATA and id(part) not in met and len(met) < MAX_SEARCHED:
                met.add(id(part))
                queue.append(part)
    return keepers.values()


def _static(holder: object, name: str) -> Any:
    """An attribute, without running a property or a proxy's `__getattr__`."""
    return inspect.getattr_static(holder, name, None)


def _sends_messages(candidate: object) -> bool:
    """Whether its `send` takes one text, unlike that of a socket or an HTTP client."""
    send = _static(candidate, "send")
    if not inspect.isfunction(send) or isinstance(candidate, type) or _is_standard(candidate):
        return False
    parameters = list(inspect.signature(send).parameters.values())
    first = next((each for each in parameters if each.name != "self"), None)
    return (
        first is not None
        and first.name not in ("request", "data")
        and (first.annotation is first.empty or "str" in str(first.annotation))
    )


def _is_standard(value: object) -> bool:
    package = str(type(value).__module__).partition(".")[0]
    return package != "types" and package in sys.stdlib_module_names


def _parts(value: Any) -> Iterator[object]:
    """What an object holds, or a function names."""
    if isinstance(value, list | tuple | dict):
        yield from list(islice(value.values() if isinstance(value, dict) else value, 16))
    elif isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    elif inspect.ismethod(value):
        yield from (value.__self__, value.__func__)
    elif inspect.isfunction(value):
        if not str(value.__module__).startswith("ail."):
            named = [value.__globals__.get(name) for name in value.__code__.co_names]
            named += [_content(cell) for cell in value.__closure__ or ()]
            # A collection that code merely names may be a register of all the agents ever made.
            yield from (each for each in named if not isinstance(each, list | tuple | dict))
            yield from value.__defaults__ or ()
    elif not (isinstance(value, type) or inspect.ismodule(value) or _is_standard(value)):
        yield from list(getattr(value, "__dict__", {}).values())
        for kind in type(value).__mro__[:-1]:
            for name, member in vars(kind).items():
                if inspect.ismemberdescriptor(member):
                    yield getattr(value, name, None)
                elif name in ("send", "complete", "__call__") or hasattr(type(member), "send"):
                    yield member


def _content(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None
