"""Shares one agent that keeps a history among conversations, with nothing crossing between them."""

import copy
import dataclasses
import inspect
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import anyio

from ail._concurrency.after_fork import ProcessLock
from ail._concurrency.deadline import DEADLINE
from ail._concurrency.execution import (
    blocking,
    can_block,
    current_portal,
    drive,
    is_async,
    on_loop_without_deadline,
    run_shielded,
    spawn,
    wait,
)
from ail._concurrency.fair_lock import FairLock, Ticket
from ail._data.errors import ConfigError
from ail._data.messages import Checkpoint, Message, Reply, Request
from ail.agents._base import Emit
from ail.agents._plain import PlainAgent, has

T = TypeVar("T")
_CONTAINERS = (list, dict, deque, set, bytearray)


class _AgentLock:
    """What must be one for each agent, however many runtimes and event loops use it."""

    def __init__(self, agent: object) -> None:
        self.agent = agent  # keeps its id from being reused
        self.gate = FairLock()
        self.owed: list[object] = []  # its own state, until that has been put back


_locks: WeakValueDictionary[int, _AgentLock] = WeakValueDictionary()
_registering = ProcessLock()
_held: ContextVar[tuple[Ticket, ...]] = ContextVar("ail.held_agents", default=())


class LockedAgent(PlainAgent):
    """An agent that serves one call at a time, and is left as it was found."""

    def __init__(self, agent: Any) -> None:
        super().__init__(agent)
        with _registering:
            self._lock = _locks.setdefault(id(agent), _AgentLock(agent))

    async def method(self, name: str, *args: object) -> Any:
        function = getattr(self.agent, name)
        if self.awaits and not is_async(function):  # an abandoned thread would outlast the lock
            result = await run_shielded(function, *args, owner=self.agent)
            return await result if inspect.isawaitable(result) else result
        return await super().method(name, *args)

    def may_remember(self, request: Request) -> bool:
        # Its `reset` or `restore` may not undo `remember`, and nothing would show that.
        return not request.has_user

    async def outlast(self, running: "threading.Lock") -> None:
        if self.awaits:  # a blocking agent's lock is held by that very thread
            await run_shielded(_wait_for, running, owner=self.agent)

    async def prepare(self) -> None:
        await self.method("reset")

    async def clean_up(self, is_final: bool) -> None:
        await self.method("reset")

    async def answer(self, request: Request, emit: Emit | None) -> Reply:
        return await self.isolated(partial(self.converse, request, emit))

    async def converse(self, request: Request, emit: Emit | None) -> Reply:
        return await self.replay(request.system, request.history, request, emit)

    async def isolated(self, job: Callable[[], Awaitable[T]]) -> T:
        """Run `job` alone, and leave no trace of it in the agent."""

        async def between() -> T:
            await self.prepare()
            succeeded = False
            try:
                result = await job()
                succeeded = True
            finally:
                await self._shielded(partial(self.clean_up, succeeded))
            return result

        return await self.alone(between)

    async def alone(self, job: Callable[[], Awaitable[T]]) -> T:
        """Run `job` holding the agent's lock, which stays held until the job really ends.

        A caller that gives up does not cancel the job: a thread that the agent had started would
        run on, and write into the next user's history.
        """
        gate, is_inline = self._lock.gate, can_block() and not self.awaits
        if any(map(gate.is_held_by, _held.get())):
            raise ConfigError(
                f"{self.model} called ai.* from inside its own call, and would wait for itself. "
                "Use Runtime(agent_factory=...) so that each call has its own agent."
            )
        ticket = Ticket()
        # Whoever takes this leaves the gate: the job if it starts, or else the caller.
        duty = threading.Lock()

        async def holding() -> Any:
            if not duty.acquire(blocking=False):
                return None
            deadline, held = DEADLINE.set(None), _held.set((*_held.get(), ticket))
            try:
                return await job()
            finally:
                _held.reset(held)
                DEADLINE.reset(deadline)
                gate.leave(ticket)

        result: T
        try:
            await gate.enter(ticket)
            if is_inline:
                result = await holding()
            elif self.awaits:
                outcome, _ = await spawn(holding)
                result = await wait(outcome)
            else:
                result = await on_loop_without_deadline(self._in_one_thread, holding)
        finally:
            if is_inline or duty.acquire(blocking=False):
                gate.leave(ticket)
        return result

    async def _in_one_thread(self, holding: Callable[[], Any]) -> Any:
        token = anyio.lowlevel.current_token()

        def portal(step: Callable[[], Awaitable[Any]]) -> Any:
            return anyio.from_thread.run(self._shielded, step, token=token)

        return await blocking(lambda: drive(holding(), portal), owner=self.agent)

    @staticmethod
    async def _shielded(step: Callable[[], Awaitable[T]]) -> T:
        if current_portal() is not None:
            return await step()
        with anyio.CancelScope(shield=True):
            result = await step()
        return result


class SnapshotAgent(LockedAgent):
    """An agent with `save` and `restore`: it is sent only what its snapshot does not cover."""

    async def prepare(self) -> None:
        if self._lock.owed:  # the last call failed to put it back
            await self._restore(self._lock.owed[0])
        else:
            self._lock.owed.append(await self._save())

    async def clean_up(self, is_final: bool) -> None:
        await self._restore(self._lock.owed[0])
        if is_final:  # what a failed call left running may still write, so it is put back again
            self._lock.owed.clear()

    async def converse(self, request: Request, emit: Emit | None) -> Reply:
        system: str | None = request.system
        history = request.history
        if start := self.usable(request.checkpoint, history):
            await self._restore(start.snapshot)
            # The agent's own `compact` may have dropped the system text and what was remembered.
            again = (
                (m for m in start.covers if m.role == "background") if start.system is None else ()
            )
            history = (*again, *history[len(start.covers) :])
            system = None if start.system == system else system
        reply = await self.replay(system, history, request, emit)
        covers = (*request.history, *request.turns, Message("assistant", reply.text))
        reply.checkpoint = Checkpoint(self.agent, request.system, covers, await self._save())
        return reply

    def usable(self, start: Checkpoint | None, history: tuple[Message, ...]) -> Checkpoint | None:
        return start if start and start.agent is self.agent and start.fits(history) else None

    async def transform(self, name: str, start: Checkpoint | None) -> object:
        """The snapshot that the agent's own `reset` or `compact` makes of `start`."""

        async def job() -> object:
            if start is not None:
                await self._restore(start.snapshot)
            await self.method(name)
            return await self._save()

        return await self.isolated(job)

    def offers(self, name: str) -> bool:
        return has(self.agent, name)

    async def _save(self) -> object:
        return _copied(await self.method("save"))

    async def _restore(self, snapshot: object) -> None:
        await self.method("restore", _copied(snapshot))


def _wait_for(lock: "threading.Lock") -> None:
    with lock:
        pass


def _copied(snapshot: Any, seen: dict[int, Any] | None = None) -> Any:
    """Copy the containers in a snapshot, since `save` and `restore` often share them.

    Unlike `deepcopy`, it leaves alone what holds none, which may be a handle or a lock.
    """
    seen = {} if seen is None else seen
    if type(snapshot) is str or id(snapshot) in seen:
        return seen.get(id(snapshot), snapshot)
    if not _holds_container(snapshot, set()):
        return snapshot
    if isinstance(snapshot, tuple):
        return getattr(snapshot, "_make", type(snapshot))([_copied(i, seen) for i in snapshot])
    fields = {} if isinstance(snapshot, _CONTAINERS) else _fields_of(snapshot)
    duplicate = seen[id(snapshot)] = copy.copy(snapshot)
    if isinstance(snapshot, list | deque):
        duplicate.clear()
        duplicate.extend([_copied(item, seen) for item in snapshot])
    elif isinstance(snapshot, dict):
        duplicate.update({k: _copied(v, seen) for k, v in snapshot.items() if type(v) is not str})
    for name, value in fields.items():
        object.__setattr__(duplicate, name, _copied(value, seen))
    return duplicate


def _holds_container(value: Any, visited: set[int]) -> bool:
    if isinstance(value, _CONTAINERS):
        return True
    visited.add(id(value))
    parts = value if isinstance(value, tuple) else _fields_of(value).values()
    return any(id(part) not in visited and _holds_container(part, visited) for part in parts)


def _fields_of(value: Any) -> dict[str, Any]:
    if callable(value) or inspect.ismodule(value):
        return {}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return getattr(value, "__dict__", {})
