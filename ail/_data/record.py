"""The result of a dict schema."""

import functools
from typing import Any

from ail._data.bytecode import attribute_use

_METHODS = frozenset(name for name in dir(dict) if not name.startswith("__"))
_CALLED_BY_COMPILED_CODE = ("items", "keys")


class Record(dict[str, Any]):
    """A dict whose fields are also attributes: `quality.relevance`, `quality["relevance"]`.

    A field may be named like a method: `order.items` is the field, and `order.items()` the method.
    """

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("__") or name not in self:
            return super().__getattribute__(name)
        value = self[name]
        if name not in _METHODS or (use := attribute_use(name)) == "read":
            return value
        if use == "unknown" and name not in _CALLED_BY_COMPILED_CODE:
            return value
        method = super().__getattribute__(name)
        kind: type = type(value)
        if use == "call":
            return method
        if kind in (list, dict, str, int, float, tuple, set, Record):
            # Either may be meant: a JSON encoder asks for the method as `format` does for a field.
            either = _callable_kind(kind)(value)
            object.__setattr__(either, "_ail_method", method)
            return either
        return method

    def __setattr__(self, name: str, value: object) -> None:
        self[name] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (list(dict.items(self)),)


@functools.cache
def _callable_kind(kind: Any) -> Any:
    members = {
        "__call__": lambda self, *args, **kwargs: self._ail_method(*args, **kwargs),
        "__reduce_ex__": lambda self, _: (kind, (kind(self),)),
    }
    return type(kind.__name__, (kind,), members)
