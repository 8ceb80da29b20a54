"""Values as JSON, and back as the same values. Reading never imports a module or runs its code.

Anything but plain JSON is `{"$": kind, "value": ...}`. Journals keep this form, so it may gain
kinds but never change them.
"""

import base64
import dataclasses
import datetime
import decimal
import enum
import functools
import hashlib
import json
import math
import pathlib
import sys
import typing
import uuid
import weakref
from collections import Counter, OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ail._data.errors import ConfigError
from ail._data.messages import Attachment
from ail._data.record import Record
from ail._data.results import ActResult, act_result
from ail._data.scalars import from_parts, parts_of
from ail._data.stored_names import CURRENT, STORED
from ail._data.zones import Zones, with_zones, zones_in
from ail._question import Question

_CONTAINERS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, Any] = {
    "dict": dict,
    "record": Record,
    "counter": lambda pairs: Counter(dict(pairs)),
    "ordereddict": OrderedDict,
}
_SCALARS = (
    datetime.date,
    datetime.time,
    datetime.timedelta,
    decimal.Decimal,
    uuid.UUID,
    enum.Enum,
    pathlib.PurePath,
)
_local_classes: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()


def name_of(kind: type) -> str:
    name = f"{kind.__module__}:{kind.__qualname__}"
    _local_classes[name] = kind
    return STORED.get(name, name)


def class_named(name: str) -> type | None:
    """A class that is loaded already."""
    name = CURRENT.get(name, name)
    module, _, path = name.partition(":")
    found: Any = _local_classes.get(name)
    if found is None:
        found = functools.reduce(
            lambda owner, part: getattr(owner, part, None), path.split("."), sys.modules.get(module)
        )
    return found if isinstance(found, type) else None


def learn_classes(function: object) -> None:
    """Note the classes in a function's annotations, which finds those defined in a function too."""
    with suppress(NameError, TypeError):
        waiting = list(typing.get_type_hints(function).values())
        for hint in waiting:
            waiting += typing.get_args(hint)
            if isinstance(hint, type):
                name_of(hint)


def _is_data(kind: type) -> bool:
    is_fields = (
        dataclasses.is_dataclass(kind)
        or hasattr(kind, "__pydantic_core_schema__")
        or hasattr(kind, "_fields")
    )
    return is_fields or issubclass(kind, _SCALARS)


@functools.lru_cache(maxsize=256)
def _adapter(kind: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def encode(value: Any, zones: bool = True) -> Any:
    """Raises ConfigError for a value that would not come back as itself.

    Without `zones`, a time keeps only its offset. That form names a value, and is not read back.
    """
    kind = type(value)
    if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return [encode(item, zones) for item in value]
    if kind is dict and "$" not in value and all(type(key) is str for key in value):
        return {key: encode(item, zones) for key, item in value.items()}
    if kind in (dict, Record, Counter, OrderedDict):
        pairs = [[encode(key, zones), encode(item, zones)] for key, item in _items(value)]
        return {"$": kind.__name__.lower(), "value": pairs}
    if kind in (tuple, set, frozenset):
        items = [encode(item, zones) for item in value]
        return {
            "$": kind.__name__,
            "value": items if kind is tuple else sorted(items, key=json.dumps),
        }
    if kind in (float, bytes):
        return {
            "$": kind.__name__,
            "value": repr(value) if kind is float else base64.b64encode(value).decode(),
        }
    if isinstance(value, Attachment):
        return {"$": "attachment", "value": [value.media_type, value.data]}
    if kind is ActResult:
        return {"$": "act", "value": encode([str(value), value.calls, value.finished], zones)}
    if kind is Question:
        return {"$": name_of(kind), "value": list(value), "details": encode(vars(value), zones)}
    if hasattr(kind, "_fields"):
        return {"$": name_of(kind), "value": [encode(item, zones) for item in value]}
    if not isinstance(value, str | float) and (parts := parts_of(value)):
        return {"$": "scalar", "value": encode(parts, zones)}
    if _is_data(kind):
        found = zones_in(value, is_strict=zones)
        encoded = {"$": name_of(kind), "value": _fields(value, found)}
        return encoded | {"zones": found} if zones and found else encoded
    if isinstance(value, str | float):  # such as NumPy's, which equal the plain ones
        return encode(str(value) if isinstance(value, str) else float(value))
    raise _unfit(kind)


def _items(mapping: dict[Any, Any]) -> Iterable[tuple[Any, Any]]:
    """A Record may have a field named `items`."""
    return dict.items(mapping) if type(mapping) is Record else mapping.items()


def _fields(value: Any, zones: Zones) -> Any:
    kind: Any = type(value)
    try:
        adapter = _adapter(kind)
        data = adapter.dump_python(
            value, mode="json", by_alias=True, round_trip=True, warnings=False
        )
        copy = with_zones(adapter.validate_json(json.dumps(data)), zones)
    except Exception as error:
        raise _unfit(kind) from error
    if copy != value and kind.__eq__ is not object.__eq__:
        raise _unfit(kind)
    plain = adapter.dump_python(value, by_alias=True, round_trip=True, warnings=False)
    return _with_sets_sorted(plain, data)


def _with_sets_sorted(plain: Any, data: Any) -> Any:
    """Unless a set holds only numbers, each process has its own order for it."""
    if isinstance(plain, set | frozenset) and type(data) is list:
        return data if all(type(item) is int for item in plain) else sorted(data, key=json.dumps)
    if isinstance(plain, list | tuple) and type(data) is list and len(plain) == len(data):
        return list(map(_with_sets_sorted, plain, data))
    if isinstance(plain, dict) and type(data) is dict and len(plain) == len(data):
        items = map(_with_sets_sorted, dict.values(plain), data.values())
        return dict(zip(data, items, strict=True))
    return data


def _unfit(kind: type) -> ConfigError:
    return ConfigError(
        f"A durable run keeps its values as JSON, and a {kind.__name__} would not come back as it "
        "was. Use plain data, or dataclasses and pydantic models whose fields have exact types."
    )


def decode(data: Any) -> Any:
    if type(data) is list:
        return [decode(item) for item in data]
    if type(data) is not dict:
        return data
    if "$" not in data:
        return {key: decode(item) for key, item in data.items()}
    name, value = data["$"], data["value"]
    if name in _CONTAINERS or name in _MAPPINGS:
        return (_CONTAINERS | _MAPPINGS)[name](decode(value))
    if name in ("float", "bytes"):
        return float(value) if name == "float" else base64.b64decode(value)
    if name == "attachment":
        return Attachment(*value)
    if name == "scalar":
        return from_parts(*decode(value))
    if name == "act":
        return act_result(*decode(value))
    kind: Any = class_named(name)
    if kind is None or not _is_data(kind):
        raise ConfigError(
            f"The journal holds a {name}, which is not loaded. "
            "Define it at module level, and import it."
        )
    if "details" in data:
        return Question.from_dict(Question(*value)._asdict() | decode(data["details"]))
    if hasattr(kind, "_fields"):
        # It may have gained fields since it was stored.
        added = map(kind._field_defaults.__getitem__, kind._fields[len(value) :])
        return kind._make([*decode(value), *added])
    return with_zones(_adapter(kind).validate_json(json.dumps(value)), data.get("zones"))


def fingerprint(*data: Any) -> str:
    """A name for encoded data."""
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:32]
