"""Reads inputs and labels, and tells when a label and a result are one thing spelt in two ways."""

import ast
import dataclasses
import hashlib
import json
import math
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from itertools import islice
from typing import Any

from ail._blocks.rows import items_of
from ail._data.errors import ConfigError
from ail._data.messages import Attachment
from ail._data.proxy import resolved
from ail._text.prompts import jsonable
from ail._text.tables import library_of, whole

_LISTS = (list, set, frozenset)
_TRUTHS = {
    **dict.fromkeys("true yes y 1 1.0 是 对 真".split(), True),
    **dict.fromkeys("false no n 0 0.0 否 错 假".split(), False),
}


def labelled(inputs: Iterable[Any], labels: Iterable[Any]) -> tuple[list[Any], list[Any]]:
    """Both as lists, by position. Raises ConfigError unless each input has a label."""
    inputs, labels = listed("inputs", inputs), listed("labels", labels)
    if len(inputs) != len(labels):
        raise ConfigError(f"There are {len(inputs)} inputs but {len(labels)} labels.")
    if not inputs:
        raise ConfigError("There are no inputs. Has an iterator of them been read already?")
    if missing := [at for at, label in enumerate(labels) if _opened(label) is None]:
        raise ConfigError(
            f"{len(missing)} of the labels are missing, the first at position {missing[0]}. "
            'Leave those items out, or write "none" where None is the right result.'
        )
    return inputs, labels


def listed(name: str, values: Any) -> list[Any]:
    values = items_of(values)
    is_unordered = isinstance(values, Mapping | set | frozenset)
    if is_unordered or isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise ConfigError(
            f"`{name}` must be a list, an iterator, a series or a frame, "
            f"not {type(values).__name__}."
        )
    return list(values)


def plain(value: object, within: tuple[int, ...] = ()) -> Any:
    """`value` as JSON data, in which a file is known by its digest. No iterator is used up."""
    if isinstance(value, Iterator) or id(value) in within:
        return f"<{type(value).__name__}>"
    value, within = _opened(value), (*within, id(value))
    if isinstance(value, dict):
        return {name: plain(each, within) for name, each in value.items()}
    if isinstance(value, list):
        return [plain(each, within) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=repr)
    if isinstance(value, Enum):
        return plain(value.value)
    if value is None or type(value) in (str, bool, int, float):
        return value
    files: list[Attachment] = []
    data = jsonable(value, files)
    digests = [hashlib.sha256(each.data.encode()).hexdigest()[:16] for each in files]
    return [data, *digests] if files else data


def _opened(value: Any) -> Any:
    """A record as a dict, a sequence as a list, a number at its simplest, and a blank as None."""
    value = resolved(value)
    if library_of(type(value)) is not None:
        value = whole(value)
    kind = type(value)
    if isinstance(value, Enum | Attachment):
        return value
    if isinstance(value, str):
        return value if value.strip() else None
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        if _is_widened(float(value)):
            value = float(f"{value:.6g}")
        return int(value) if value == int(value) else float(value)
    if isinstance(value, datetime) and value.isoformat().endswith("T00:00:00"):
        return value.date()  # as a frame holds dates
    if isinstance(value, Mapping):
        return {str(name): value[name] for name in value}
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    if names := getattr(kind, "model_fields", None) or getattr(kind, "_fields", None):
        return {name: getattr(value, name) for name in names}
    return list(value) if isinstance(value, tuple) else value


def _is_widened(number: float) -> bool:
    """Whether it is what a float32 column makes of a short decimal: 0.10000000149011612 of 0.1."""
    is_long = abs(number) < 1e6 and len(str(number)) > 12
    return is_long and array("f", [float(f"{number:.6g}")])[0] == number


def _folded(value: object) -> str:
    text = unicodedata.normalize("NFKC", str(value)).casefold()
    return " ".join(text.replace("\ufeff", "").replace("\u200b", "").split())


def matched(
    labels: Sequence[Any], results: Sequence[Any], options: Iterable[str] = ()
) -> tuple[list[Any], list[Any]]:
    """Both as JSON data that is equal where it means the same, spelt as the results are.

    Records keep the fields that the labels have. Spellings stay apart if the `options` of a pick
    tell them apart, or if the labels and the results both do.
    """
    values, count = [_opened(each) for each in (*labels, *results)], len(labels)
    if any(isinstance(each, (dict, *_LISTS)) or _is_object(each) for each in values):
        values = [_opened(_written(each)) if type(each) is str else each for each in values]
    if any(isinstance(each, date) for each in values):
        values = [_opened(_time(each)) if type(each) is str else each for each in values]
    are_lists = {isinstance(each, _LISTS) for each in values[count:] if each is not None}
    if filled := [each for each in values[:count] if isinstance(each, dict)]:
        names = {_folded(name): name for each in filled for name in each}
        records: list[Any] = [{} for _ in values]
        for folded, name in names.items():
            column = [_field(each, name, folded, len(names) == 1) for each in values]
            expected, given = matched(column[:count], column[count:], options)
            for record, cell in zip(records, expected + given, strict=True):
                record[name] = cell
        if len(filled) < count:  # some items have no record
            rest = _respelt([None if isinstance(v, dict) else v for v in values], count, options)
            records = [
                records[at] if isinstance(v, dict) else rest[at] for at, v in enumerate(values)
            ]
        values = records
    elif are_lists == {True} or any(isinstance(each, _LISTS) for each in values[:count]):
        lists = [list(e) if isinstance(e, _LISTS) else [e] for e in values]
        lists = [[] if len(e) == 1 and _folded(e[0]) == "none" else e for e in lists]
        flat = [
            [member for each in part for member in each] for part in (lists[:count], lists[count:])
        ]
        expected, given = matched(flat[0], flat[1], options) if flat[0] else ([], plain(flat[1]))
        members, is_unordered = iter(expected + given), {set, frozenset} & set(map(type, values))
        values = [list(islice(members, len(each))) for each in lists]
        values = [sorted(each, key=repr) for each in values] if is_unordered else values
    else:
        values = _respelt(values, count, options)
    return values[:count], values[count:]


def _is_object(value: object) -> bool:
    return hasattr(value, "__dict__") and not isinstance(value, Enum | str)


def _written(text: str) -> Any:
    """The list or record that a cell holds as JSON or, as pandas saves it, as Python."""
    if text.lstrip().startswith(("[", "{", "(")):
        for read in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if isinstance(value := read(text.strip()), (dict, tuple, *_LISTS)):
                    return value
    return text


def _time(text: str) -> Any:
    with suppress(ValueError):
        return datetime.fromisoformat(text.strip())
    return text


def _field(record: Any, name: str, folded: str, is_alone: bool) -> Any:
    if not isinstance(record, dict):
        if is_alone and not _is_object(record):
            return record
        record = getattr(record, "__dict__", {})
    if name in record:
        return record[name]
    return next((record[each] for each in record if _folded(each) == folded), None)


def _respelt(values: list[Any], count: int, options: Iterable[str]) -> list[Any]:
    """One spelling for each meaning among `values`, of which the first `count` are labels."""
    members = [each for kind in set(map(type, values)) if issubclass(kind, Enum) for each in kind]
    by_name = {_folded(each.name): plain(each) for each in members}
    for each in members:
        by_name.pop(_folded(plain(each)), None)
    values = [by_name.get(_folded(v), v) if by_name else v for v in map(plain, values)]
    kinds = set(map(type, values))
    texts = [
        {v.strip() for v in part if type(v) is str} for part in (values[:count], values[count:])
    ]
    known = {each.strip() for each in (*options, *map(plain, members)) if type(each) is str}
    spellings = Counter(map(_folded, known | (texts[0] & texts[1])))

    def typed(value: Any) -> Any:
        text = _folded(value)
        if bool in kinds and text in _TRUTHS:
            return _TRUTHS[text]
        if type(value) is str and kinds & {int, float}:
            with suppress(ArithmeticError, ValueError):
                return _opened(Decimal(text)) if abs(float(text)) < 1e100 else value
        return value.strip() if type(value) is str else value

    def meaning(value: Any) -> str:
        return repr(value) if spellings[text := _folded(value)] > 1 else text

    values = list(map(typed, values))
    first = {meaning(each): each for each in reversed([*values[count:], *values[:count]])}
    return [first[meaning(each)] for each in values]


def is_right(result: Any, label: Any) -> bool:
    """Whether what `matched` gave is equal, but for the rounding of floats."""
    if type(result) is type(label) and type(label) in (dict, list):
        pairs = (result.values(), label.values()) if type(label) is dict else (result, label)
        return len(result) == len(label) and all(map(is_right, *pairs))
    if {type(result), type(label)} in ({float}, {int, float}):
        return math.isclose(result, label, rel_tol=1e-12)
    return bool(result == label)
