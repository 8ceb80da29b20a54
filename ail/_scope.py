"""What is in force for the current task: one frozen record, in one context variable.

The deadline and a few facts about threads and locks have variables of their own, in lower layers.
"""

import itertools
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from types import MappingProxyType, TracebackType
from typing import Any, ClassVar, NamedTuple, Self

Path = tuple[int, ...]


class Position:
    """Numbers the calls and blocks of one strand, whatever order concurrent strands run in."""

    __slots__ = ("_count", "path")

    def __init__(self, path: Path = (), start: int = 0) -> None:
        self.path = path
        self._count = itertools.count(start)

    def next(self) -> Path:
        return (*self.path, next(self._count))

    def reserve(self, count: int) -> "Position":
        """A position that gives this one's next `count` paths, in its place."""
        numbers = [next(self._count) for _ in range(count)]
        return Position(self.path, min(numbers, default=0))


class Place(NamedTuple):
    """Where work stands among the items of maps and the branches of parallel blocks."""

    order: Path = ()  # for each enclosing block, when it began and which of its strands this is
    item: Any = None  # of the innermost map
    position: int | None = None


_TICKETS = itertools.count()


def next_order() -> Path:
    """Sorts what happens as if concurrent strands had run one after another."""
    return (*scope().place.order, next(_TICKETS))


class Scope:
    """It is never changed, only replaced. An instance holds just the fields that have been set.

    A field of type `Any` holds a class of a higher layer, which is named beside it.
    """

    conversations: Mapping[Any, Any] = MappingProxyType({})  # Conversation, by Engine
    # Set only where a call must be recognised when it runs again.
    position: Position | None = None
    place = Place()
    began: float | None = None  # when the outermost work for a user did
    attempt: Any = None  # Attempt
    retry_block: Any = None  # the innermost `with ai.retry()`
    journal: Any = None  # Journal
    step: Any = None  # the journal's Step that is running
    delivery: Any = None  # Delivery
    span: Any = None  # ActiveSpan
    budgets: tuple[Any, ...] = ()  # Budget
    listeners: tuple[Any, ...] = ()  # of events
    hooks: tuple[Any, ...] = ()  # Hook
    busy_hooks: tuple[Any, ...] = ()  # those whose own code is running
    uncached: tuple[Any, ...] = ()  # Uncached
    served: tuple[Any, ...] = ()  # Served
    trial: Any = None  # a Trial of `learn`
    ledger: Any = None  # a job's Ledger, which its workers share
    timetable: Any = None  # and its Timetable
    # An HTTP agent awaits this with the wait that a 429 asks for, and with None before each retry.
    before_retry: Callable[[float | None], Awaitable[None]] | None = None
    unfinished_usage: list[Any] | None = None  # an agent adds the Usage of a reply that broke off
    has_standby: bool = False  # another agent would take this call, so failing beats waiting
    entered: tuple[tuple["SharedBlock", Any], ...] = ()


_SCOPE = ContextVar("ail.scope", default=Scope())  # noqa: B039
scope = _SCOPE.get


def _with(old: Scope, changes: dict[str, Any]) -> Scope:
    new = Scope()
    new.__dict__ = old.__dict__ | changes
    return new


class ScopeChange:
    """Changes fields of the scope at once: until `undo`, the end of a `with`, or the task's end."""

    __slots__ = ("_changes", "_new", "_old", "_token")

    def __init__(self, **changes: Any) -> None:
        self._changes, self._old = changes, scope()
        self._new = _with(self._old, changes)
        self._token = _SCOPE.set(self._new)

    def undo(self) -> bool:
        """Put these fields back. In any other task, where a collected coroutine may end, it does
        nothing and returns False.
        """
        now = scope()
        try:
            _SCOPE.reset(self._token)
        except ValueError:
            return False
        if now is not self._new:
            _SCOPE.set(_with(now, {name: getattr(self._old, name) for name in self._changes}))
        return True

    def __enter__(self) -> None: ...

    def __exit__(self, *exception: object) -> None:
        self.undo()


def next_path() -> Path | None:
    position = scope().position
    return None if position is None else position.next()


def branch_position(parent: Path | None, index: int) -> Position | None:
    """A strand of its own under `parent`."""
    return None if parent is None else Position((*parent, index))


class SharedBlock:
    """A block that any number of tasks may be in. What an entry must undo is kept in their scopes.

    While a task is in it, it is listed once in the scope's field `_listed_in`, if that is named.
    """

    _listed_in: ClassVar[str] = ""

    def _open(self) -> Any:
        """Start one entry. What this returns is given to `_close`."""

    def _close(self, opened: Any, error: BaseException | None) -> None: ...

    def _is_entered(self) -> bool:
        return any(block is self for block, _ in scope().entered)

    def __enter__(self) -> Self:
        opened, now = self._open(), scope()
        changes: dict[str, Any] = {"entered": (*now.entered, (self, opened))}
        if self._listed_in and not self._is_entered():
            changes[self._listed_in] = (*getattr(now, self._listed_in), self)
        ScopeChange(**changes)
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        now = scope()
        own = [at for at, (block, _) in enumerate(now.entered) if block is self]
        if not own:  # a generator has ended in a task that was never in it
            return
        changes = {"entered": now.entered[: own[-1]] + now.entered[own[-1] + 1 :]}
        if self._listed_in and len(own) == 1:
            listed = getattr(now, self._listed_in)
            changes[self._listed_in] = tuple(each for each in listed if each is not self)
        ScopeChange(**changes)
        self._close(now.entered[own[-1]][1], error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)
