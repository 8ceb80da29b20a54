"""What `pick` takes as its options."""

from collections.abc import Iterable, Mapping
from enum import EnumType
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from ail._data.errors import ConfigError
from ail._data.messages import Attachment
from ail._data.proxy import resolved
from ail._text.prompts import OMITTED

_EXPECTED = (
    '`options` must be a list such as ["refund", "other"], a dict of options and their '
    "descriptions, a Literal or an Enum class"
)


def options_in(given: Any) -> tuple[list[Any], list[Any]]:
    """The options and, if they are a dict's keys, the description of each or None."""
    given = resolved(given)
    descriptions = []
    if given is OMITTED:
        raise ConfigError(f"{_EXPECTED}.")
    if isinstance(given, Mapping):
        options = list(given)
        # In a table of handlers, a function's address would tell the model nothing.
        descriptions = [None if callable(each) else each for each in map(resolved, given.values())]
    elif type(given) in (list, tuple):
        options = list(given)
    elif isinstance(given, type) or get_origin(given) or _is_alias(given):
        options = list({(type(each), each): each for each in _members(given)}.values())
    elif (
        isinstance(given, str | bytes | bytearray | Attachment)
        or not isinstance(given, Iterable)
        # These can be iterated, but give their columns and their fields.
        or any(hasattr(type(given), name) for name in ("columns", "model_fields"))
    ):
        raise ConfigError(f"{_EXPECTED}, not a {type(given).__name__}.")
    else:
        options = list(given)
    if not options:
        raise ConfigError("`pick` needs at least one option.")
    return [resolved(option) for option in options], descriptions


def _is_alias(kind: object) -> bool:
    return type(kind).__name__ == "TypeAliasType"


def _members(kind: Any) -> list[Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if _is_alias(kind):
        return _members(kind.__value__)
    if origin is Annotated:
        return _members(arguments[0])
    if origin is Literal:
        return list(arguments)
    if origin in (Union, UnionType):
        return [m for each in arguments for m in ([None] if each is NoneType else _members(each))]
    if isinstance(kind, EnumType):
        return list(kind)
    raise ConfigError(f"{_EXPECTED}. The values of {kind!r} cannot be listed.")
