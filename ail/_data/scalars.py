"""The values of numpy and pandas as plain data and back. Neither library is imported."""

import sys
from typing import Any

from ail._data.errors import ConfigError


def parts_of(value: Any) -> list[Any] | None:
    """What `from_parts` makes the value of again, or None if it is of no kind that is known."""
    library, name = type(value).__module__.partition(".")[0], type(value).__name__
    if library == "numpy" and (
        name == "ndarray" or isinstance(value, sys.modules[library].generic)
    ):
        is_whole = value.dtype.kind in "biuMmUSO" or value.dtype.char in "efd"
        return ["array", value.dtype.str, value.shape, value.ravel().tolist()] if is_whole else None
    if library != "pandas":
        return None
    if name == "Timestamp":
        return [name, value.to_datetime64(), value.tzinfo and value.to_pydatetime(warn=False)]
    if name == "Timedelta":
        return [name, value.to_timedelta64()]
    if name == "Period":
        return [name, str(value), value.freqstr]
    if name == "Interval":
        return [name, value.left, value.right, value.closed]
    return [name.removesuffix("Type")] if name in ("NAType", "NaTType") else None


def from_parts(name: str, *parts: Any) -> Any:
    needed = "numpy" if name == "array" else "pandas"
    if (library := sys.modules.get(needed)) is None:
        raise ConfigError(f"The journal holds a value of {needed}, which is not loaded. Import it.")
    if name == "array":
        return library.fromiter(parts[2], parts[0]).reshape(parts[1])[()]
    if name == "Timestamp":
        time = library.Timestamp(parts[0])
        return time.tz_localize("UTC").tz_convert(parts[1].tzinfo) if parts[1] else time
    if name in ("Timedelta", "Period", "Interval"):
        return getattr(library, name)(*parts)
    return library.NA if name == "NA" else library.NaT
