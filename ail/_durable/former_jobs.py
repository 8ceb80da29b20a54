"""The name under which format 1 kept a job, by which its journals are found. It must not change."""

import functools
from contextlib import suppress
from types import CodeType
from typing import Any

from ail._conversation.conversation import Conversation
from ail._data import codec
from ail._data.errors import ConfigError
from ail._durable.setting import setting_of
from ail._text.prompts import jsonable


def former_name(job: str, name: str, function: Any, start: Conversation) -> str | None:
    model = start.settings.agent.model
    with suppress(ConfigError):  # format 1 refused this function too
        return "ail-" + codec.fingerprint(
            job, name, _particulars(function), setting_of(start), model
        )
    return None


def _particulars(function: Any) -> list[Any]:
    if isinstance(function, functools.partial):
        return [
            codec.encode([list(function.args), function.keywords], zones=False),
            _particulars(function.func),
        ]
    held = [*getattr(getattr(function, "__self__", function), "__dict__", {}).values()]
    held += getattr(function, "__defaults__", None) or ()
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # a variable that has no value yet
            held.append(cell.cell_contents)
    texts: list[Any] = [value for value in held if isinstance(value, str)]
    if getattr(function, "__name__", "") == "<lambda>":
        texts.append(_code_of(function.__code__))
    return texts


def _code_of(code: CodeType) -> list[Any]:
    constants = [_code_of(c) if isinstance(c, CodeType) else jsonable(c) for c in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]
