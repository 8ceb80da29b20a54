"""The result of a dict schema."""

import functools
from typing import Any

# JSON encoders call these on a dict, so a field of the same name must still answer the call.
_CALLED_BY_ENCODERS = ("items", "keys")


class Record(dict[str, Any]):
    """A dict whose fields are also attributes: `quality.relevance`, `quality["relevance"]`."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("__") or name not in self:
            return super().__getattribute__(name)
        value = self[name]
        if name in _CALLED_BY_ENCODERS and not callable(value):
            kind: type = type(value)
            if kind in (list, dict, str, int, float, tuple, Record):
                value = self[name] = _callable_kind(kind)(value)
                value.method = super().__getattribute__(name)
        return value

    def __setattr__(self, name: str, value: object) -> None:
        self[name] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (list(dict.items(self)),)


@functools.cache
def _callable_kind(kind: Any) -> Any:
    members = {
        "__call__": lambda self: self.method(),
        "__reduce_ex__": lambda self, _: (kind, (kind(self),)),
        "__setattr__": object.__setattr__,
    }
    return type(kind.__name__, (kind,), members)
