"""Frames, arrays and tensors as plain data. Their libraries are known by name, never imported."""

import dataclasses
import functools
import gc
import math
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from types import FunctionType, ModuleType
from typing import Any

from ail._data.errors import ConfigError

_LIBRARIES = {"pandas", "numpy", "polars", "pyarrow", "torch", "jax", "jaxlib", "datasets"}
_LISTERS = ("to_dicts", "to_pylist", "as_py", "tolist", "to_list")
_PROTOCOLS = ("__array__", "__dataframe__", "__arrow_c_stream__")
_NEVER_SHOWN_WHOLE = (
    "polars.lazyframe",
    "scipy.sparse",
    "dask.",
    "pyspark.",
    "pandas.core.groupby",
)
_SEARCHED = 10_000  # objects within one that is sent as its text


def _library_of(kind: type) -> str | None:
    """The library of a type whose text may not be its data. It is "" if none that can be read."""
    modules = [str(base.__module__) for base in kind.__mro__]
    if any(module.startswith(_NEVER_SHOWN_WHOLE) for module in modules):
        return ""
    if kind.__name__ in ("NAType", "NaTType") or any(hasattr(kind, name) for name in _LISTERS):
        for module in modules:
            if (library := module.partition(".")[0]) in _LIBRARIES:
                return library
    if any(hasattr(kind, name) for name in _PROTOCOLS):
        return "pandas" if any(module.startswith("pandas") for module in modules) else "other"
    return None


library_of: Callable[[type], str | None] = functools.lru_cache(maxsize=256)(_library_of)


def is_missing(value: Any) -> bool:
    """Whether it is None, or one of the NaNs, NAs and NaTs."""
    kind = type(value)
    if kind is str or value is None or kind.__name__ in ("NAType", "NaTType"):
        return kind is not str
    is_scalar = isinstance(value, float) or (
        kind.__module__ == "numpy" and not hasattr(kind, "__len__")
    )
    return is_scalar and bool(value != value)


def whole(value: Any) -> Any:
    """All the data of a value that `library_of` knows, with None for whatever is missing."""
    kind = type(value)
    library = library_of(kind)
    if library == "pandas":
        return _from_pandas(value)
    if library == "numpy":
        return _from_numpy(value)
    if library in _LIBRARIES:
        return cells(next(getattr(value, name) for name in _LISTERS if hasattr(kind, name))())
    if library == "other" and hasattr(kind, "__array__") and not _is_cut(text := str(value)):
        return text  # such as a quantity, whose text has its unit
    raise _refusal(value)


def _refusal(value: object) -> ConfigError:
    return ConfigError(
        f"A {type(value).__name__} would be sent as its display text, which leaves data out. "
        "Pass the data itself: lists and dicts, an array, or a pandas or polars frame."
    )


def _from_numpy(value: Any) -> Any:
    dtype = value.dtype
    is_short_float = dtype.kind == "f" and dtype.itemsize != 8  # `tolist` would add digits
    if not (dtype.kind in "Mm" or dtype.names or is_short_float):
        return cells(value.tolist())
    if value.ndim:
        return [_from_numpy(each) for each in value]
    if value.tolist() is None:  # masked, or not a time
        return None
    if dtype.names:
        return {name: cells(value[name]) for name in dtype.names}
    return cells(float(str(value))) if is_short_float else str(value)


def _from_pandas(value: Any) -> Any:
    kind = type(value)
    if not hasattr(kind, "iloc"):  # an index, an array or a missing value
        return cells(value.tolist()) if hasattr(kind, "tolist") else None
    index = value.index
    labels = cells(index.tolist())
    is_labelled = any(index.names) or labels != list(range(len(labels)))
    if value.ndim == 1:
        column = _column(value)
        return _by_name(labels, column) if is_labelled else column
    names = cells(value.columns.tolist())
    columns = [_column(column) for _, column in value.items()]
    if is_labelled:
        names = [*(name or "index" for name in index.names), *names]
        columns = [*(cells(index.get_level_values(n)) for n in range(index.nlevels)), *columns]
    return [_by_name(names, row) for row in zip(*columns, strict=True)]


def _column(series: Any) -> Any:
    return _from_numpy(series.to_numpy()) if series.dtype == "float32" else cells(series.tolist())


def _by_name(names: list[Any], values: Iterable[Any]) -> Any:
    """A dict or, where names repeat and one would lose values, pairs."""
    pairs = [[name, value] for name, value in zip(names, values, strict=True)]
    named = {name.isoformat() if isinstance(name, datetime) else str(name): v for name, v in pairs}
    return named if len(named) == len(pairs) else pairs


def cells(value: Any) -> Any:
    """`value` with the tables and missing values in it, at any depth, as plain data."""
    kind = type(value)
    if kind in (str, int, bool) or value is None:
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if library_of(kind) is not None:
        return whole(value)
    if getattr(value, "nanosecond", 0):  # which JSON encoders drop
        return value.isoformat()
    if isinstance(value, Mapping):
        return {key: cells(value[key]) for key in value}
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return dict(zip(kind._fields, map(cells, value), strict=True))
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(cells, value))
    if hasattr(kind, "model_dump"):
        return cells(value.model_dump())
    if dataclasses.is_dataclass(kind):
        return {field.name: cells(getattr(value, field.name)) for field in dataclasses.fields(kind)}
    return value


def _is_cut(text: str) -> bool:
    return "..." in text or "…" in text


def text_of(value: object) -> str:
    """`str(value)`. Raises ConfigError if that shows a table in it with parts left out."""
    text = str(value)
    within = [value] if _is_cut(text) else []
    for each in within:
        if library_of(type(each)) is not None:
            if any(_is_cut(shown) and shown in text for shown in (repr(each), str(each))):
                raise _refusal(value)
        elif len(within) < _SEARCHED and not isinstance(each, type | ModuleType | FunctionType):
            within += gc.get_referents(each)
    return text
