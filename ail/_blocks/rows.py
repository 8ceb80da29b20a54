"""The items that `map` finds in a frame or a column."""

from collections.abc import Iterator
from typing import Any

from ail._data.errors import ConfigError
from ail._data.record import Record
from ail._text.tables import is_missing, library_of


def items_of(given: Any) -> Any:
    """A frame's rows or a column's values, lazily, with None for the missing. Else `given`."""
    kind: Any = type(given)
    library = library_of(kind)
    if library is not None and hasattr(kind, "columns"):
        return _rows(given, library)
    return (
        map(_cell, given) if library in ("pandas", "polars") and hasattr(kind, "__len__") else given
    )


def _rows(frame: Any, library: str) -> Iterator[Record]:
    if not library or (not hasattr(frame, "itertuples") and not hasattr(frame, "iter_rows")):
        raise ConfigError(
            f"map cannot read the rows of a {type(frame).__name__}. Collect it into a pandas or "
            "polars DataFrame first, or pass an iterator of rows."
        )
    names = list(frame.columns)
    if len(set(names)) < len(names):
        twice = max(names, key=names.count)
        raise ConfigError(f"The frame has two columns named {twice!r}. Rename or drop one.")
    rows = frame.iter_rows() if library == "polars" else frame.itertuples(index=False, name=None)
    return (Record(zip(names, map(_cell, row), strict=True)) for row in rows)


def _cell(value: Any) -> Any:
    return None if is_missing(value) else value
