"""Exceptions as JSON, and back. Reading runs none of their code."""

from contextlib import suppress
from typing import Any

from ail._data import codec
from ail._data.errors import AgentError, ConfigError
from ail._data.results import ToolUse
from ail._text.prompts import jsonable


def error_to_data(error: Exception) -> dict[str, Any]:
    fields = {name: jsonable(value, []) for name, value in vars(error).items() if name[0] != "_"}
    if isinstance(error, OSError) and error.errno is not None:  # these are not among its vars
        named = ("errno", "strerror", "filename", "filename2")
        fields |= {n: jsonable(getattr(error, n)) for n in named if getattr(error, n) is not None}
    classes = [codec.name_of(kind) for kind in type(error).__mro__ if issubclass(kind, Exception)]
    data = {"classes": classes, "args": jsonable(list(error.args), []), "fields": fields}
    calls = vars(error).get("calls")
    if type(calls) is list and all(type(call) is ToolUse for call in calls):
        del fields["calls"]
        data["calls"] = [[_exact_or_plain(part) for part in call] for call in calls]
    return data


def _exact_or_plain(value: Any) -> Any:
    try:
        return codec.encode(value)
    except ConfigError:
        return codec.encode(jsonable(value, []))


def error_from_data(data: dict[str, Any]) -> Exception:
    known = (codec.class_named(name) for name in data["classes"])
    kind = next((each for each in known if each and issubclass(each, Exception)), AgentError)
    error = kind.__new__(kind)  # its __init__ may want arguments that were not kept
    error.args = tuple(data["args"])
    for name, value in data["fields"].items():
        with suppress(AttributeError):  # a property that cannot be set
            object.__setattr__(error, name, value)
    if "calls" in data:
        vars(error)["calls"] = [ToolUse(*call) for call in codec.decode(data["calls"])]
    return error
