"""The stand-in for a result of a `parallel` block."""

import copy
import operator
from collections.abc import Callable
from typing import Any

from ail._data.errors import ConfigError


class ResultProxy:
    """Raises while its branch has no result, and acts as the result afterwards."""

    __slots__ = ("__weakref__", "_ail_cell")
    _ail_cell: list[Any]

    def __init__(self, cell: list[Any]) -> None:
        object.__setattr__(self, "_ail_cell", cell)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and not self._ail_cell:  # a probe by a library or a debugger
            raise AttributeError(name)
        return getattr(resolved(self), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._ail_cell[0]) if self._ail_cell else ResultProxy

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return copy.copy, (resolved(self),)


def resolved(value: Any) -> Any:
    """The value behind a stand-in. Any other value is returned as it is."""
    if type(value) is not ResultProxy:
        return value
    if not value._ail_cell:
        raise ConfigError(
            "This parallel result has no value: branches start when the `parallel` block ends, and "
            "have results only if it succeeds. Read it after the block."
        )
    return value._ail_cell[0]


def _forward(name: str, action: Callable[..., Any], reflected: bool = False) -> None:
    def method(self: ResultProxy, *args: Any, **kwargs: Any) -> Any:
        operands = [resolved(each) for each in (self, *args)]
        return action(*(operands[::-1] if reflected else operands), **kwargs)

    setattr(ResultProxy, f"__{name}__", method)


for _builtin in (
    str,
    repr,
    bool,
    int,
    float,
    len,
    iter,
    reversed,
    hash,
    format,
    round,
    abs,
    setattr,
):
    _forward(_builtin.__name__, _builtin)
for _name in "eq ne lt le gt ge neg index call contains getitem setitem delitem".split():
    _forward(_name, getattr(operator, _name))
for _name in "add sub mul truediv floordiv mod pow and or xor".split():
    _forward(_name, getattr(operator, f"__{_name}__"))
    _forward(f"r{_name}", getattr(operator, f"__{_name}__"), reflected=True)
