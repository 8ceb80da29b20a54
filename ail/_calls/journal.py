"""The record of a run's steps, from which a later try takes them instead of repeating them.

A step is found by its place in the program, never by the order in which it started, so parallel
branches and re-asks replay to where they belong. Entries are stored, so their form must not change.
"""

import builtins
import inspect
import json
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from ail._calls.call import Call
from ail._calls.pause import Pause
from ail._calls.stored_errors import error_from_data, error_to_data
from ail._concurrency.after_fork import in_child
from ail._concurrency.deadline import DEADLINE, check_deadline
from ail._concurrency.execution import block_on, wait
from ail._concurrency.future import Future
from ail._data import codec
from ail._data.errors import (
    AIError,
    BudgetError,
    CancelError,
    ConfigError,
    ScriptError,
    StoreError,
    ValidationError,
    WaitingError,
)
from ail._data.messages import Request, reply_from_data, reply_to_data, request_to_data
from ail._scope import Path, Position, ScopeChange, next_path, scope
from ail._text.prompts import jsonable, without_iterators

T = TypeVar("T")
Entry = dict[str, Any]
Changes = dict[str, Entry | None]

SPARE = "spare "  # starts the key of an entry that is found by its call, since its place is gone
FAILED = "failed "  # starts the key that marks the place of a call to be made again
FORMER_RUN = "former run"  # the key of the id from which format 1 made an item's idempotency keys
LAST_FAILURE = "last failure"
TOLD_CHARS = 300  # of a tool's arguments and result, for the chat of a run that is given up
# These say that a step was not made, or not as the next try would make it.
_NOT_OUTCOMES = (BudgetError, ConfigError, ScriptError, StoreError, WaitingError)


class Lease(Protocol):
    """Where a journal is stored."""

    id: str
    has_ended: bool

    def write(self, entries: Mapping[str, Entry | None]) -> Future[None]: ...
    def permit(self, entries: Mapping[str, Entry | None]) -> Future[None]: ...
    def submit(self, work: Callable[[Any], T]) -> Future[T]: ...
    def require_wanted(self, connection: Any) -> None: ...
    def note_user(self, user: str) -> None: ...
    def hold(self) -> None: ...
    def drop(self) -> None: ...


class Step:
    """A call, with its entry. That has a `value` or an `error` once the call has been made."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.key = self.idempotency_key = ""
        self.outer: Step | None = scope().step
        self.raised: BaseException | None = None
        self.is_model = isinstance(call.inputs, Request)
        self.is_effect = call.kind in ("tool", "ui") or (call.kind, call.name) in _MEMORY_WRITES
        if self.is_model:
            position = scope().position
            self.path: Path = position.path if position else ()
            self.content = codec.fingerprint(request_to_data(call.inputs))
            self.entry: Entry = {"operation": self.path, "features": sorted(call.inputs.features)}
        else:
            self.path = next_path() or ()
            given = jsonable(without_iterators(call.inputs), [])
            self.content = codec.fingerprint(given)
            self.entry = {"call": [call.kind, call.name, self.content]}
            if call.kind == "tool":
                self.entry["args"] = json.dumps(given, ensure_ascii=False)[:TOLD_CHARS]

    @property
    def is_made(self) -> bool:
        return "value" in self.entry or "error" in self.entry

    def noting_pieces(self) -> Call:
        """The call. A stream's pieces are kept, since its reader may make a call for each."""
        if (emit := self.call.emit) is None:
            return self.call

        def note(piece: str) -> None:
            self.entry.setdefault("pieces", []).append(piece)
            emit(piece)

        return replace(self.call, emit=note)

    def replay(self) -> Any:
        if "error" not in self.entry:
            for piece in self.entry.get("pieces", ()):
                if self.call.emit is not None:
                    self.call.emit(piece)
            return (reply_from_data if self.is_model else codec.decode)(self.entry["value"])
        error = error_from_data(self.entry["error"])
        self.raised = None if isinstance(error, ConfigError) else error
        raise error


_MEMORY_WRITES = (("memory", "save"), ("memory", "delete"))


class Journal:
    """A step's failure is stored only once something has been done about it. Otherwise the next try
    would meet an outage that is over.
    """

    knows_requests = False  # whether a reply is known by its request alone
    can_pause = True

    def __init__(self, lease: Lease, entries: dict[str, Entry]) -> None:
        self.lease = lease
        self.deadline = DEADLINE.get()
        self.has_asked = False
        self.pause = Pause()
        self._entries = entries
        self._spares = [key for key in entries if key.startswith(SPARE)]
        self._former_replies: dict[Path, list[str]] = {}  # of format 1, by operation, in order
        self._replayed: set[Path] = set()
        for key in sorted(entries, key=lambda key: entries[key].get("order", 0)):
            if {"order", "operation"} <= entries[key].keys() and "agent" not in entries[key]:
                self._former_replies.setdefault(tuple(entries[key]["operation"]), []).append(key)
        self._features = {
            (tuple(entry["operation"]), entry.get("agent")): frozenset(entry["features"])
            for entry in entries.values()
            if "features" in entry
        }
        self._met: list[Step] = []  # in the order in which they ended
        self._unstored: list[Step] = []
        self._blamed: list[tuple[BaseException, Path]] = []
        self._repeats: Counter[str] = Counter()
        self._lock = threading.RLock()

    @property
    def doubts_replies(self) -> bool:
        """Whether an earlier try failed in a way that its replies may have caused."""
        return LAST_FAILURE in self._entries

    def features_then(self, agent: Callable[[], object]) -> frozenset[str] | None:
        """What the agent could do when this operation first ran, so that it asks the same way."""
        position = scope().position
        return self._features.get((position.path, None)) if position else None

    def blame(self, error: BaseException, operation: Path) -> None:
        """Note that an operation's replies led to `error`."""
        self._blamed.append((error, operation))

    async def step(self, call: Call, action: Callable[[Call], Awaitable[T]]) -> T:
        """The call's result: from the journal, or else from `action`, once it is stored."""
        step = self._find(call)
        if not step.is_made and step.is_model:
            await self._look_elsewhere(step)
        value: T
        if step.is_made:
            value = self._replay(step)
            return value
        with self.pause.running(step):
            await wait(self._permit(step))
            with self._making(step) as store:
                stored = store(value := await action(step.noting_pieces()))
            await wait(stored)
        return value

    def blocking_step(self, call: Call, action: Callable[[], Any]) -> Any:
        """Like `step`, for code that cannot await."""
        step = self._find(call)
        if step.is_made:
            return self._replay(step)
        with self.pause.running(step):
            block_on(self._permit(step))
            with self._making(step) as store:
                stored = store(value := action())
            block_on(stored)
        return value

    def seen_through(self, function: Callable[[], Any]) -> Any:
        """Call the running step's blocking function, and keep its value even if no one waits."""
        step: Step = scope().step
        key = "returned " + codec.fingerprint(step.key, step.content)
        if key in self._entries:
            return codec.decode(self._entries[key]["value"])
        self.lease.hold()
        try:
            self._require_live()
            value = function()
            if not inspect.isawaitable(value) and not self.pause.has_interrupted(step):
                with suppress(ConfigError):  # the step itself reports that
                    self.lease.write({key: {"value": codec.encode(value)}})
            return value
        finally:
            self.lease.drop()

    def _find(self, call: Call) -> Step:
        step = Step(call)
        with self._lock:
            self._identify(step)
            if step.key in self._entries:
                self._use_up(step.key)
            earlier = self._entries.get(step.key) or self._spare_for(step)
        if earlier is not None and not self._is_stale(step, earlier):
            step.entry = earlier
        return step

    def _identify(self, step: Step) -> None:
        if step.is_model:  # requests of one operation may be concurrent, so content counts too
            step.key = self._numbered(f"{step.path}/{step.content}")
            return
        step.key = str(step.path)
        was_taken = any(key.startswith(f"{SPARE}{step.key}/") for key in self._spares)
        salt = step.entry["call"] if was_taken else ()
        step.idempotency_key = codec.fingerprint(self.lease.id, step.path, *salt)

    def _numbered(self, key: str) -> str:
        self._repeats[key] += 1
        return f"{key}/{self._repeats[key]}"

    def _is_stale(self, step: Step, earlier: Entry) -> bool:
        if earlier.get("call") != step.entry.get("call"):
            raise ConfigError(
                f"This durable run has reached the {step.call.kind} call {step.call.name}, where "
                "it made a different call before. Its code must take the same path each time: get "
                "the time, random numbers and outside data through a tool, and use ai.parallel() "
                "for concurrency. To give the run up, use ai.runs.cancel."
            )
        return False

    def _spare_for(self, step: Step) -> Entry | None:
        if self._entries.get(FAILED + step.key) == {"content": step.content}:
            return None  # a spare that is like it is another call's
        key = self._spare_key(step)
        return None if key is None else self._entries[key]

    def _spare_key(self, step: Step) -> str | None:
        key = next((key for key in self._spares if self._is_spare_of(step, key)), None)
        if key is None and step.is_model and self._former_replies.get(step.path):
            # Where AIL has changed its own words, a reply of format 1 is known by its place.
            request = step.call.request
            has_tools = request.tools or any(turn.tool_calls for turn in request.history)
            if request.is_reworded or has_tools or step.path in self._replayed:  # or is a re-ask
                key = self._former_replies[step.path][0]
        if key is not None:
            self._use_up(key)
        return key

    def _use_up(self, key: str) -> None:
        if key in self._spares:
            self._spares.remove(key)
        path = tuple(self._entries[key].get("operation", ()))
        if key in self._former_replies.get(path, ()):
            self._former_replies[path].remove(key)
            self._replayed.add(path)

    def _is_spare_of(self, step: Step, key: str) -> bool:
        if step.is_model:
            return f"/{step.content}/" in key
        return bool(self._entries[key].get("call") == step.entry["call"])

    async def _look_elsewhere(self, step: Step) -> None:
        """Give the step a reply that is in another journal, if there is one."""

    def _replay(self, step: Step) -> Any:
        self._met.append(step)
        return step.replay()

    def _permit(self, step: Step) -> Future[None]:
        if step.is_effect and not (step.outer and step.outer.call.name == step.call.name):
            self._require_live()
            return self.lease.permit(self._failures_to_store(lambda _: True))
        if failures := self._failures_to_store(is_outcome_of_effect):
            return self.lease.write(failures)
        return GRANTED

    def _failures_to_store(self, is_due: Callable[[Step], bool]) -> Changes:
        with self._lock:
            due = [step for step in self._unstored if is_due(step)]
            self._unstored = [step for step in self._unstored if step not in due]
            self._entries |= {step.key: step.entry for step in due}
        return {step.key: step.entry for step in due}

    def _require_live(self) -> None:
        check_deadline()
        if self.lease.has_ended:
            raise CancelError("The caller has left this durable run, so it makes no further call.")

    @contextmanager
    def _making(self, step: Step) -> Iterator[Callable[[Any], Future[None]]]:
        """Make the call inside this, and pass its value to what it gives."""
        # What it calls in turn is numbered beneath it.
        within = {} if step.is_model else {"position": Position(step.path), "step": step}
        change = ScopeChange(**within)
        self.lease.hold()  # before the check, so that no one else starts while this goes on
        try:
            self._require_live()
            yield lambda value: self._store(step, value)
        except Exception as error:
            is_cut_short = self.lease.has_ended or self.pause.has_interrupted(step)
            if not isinstance(error, _NOT_OUTCOMES) and not is_cut_short:
                step.raised, step.entry["error"] = error, error_to_data(error)
                with self._lock:
                    self._met.append(step)
                    self._unstored.append(step)
            raise
        finally:
            change.undo()
            self.lease.drop()

    def _store(self, step: Step, value: Any) -> Future[None]:
        if self.pause.has_interrupted(step):  # it has caught the WaitingError
            self.pause.check()
        try:
            step.entry["value"] = reply_to_data(value) if step.is_model else codec.encode(value)
        except ConfigError as error:  # the call was made, and must not be made again
            step.entry["error"] = error_to_data(error)
            raise
        finally:
            with self._lock:
                self._met.append(step)
                self._entries[step.key] = step.entry
            stored = self.lease.write({step.key: step.entry})
        return stored

    def leave_if_paused(self) -> None:
        """Raise WaitingError if the run has stopped at a question, whatever its code did then."""
        if self.pause.question and (failures := self._failures_to_store(is_outcome_of_effect)):
            self.lease.write(failures)
        self.pause.check()

    def fail(self, failure: BaseException) -> None:
        """Let the next try get past `failure`, which has ended this one. No effect is forgotten."""
        with self._lock:
            met = list(self._met)
        causes = [failure]
        for each in causes:
            causes += [e for e in (each.__cause__, each.__context__) if e and e not in causes]
        forgotten = [step for step in met if step.raised and step.raised in causes]
        changes = self._after_forgetting(met, forgotten)
        blames_replies = isinstance(failure, ValidationError)
        if not (forgotten or isinstance(failure, AIError | OSError)):
            # A failure that has come twice of the same replies may be their fault.
            mark = {"failure": codec.fingerprint(type(failure).__name__, str(failure))}
            blames_replies = self._entries.get(LAST_FAILURE) == mark
            changes[LAST_FAILURE] = {"failure": ""} if blames_replies else mark
        latest = _since_an_effect([step for step in met if step not in forgotten])
        forgotten += [step for step in latest if blames_replies or step.raised]
        for operation in (path for error, path in self._blamed if error in causes):
            forgotten += _since_an_effect([s for s in met if s.path[: len(operation)] == operation])
            changes.setdefault(LAST_FAILURE, {"failure": ""})
        changes |= {step.key: None for step in forgotten if step.key in self._entries}
        if changes:
            self.lease.write(changes)

    def _after_forgetting(self, met: list[Step], failed: list[Step]) -> Changes:
        """What was done about a failure has no place in a try without it, yet stays done."""
        changes: Changes = {FAILED + s.key: {"content": s.content} for s in failed if s.is_effect}
        for step in met[met.index(failed[0]) :] if failed else ():
            if step.is_effect and step not in failed and self._entries.get(step.key) is step.entry:
                changes |= {step.key: None, f"{SPARE}{step.key}/{step.content}": step.entry}
        return changes


def is_outcome_of_effect(step: Step) -> bool:
    return step.is_effect and not isinstance(step.raised, builtins.TimeoutError)


def _since_an_effect(steps: list[Step]) -> list[Step]:
    start = max((at + 1 for at, step in enumerate(steps) if step.is_effect), default=0)
    return steps[start:]


GRANTED: Future[None] = Future()
GRANTED.set_result(None)
in_child(Journal, lambda _: ScopeChange(journal=None))  # the run stays with the parent


def idempotency_key() -> str | None:
    step: Step | None = scope().step
    return step.idempotency_key if step else None
