"""Keeps the zones of the times in a value, where JSON keeps only their offsets."""

import dataclasses
import datetime
from collections.abc import Callable
from typing import Any

from ail._data.errors import ConfigError

Zones = dict[str, list[Any]]
"""The zone's name and the fold of each time that has either, by its ISO text."""


def zones_in(value: Any, is_strict: bool) -> Zones:
    """With `is_strict`, raises ConfigError for a zone that could not be restored."""
    from zoneinfo import ZoneInfo

    found: Zones = {}

    def note(time: Any) -> Any:
        zone, text = time.tzinfo, time.isoformat()
        name = zone.key if isinstance(zone, ZoneInfo) else None
        is_lost = zone is not None and name is None and zone.utcoffset(None) is None
        is_unclear = found.setdefault(text, [name, time.fold]) != [name, time.fold]
        if is_strict and (is_lost or is_unclear):
            raise ConfigError(
                f"The zone of {text} would not come back from a durable run's journal. Use "
                "zoneinfo.ZoneInfo(name), and one zone for equal times in one record."
            )
        return time

    _replace_times(value, note)
    return {text: zone for text, zone in found.items() if any(zone)}


def with_zones(value: Any, zones: Zones | None) -> Any:
    """A value that has just been read, with its zones put back."""
    from zoneinfo import ZoneInfo

    def restore(time: Any) -> Any:
        name, fold = (zones or {}).get(time.isoformat(), (None, 0))
        return time.replace(tzinfo=ZoneInfo(name) if name else time.tzinfo, fold=fold)

    return _replace_times(value, restore) if zones else value


def _replace_times(value: Any, replace: Callable[[Any], Any], depth: int = 0) -> Any:
    """Containers are made anew, and records changed in place, only where a time is replaced."""
    if isinstance(value, datetime.datetime | datetime.time):
        return replace(value)
    is_record = dataclasses.is_dataclass(value) or hasattr(value, "__pydantic_fields__")
    if depth > 100 or isinstance(value, type):  # a cycle, which the encoding goes on to refuse
        return value
    if is_record:
        for name in getattr(value, "__dataclass_fields__", None) or value.__pydantic_fields__:
            old = getattr(value, name, None)
            if (new := _replace_times(old, replace, depth + 1)) is not old:
                object.__setattr__(value, name, new)
    elif isinstance(value, list | tuple | set | frozenset | dict):
        items = list(dict.items(value) if isinstance(value, dict) else value)
        replaced = [_replace_times(item, replace, depth + 1) for item in items]
        if any(new is not old for new, old in zip(replaced, items, strict=True)):
            return getattr(value, "_make", type(value))(replaced)
    return value
