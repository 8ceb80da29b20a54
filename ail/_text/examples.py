"""Examples of inputs and their answers: what a context takes, and how a prompt shows them."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from ail._data.errors import ConfigError, UnreadableError
from ail._data.fencing import fence, has_structure
from ail._data.proxy import resolved
from ail._data.wording import say
from ail._text.conform import Source
from ail._text.prompts import jsonable, render, sections
from ail._text.schema import OutputSchema
from ail._text.tables import cells, library_of

_EXPECTED = "`examples` must be (input, answer) pairs, a dict of them, or rows of two columns"


def checked_examples(given: Any) -> tuple[tuple[Any, Any], ...]:
    """The pairs as JSON data, so that they can be stored, and later changes do not reach them."""
    given = resolved(given)
    rows = jsonable(given) if library_of(type(given)) else given
    if isinstance(rows, str | bytes) or not isinstance(rows, Iterable):
        raise ConfigError(f"{_EXPECTED}, not a {type(given).__name__}.")
    pairs = []
    for at, row in enumerate(rows.items() if isinstance(rows, Mapping) else rows):
        pair = list(row.values()) if isinstance(row, Mapping) else row
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise ConfigError(f"{_EXPECTED}. Item {at}, a {type(row).__name__}, is not a pair.")
        pairs.append((cells(jsonable(pair[0])), cells(jsonable(pair[1]))))
        if pairs[-1][0] is None:
            raise ConfigError(f"Item {at} of `examples` has no input.")
    return tuple(pairs)


def as_json(answer: object, target: OutputSchema, given: object) -> str | None:
    """The answer to the input `given`, if it has the target's shape. No validator is run."""
    try:
        target.as_data.build(data := jsonable(answer), Source(render(given)))
    except UnreadableError:
        return None
    return json.dumps(data, ensure_ascii=False)


def in_object(answer: str) -> str:
    return f'{{"value": {answer}}}'


def left_out(answer: str) -> None:
    """The form of a request that is to show no examples."""


def with_examples(content: str, pairs: Iterable[tuple[object, str | None]]) -> str:
    """`content`, after the examples that have an answer."""
    shown = [
        say("example", input=fence(render(given)), answer=_set_off(answer))
        for given, answer in pairs
        if answer is not None
    ]
    listing = sections(examples="\n\n".join([*shown, say("examples_end")]))
    return f"{listing}\n\n{content}" if shown else content


def _set_off(answer: str) -> str:
    return f"\n{fence(answer)}" if len(answer.splitlines()) > 1 or has_structure(answer) else answer
