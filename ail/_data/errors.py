"""The exception tree."""

import builtins
import importlib
from types import ModuleType

from ail._data.wording import say


class AIError(Exception):
    """The base of every error that the SDK raises."""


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
    """No memory is saved under the key."""

    __str__ = Exception.__str__  # KeyError would show the message as a repr


class ContextOverflowError(AgentError):
    """The request does not fit in the model's context window."""


class UnsupportedFeatureError(AgentError):
    """The server lacks a feature. The agent has dropped it, so a rebuilt request can succeed."""


class ScriptError(AssertionError):
    """A test double met a call that it has no reply for. It is never wrapped in `AgentError`."""


class UnreadableError(Exception):
    """A reply has no single meaning. `why` names the frame that tells the model so."""

    def __init__(self, why: str, /, **values: object) -> None:
        super().__init__(say(why, **values) if why.startswith("why_") else why)


def require(extra: str, *modules: str) -> ModuleType:
    """Import the modules of an optional extra and return the first, or say how to install it."""
    try:
        return next(iter([importlib.import_module(module) for module in modules]))
    except ImportError as error:
        raise ConfigError(
            f"This feature needs the package {error.name!r}. "
            f'In your checkout of ail-sdk, run: pip install ".[{extra}]"'
        ) from error
