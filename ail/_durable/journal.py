"""The record of a durable run's steps, from which a later run takes them instead of repeating them.

A step is found by its place in the program, never by the order in which it started, so parallel
branches and re-asks replay to where they belong. Entries are stored, so their form must not change.
"""

import functools
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from ail._durable import codec
from ail._errors import (
    AgentError,
    AIError,
    BudgetError,
    ConfigError,
    ParseError,
    ScriptError,
    StoreError,
    ValidationError,
)
from ail._execution import settled
from ail._messages import Reply, Request, reply_from_data, reply_to_data, request_to_data
from ail._position import POSITION, Path, Position, next_path
from ail._promise import Promise
from ail._prompts import jsonable, without_iterators

T = TypeVar("T")
Entry = dict[str, Any]

# These say that a step was not made, or not as the next run would make it.
_NOT_OUTCOMES = (BudgetError, ConfigError, ScriptError, StoreError)


class Journal:
    """`note_user` is told of each user whose data the run reaches, before any is written."""

    def __init__(
        self,
        run: str,
        entries: list[Entry],
        write: Callable[[Entry], Promise[None]],
        note_user: Callable[[str], object],
    ) -> None:
        self.run = run
        self.note_user = functools.cache(note_user)
        self.has_asked = self._has_moved_on = False
        self._write = write
        self._entries: dict[str, Entry] = {}
        for entry in entries:
            for key in entry.get("forget", ()):
                self._entries.pop(key, None)
            if "key" in entry:
                self._entries[entry["key"]] = entry
        self._features = {
            tuple(e["operation"]): frozenset(e["features"])
            for e in self._entries.values()
            if "features" in e
        }
        self._repeats: Counter[str] = Counter()
        self._raised: list[tuple[BaseException, str]] = []
        self._lock = threading.Lock()

    def features_then(self) -> frozenset[str] | None:
        """What the agent could do when this operation first ran, so that it asks the same way."""
        position = POSITION.get()
        return self._features.get(position.path) if position else None

    async def step(
        self, kind: str, name: str, inputs: object, action: Callable[[], Awaitable[T]]
    ) -> T:
        step = Step(self, kind, name, inputs)
        if not step.is_done:
            try:
                with step.running():
                    step.value = await action()
            finally:
                if step.written is not None:
                    await settled(step.written)
        result: T = step.result()
        return result

    def failed_in_a_tool(self, failure: BaseException) -> bool:
        entries = (self._entries.get(key, {}) for error, key in self._raised if error is failure)
        return any(entry.get("call", [""])[0] == "tool" for entry in entries)

    def forgetting(self, failure: BaseException) -> Entry:
        """The entry that lets the next run get past `failure`, which ended this one."""
        keys = [key for error, key in self._raised if error is failure]
        # A failure that has come twice of the same replies may be their fault.
        blames_replies = isinstance(failure, ParseError | ValidationError) or not (
            self._has_moved_on or isinstance(failure, AIError | OSError) or keys
        )
        # An outage is forgotten too, though caught, if nothing with an effect has come of it since.
        for key, entry in reversed(self._entries.items()):
            if "features" not in entry and key not in keys:
                break
            if "error" in entry or blames_replies:
                keys.append(key)
        return {"forget": keys}


class Step:
    """One outside call, which either has been made or is about to be."""

    def __init__(self, journal: Journal, kind: str, name: str, inputs: object) -> None:
        self._journal = journal
        self._entry: Entry
        self.value: Any = None
        self.written: Promise[None] | None = None
        self._path: Path | None = None
        if isinstance(inputs, Request):
            # Requests of one operation may be concurrent, so they are told apart by content.
            position = POSITION.get()
            operation = position.path if position else ()
            same = f"{operation}/{codec.fingerprint(request_to_data(inputs))}"
            with journal._lock:
                journal._repeats[same] += 1
                key = f"{same}/{journal._repeats[same]}"
            self._entry = {"key": key, "operation": operation, "features": sorted(inputs.features)}
        else:
            self._path = next_path()
            self._entry = {
                "key": str(self._path),
                "call": [kind, name, codec.fingerprint(jsonable(without_iterators(inputs), []))],
            }
        earlier = journal._entries.get(self._entry["key"])
        self.is_done = earlier is not None
        if earlier is not None and earlier.get("call") != self._entry.get("call"):
            raise ConfigError(
                f"This durable run has reached the {kind} call {name}, where it made a different "
                "call before. Its code must take the same path each time: get the time, random "
                "numbers and outside data through a tool, and use ai.parallel() for concurrency."
            )
        self._entry = earlier or self._entry

    @contextmanager
    def running(self) -> Iterator[None]:
        """Make the call inside this, setting `value`. Then wait for `written`."""
        position, key = POSITION.get(), IDEMPOTENCY_KEY.get()
        if self._path is not None:
            POSITION.set(Position(self._path))  # what it calls in turn is numbered beneath it
            IDEMPOTENCY_KEY.set(codec.fingerprint(self._journal.run, self._path))
        try:
            yield
        except _NOT_OUTCOMES:
            raise
        except Exception as error:
            self._journal._raised.append((error, self._entry["key"]))
            self._record(error=error_to_data(error))
            raise
        finally:
            POSITION.set(position)
            IDEMPOTENCY_KEY.set(key)
        try:
            self._record(
                value=reply_to_data(self.value) if self._path is None else codec.encode(self.value)
            )
        except ConfigError as error:  # the call was made, and must not be made again
            self._record(error=error_to_data(error))
            raise

    def _record(self, **outcome: Any) -> None:
        self._entry |= outcome
        self._journal._has_moved_on = True
        self._journal._entries[self._entry["key"]] = self._entry
        self.written = self._journal._write(self._entry)

    def result(self) -> Any:
        if self.written is not None:
            self.written.result()
            return self.value
        if "error" in self._entry:
            error = error_from_data(self._entry["error"])
            if not isinstance(error, ConfigError):
                self._journal._raised.append((error, self._entry["key"]))
            raise error
        value = self._entry["value"]
        reply: Reply | None = reply_from_data(value) if self._path is None else None
        return reply or codec.decode(value)


def error_to_data(error: Exception) -> Entry:
    fields = {name: jsonable(value, []) for name, value in vars(error).items() if name[0] != "_"}
    if isinstance(error, OSError) and error.errno is not None:  # these are not among its vars
        named = ("errno", "strerror", "filename", "filename2")
        fields |= {n: jsonable(getattr(error, n)) for n in named if getattr(error, n) is not None}
    classes = [codec.name_of(kind) for kind in type(error).__mro__ if issubclass(kind, Exception)]
    return {"classes": classes, "args": jsonable(list(error.args), []), "fields": fields}


def error_from_data(data: Entry) -> Exception:
    known = (codec.class_named(name) for name in data["classes"])
    kind = next((each for each in known if each and issubclass(each, Exception)), AgentError)
    error = kind.__new__(kind)  # its __init__ may want arguments that were not kept
    error.args = tuple(data["args"])
    for name, value in data["fields"].items():
        with suppress(AttributeError):  # a property that cannot be set
            object.__setattr__(error, name, value)
    return error


JOURNAL: ContextVar[Journal | None] = ContextVar("ail.journal", default=None)
IDEMPOTENCY_KEY: ContextVar[str | None] = ContextVar("ail.idempotency_key", default=None)


def begin(journal: Journal) -> None:
    """Make the current task, or copy of the scopes, a run of its own."""
    JOURNAL.set(journal)
    POSITION.set(Position())
