"""The errors that the core raises: the public tree, and those that users do not catch."""

import importlib
from types import ModuleType

from ail._data.wording import say
from ail.errors import *  # noqa: F403
from ail.errors import ConfigError as ConfigError


class ScriptError(AssertionError):
    """A test double met a call that it has no reply for. It is never wrapped in `AgentError`."""


class UnreadableError(Exception):
    """A reply has no single meaning. `why` names the frame that tells the model so."""

    def __init__(self, why: str, /, **values: object) -> None:
        super().__init__(say(why, **values))


def require(extra: str, *modules: str) -> ModuleType:
    """Import the modules of an optional extra and return the first, or say how to install it."""
    try:
        return next(iter([importlib.import_module(module) for module in modules]))
    except ImportError as error:
        raise ConfigError(
            f"This feature needs the package {error.name!r}. "
            f'In your checkout of ail-sdk, run: pip install ".[{extra}]"'
        ) from error
