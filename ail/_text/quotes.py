"""`ail.quoted`, and finding a quotation in its source."""

import bisect
import functools
import itertools
import json
import unicodedata
from array import array
from collections.abc import Iterator
from typing import Annotated, Any, TypeVar, cast

from ail._data.errors import ConfigError

T = TypeVar("T")
_ALIKE = str.maketrans(
    dict.fromkeys('"‘’‚“”„«»「」『』`', "'")
    | dict.fromkeys("‐‑–—−", "-")
    | dict.fromkeys("\u200b\ufeff\xad", "")
    | {"。": "."}
)


class Quoted:
    """`ail.quoted(str)` is a string that must occur in the source, and is given as it stands there.

    Where a type checker allows no call, write `Annotated[str, ail.quoted]`.
    """

    def __call__(self, type: type[T], /) -> type[T]:
        return cast(Any, Annotated[type, self])  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return "ail.quoted"

    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> Any:
        return _marked(handler(core))


quoted = Quoted()


def _marked(schema: Any) -> Any:
    if "anyOf" in schema:
        return schema | {"anyOf": list(map(_marked, schema["anyOf"]))}
    if "items" in schema:
        return schema | {"items": _marked(schema["items"])}
    if schema.get("type") not in ("string", "null") or schema.keys() & {"enum", "const"}:
        raise ConfigError("Only text can be quoted. Write ail.quoted(str), on each such field.")
    return schema | {"quoted": True} if schema["type"] == "string" else schema


@functools.lru_cache(maxsize=16_384)
def _plain(character: str) -> str:
    return "".join(unicodedata.normalize("NFKD", character).casefold().translate(_ALIKE).split())


def _places(part: str, text: str) -> Iterator[int]:
    at = -1
    while part and (at := text.find(part, at + 1)) >= 0:
        yield at


class Quotable:
    """A source, searched without regard to whitespace, case, width and the style of quotes."""

    def __init__(self, text: str) -> None:
        self.text = text

    def find(self, quote: str) -> str | None:
        """The source's own words for `quote`. Part of a word or of a number does not count."""
        text, quote = self.text, quote.strip()
        if any(self._is_whole(at, at + len(quote)) for at in _places(quote, text)):
            return quote
        wanted, (plain, ends) = "".join(map(_plain, quote)), self._index
        for at in _places(wanted, plain):
            start, last = bisect.bisect(ends, at), bisect.bisect_left(ends, at + len(wanted))
            if ends[last] - (start and ends[start - 1]) == len(wanted):
                if self._is_whole(start, last + 1):
                    return text[start : last + 1]
        escaped = json.dumps(quote, ensure_ascii=False)[1:-1]  # as it stands in data sent as JSON
        return quote if escaped != quote and escaped in text else None

    @functools.cached_property
    def _index(self) -> "tuple[str, array[int]]":
        pieces = list(map(_plain, self.text))
        return "".join(pieces), array("q", itertools.accumulate(map(len, pieces)))

    def _is_whole(self, *edges: int) -> bool:
        pairs = [self.text[at - 1 : at + 1] for at in edges if 0 < at < len(self.text)]
        # Letters that have no case, such as Chinese, have no spaces between their words.
        return not any(p.isdigit() or all(c.lower() != c.upper() for c in p) for p in pairs)
