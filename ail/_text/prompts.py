"""Turns a caller's instructions and data into the text of a prompt."""

import enum
import functools
import inspect
import json
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

from ail._data.errors import ConfigError
from ail._data.fencing import fence, fenced, has_structure
from ail._data.messages import Attachment
from ail._data.proxy import ResultProxy, resolved
from ail._data.wording import FILE_MARK, IN_FORCE, PLACEHOLDER, substitute
from ail._text.tables import cells, is_missing, library_of, text_of, whole

OMITTED: Any = object()
# While a map works on a missing item: the word that an f-string would make of it. It is
# empty for a row with a missing cell, since another cell may hold that word.
MISSING_ITEM: ContextVar[str | None] = ContextVar("ail.missing_item", default=None)


class Text(NamedTuple):
    """Text for a prompt. If it had placeholders, it was made of `template` and `values`."""

    text: str
    attachments: tuple[Attachment, ...] = ()
    template: str = ""
    values: Mapping[str, str] = {}


def instruction(
    name: str, template: object, values: dict[str, object], has_data: bool = False
) -> Text:
    """Fill in the instruction passed as the parameter `name`.

    The verbs take it by position, so that `{goal}` can be a placeholder of `plan`. If it came by
    keyword instead, it is among the values. They may all be missing only if the call `has_data`
    besides.
    """
    if template is OMITTED:
        if name not in values:
            raise ConfigError(f"The argument `{name}` is missing.")
        template = values.pop(name)
    if type(template) is not str:
        template = resolved(template)
    _require(template, f"`{name}`")
    if not isinstance(template, str):
        raise ConfigError(
            f"`{name}` must be a string, not {type(template).__name__}. "
            'Pass other values through a placeholder: "... {data}", data=value.'
        )
    if not values:
        return Text(template)
    if unused := values.keys() - set(PLACEHOLDER.findall(template)):
        keyword = min(unused)
        raise ConfigError(
            f"No placeholder uses the keyword `{keyword}`. Add {{{keyword}}} to the {name}, or "
            "drop the keyword. Options such as `model` and `votes` belong to ai.context()."
        )
    if not has_data and all(map(is_missing, values.values())):
        names = " and ".join(f"{{{key}}}" for key in values)
        _require(next(iter(values.values())), f"The value of {names}")
    attachments: list[Attachment] = []
    texts = {key: _inline(render(value, attachments)) for key, value in values.items()}
    return Text(substitute(template, texts), tuple(attachments), template, texts)


def _require(value: object, name: str) -> None:
    """Refuse a missing value, and a text into which the missing item of a map has been written.

    Where no map works on anything missing, None is an ordinary value, such as no feedback yet.
    """
    if (item := MISSING_ITEM.get()) and isinstance(value, str):
        if re.search(rf"(?<![A-Za-z]){item}(?![A-Za-z])", value):
            value, name = None, f"The item that was written into {name.lower()} as {item}"
    if is_missing(value) and (value is not None or MISSING_ITEM.get() is not None):
        raise ConfigError(
            f"{name} is missing (None, NaN, NA or NaT), so the model could only guess. "
            "Skip such items, or fill them in."
        )


def _inline(text: str) -> str:
    return f"\n{fence(text)}\n" if has_structure(text) else text


def data(value: object, earlier: tuple[Attachment, ...] = ()) -> Text:
    """A value as a section's body, never a template. Its files are numbered after `earlier`."""
    attachments = list(earlier)
    return Text(fenced(unfenced_data(value, attachments)), tuple(attachments))


def unfenced_data(value: object, attachments: list[Attachment]) -> str:
    _require(value, "The text or content")
    return render(value, attachments)


def render(value: object, attachments: list[Attachment] | None = None) -> str:
    """A string as it is, anything else as JSON where possible. Files go to `attachments`."""
    if type(value) is str:
        return value
    plain = jsonable(value, attachments)
    if isinstance(plain, str):
        return plain
    text = json.dumps(plain, ensure_ascii=False)
    return json.dumps(cells(plain), ensure_ascii=False) if "NaN" in text else text


def jsonable(value: object, attachments: list[Attachment] | None = None) -> Any:
    """`value` as JSON data. What has no such form becomes its public attributes, or its text."""
    if type(value) in (int, float, bool, type(None)):
        return value
    from pydantic_core import to_jsonable_python

    misuse: list[ConfigError] = []

    def describe(unknown: Any) -> object:
        try:
            return _describe(unknown, attachments)
        except ConfigError as error:
            misuse.append(error)
            raise

    def convert(value: object) -> Any:
        return _with_names(value, to_jsonable_python(value, fallback=describe))

    attached = len(attachments or ())
    with suppress(TypeError, ValueError):  # a cycle, an odd key, or bytes that are not text
        return convert(value)
    if "pandas" in sys.modules and not misuse:  # pydantic takes its NaT for a datetime, and fails
        del (attachments or [])[attached:]
        with suppress(TypeError, ValueError, RecursionError):
            return convert(cells(value))
    if misuse:
        raise misuse[0] from None
    return text_of(value)


def _with_names(value: Any, plain: Any) -> Any:
    """`plain`, with the names that JSON left out: of enum members, and of named tuples' fields.

    A model's own serializer may have changed `plain`, so a name goes only where its value stands.
    """
    if type(plain) is str or value is plain:
        return None if plain != plain and library_of(type(value)) else plain
    value = resolved(value)
    if library_of(type(value)) is not None:
        return None if plain != plain else plain
    if isinstance(value, enum.Enum):
        return value.name if value.name and jsonable(value.value) == plain else plain
    if type(plain) is list and isinstance(value, Collection) and len(value) == len(plain):
        items = list(map(_with_names, value, plain))
        if isinstance(value, set | frozenset):  # whose order differs from one process to the next
            return sorted(items, key=lambda i: (i, "") if type(i) in (int, float) else (0, str(i)))
        fields = getattr(value, "_fields", None)
        return dict(zip(fields, items, strict=True)) if fields else items
    if type(plain) is not dict:
        return plain
    if not isinstance(value, Mapping):
        return {name: _with_names(getattr(value, name, None), item) for name, item in plain.items()}
    if all(type(key) is str for key in value):
        return {key: _with_names(value.get(key), item) for key, item in plain.items()}
    keys = {str(key.value if isinstance(key, enum.Enum) else key): key for key in value}
    named = {}
    for text, item in plain.items():
        key = keys.get(text, text)
        name = key.name if isinstance(key, enum.Enum) and key.value != text else text
        named[name] = _with_names(value.get(key), item)
    return named


def without_iterators(value: Any, within: tuple[int, ...] = ()) -> Any:
    """For code that only looks at a value on its way: rendering an iterator would use it up."""
    if isinstance(value, Iterator):
        return f"<{type(value).__name__}>"
    if type(value) not in (list, tuple, dict) or id(value) in within:
        return value
    within = (*within, id(value))
    if type(value) is dict:
        return {key: without_iterators(item, within) for key, item in value.items()}
    return [without_iterators(item, within) for item in value]


def _describe(value: Any, attachments: list[Attachment] | None) -> object:
    if type(value) is ResultProxy:
        return resolved(value)
    if isinstance(value, Attachment):
        if attachments is None:
            raise ConfigError(
                "An image or a PDF can only be a placeholder's value, or a verb's content."
            )
        attachments.append(value)
        return FILE_MARK.format(len(attachments))
    if inspect.isawaitable(value) or inspect.isasyncgen(value):
        raise ConfigError(f"{value!r} has no value yet. Is an `await` or `async for` missing?")
    kind: Any = type(value)
    if library_of(kind) is not None:
        return jsonable(whole(value), attachments)
    if kind.__str__ is not object.__str__ or kind.__repr__ is not object.__repr__:
        return text_of(value)
    names = [*getattr(value, "__dict__", ()), *_slots_of(kind)]
    return {n: getattr(value, n, None) for n in names if not n.startswith("_")} or kind.__name__


@functools.lru_cache(maxsize=256)
def _slots_of(kind: type) -> list[str]:
    return [name for name, _ in inspect.getmembers(kind, inspect.ismemberdescriptor)]


def sections(**bodies: str) -> str:
    """Each body under its header, in the frames that are in force."""
    return IN_FORCE.get().sections(**bodies)


def with_format(inputs: str, format: str) -> str:
    return f"{inputs}\n{sections(format=format)}"
