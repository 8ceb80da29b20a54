"""How a durable run stops at a question, to be carried on later."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ail._data.errors import WaitingError
from ail._question import Question
from ail._scope import scope


class Pause:
    """Once it has begun, no step starts, and none that it has interrupted has an outcome."""

    def __init__(self) -> None:
        self.question: Question | None = None
        self._running: set[Any] = set()
        self._interrupted: set[Any] = set()
        self._asking: set[Any] = set()
        self._lock = threading.Lock()

    @contextmanager
    def running(self, step: Any) -> Iterator[None]:
        """Start a step, unless the pause has begun."""
        with self._lock:
            self.check()
            if step.call.kind == "tool":
                self._running.add(step)
        try:
            yield
        finally:
            with self._lock:
                self._running.discard(step)

    def begin(self, question: Question, is_overdue: bool) -> None:
        """Raise WaitingError, unless other tools are running, which that might cut short."""
        with self._lock:
            self._asking.update(_enclosing_steps())
            if self.question is None and (is_overdue or self._running <= self._asking):
                self.question = question
            self.check()

    def check(self) -> None:
        if self.question is not None:
            self._interrupted.update(_enclosing_steps())
            raise WaitingError(self.question)

    def has_interrupted(self, step: Any) -> bool:
        return step in self._interrupted


def _enclosing_steps() -> Iterator[Any]:
    step = scope().step
    while step is not None:
        yield step
        step = step.outer
