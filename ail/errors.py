"""The exception tree. It has a public module so that a traceback names no private one."""

import builtins
from collections.abc import Sequence
from typing import Any

from ail._question import Question


class AIError(Exception):
    """The base of every error that the SDK raises.

    If it ended an `act`, `calls` has a `ToolUse` for each tool that had run.
    """

    calls: Sequence[Any] = ()


class ValidationError(AIError):
    """`validate` found that `content` does not meet the condition, for `reason`."""

    def __init__(self, reason: str = "", content: object = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.content = content


class TimeoutError(AIError, builtins.TimeoutError):
    """The deadline of a `timeout` block has passed."""


class CancelError(AIError):
    """The person declined, or their input ended."""


class WaitingError(AIError):
    """Under `context(wait=False)`, a durable run has stopped until `question` is answered."""

    def __init__(self, question: Question) -> None:
        super().__init__(question)
        self.question = question

    def __str__(self) -> str:
        return str(getattr(self.question, "text", self.question))


class ConfigError(AIError):
    """The SDK was used in a way that it cannot honour."""


class ParseError(AIError):
    """The model gave no reply with one clear meaning. `raw` is the last one."""

    def __init__(self, message: str, raw: str = "") -> None:
        super().__init__(message)
        self.raw = raw


class AgentError(AIError):
    """The agent or its provider failed. `status` is the HTTP status, where there was one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class ToolError(AIError):
    """Raised by a tool to tell the model what went wrong, so that it can try something else."""


class BudgetError(AIError):
    """A cap of a `budget` block is spent."""


class StoreError(AIError):
    """The database of `Runtime(store=...)` could not be reached, read or written."""


class MissingKeyError(AIError, KeyError):
    """No memory is saved under the key, or the user has no run of that id."""

    __str__ = Exception.__str__  # KeyError would show the message as a repr


class ContextOverflowError(AgentError):
    """The request does not fit in the model's context window."""


class UnsupportedFeatureError(AgentError):
    """The server lacks a feature. The agent has dropped it, so a rebuilt request can succeed."""
