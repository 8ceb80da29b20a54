"""The thread that writes journals: in order, in groups, and whether or not the caller waits."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from ail._concurrency.after_fork import in_child
from ail._concurrency.future import Future
from ail._data.errors import AIError, ConfigError
from ail._store.database import Database

T = TypeVar("T")
Work = Callable[[sa.Connection], T]

IDLE_SECONDS = 0.05
RETRY_SECONDS = 1.0


class _Task(NamedTuple):
    work: Work[Any]
    outcome: Future[Any]
    when_over: Callable[[], object]
    is_owed: bool


class Clerk:
    """Its thread ends when idle and is no daemon, so a program that exits finishes its writes."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._renew()
        in_child(self, Clerk._renew)

    def _renew(self) -> None:
        self._changed = threading.Condition()
        self._tasks: list[_Task] = []
        self._owed: list[_Task] = []
        self._chores: list[Callable[[], object]] = []
        self._due = math.inf
        self._is_serving = False
        self._retry: threading.Timer | None = None

    def submit(
        self,
        work: Work[T],
        when_over: Callable[[], object] = lambda: None,
        is_owed: bool = False,
        delay: float = 0.0,
    ) -> Future[T]:
        """Run `work` in a transaction, after all that was submitted before it.

        It may refuse by raising an `AIError` before it has changed anything. If the store fails,
        work that `is_owed` is tried again until it is stored, so it must be safe to repeat.
        """
        task = _Task(work, Future(), when_over, is_owed)
        with self._changed:
            self._tasks.append(task)
            self._wake(delay)
        return task.outcome

    def soon(self, chore: Callable[[], object]) -> None:
        """Run `chore` outside any transaction, before all that is submitted after it."""
        with self._changed:
            self._chores.append(chore)
            self._wake(math.inf)

    def flush(self, then: Callable[[], object]) -> None:
        """Block until all that is waiting has been tried once, and `then` has run as a chore."""
        if self._tasks or self._owed:
            self.submit(lambda _: None).exception()
        done: Future[None] = Future()
        with self._changed:
            if not self._is_serving:
                then()
                return
            self._chores += [then, lambda: done.set_result(None)]
            self._changed.notify()
        done.result()

    def _wake(self, delay: float) -> None:
        self._due = min(self._due, time.monotonic() + delay)
        if not self._is_serving:
            threading.Thread(target=self._serve, name="ail-journal", daemon=False).start()
            self._is_serving = True
        self._changed.notify()

    def _serve(self) -> None:
        while True:
            with self._changed:
                if not self._chores and (pause := self._due - time.monotonic()) > 0:
                    self._changed.wait(min(pause, IDLE_SECONDS))
                if not (self._tasks or self._chores):
                    self._is_serving = False
                    return
                chores, self._chores, tasks = self._chores, [], []
                if self._due <= time.monotonic():
                    tasks, self._tasks, self._due = self._tasks, [], math.inf
            for chore in chores:
                chore()
            if tasks:
                self._commit(self._owed + tasks)

    def _commit(self, tasks: list[_Task]) -> None:
        try:
            with self._database.writing() as connection:
                outcomes = [_outcome_of(task.work, connection) for task in tasks]
            self._owed = []
        except Exception as error:
            outcomes = [(None, error)] * len(tasks)
            self._owed = [task for task in tasks if task.is_owed]
        for task, (value, failure) in zip(tasks, outcomes, strict=True):
            if not (self._owed and task.is_owed):
                task.when_over()
            task.outcome.set_exception(failure) if failure else task.outcome.set_result(value)
        if self._retry is not None:
            self._retry.cancel()
        if self._owed:
            self._retry = threading.Timer(RETRY_SECONDS, self.submit, [lambda _: None])
            self._retry.daemon = True
            self._retry.start()


def _outcome_of(work: Work[T], connection: sa.Connection) -> tuple[T | None, Exception | None]:
    try:
        return work(connection), None
    except AIError as refusal:
        return None, refusal
    except sa.exc.StatementError as error:
        if isinstance(error, sa.exc.DBAPIError):
            raise
        return None, ConfigError(f"A value cannot be stored: {error.orig}")  # nor at a later try
