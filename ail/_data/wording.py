"""A runtime's frames, and which of them are in force: those of the operation being performed."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property

from ail._data.frames import FRAMES
from ail._data.patterns import regex

PLACEHOLDER = regex(r"\{(\w+)\}")
# A file's place in a transcript. Stores hold this form, and it is worded only as it is sent.
FILE_MARK = "(attachment {})"
_FILE_MARK = regex(r"\(attachment ([1-9]\d{0,3})\)")
_ECHOED = "format condition options instruction source schema dimensions tools extraction".split()


def substitute(template: str, values: Mapping[str, object]) -> str:
    """Replace the placeholders named in `values`, in one pass. Other braces stay."""
    return PLACEHOLDER.sub(lambda match: str(values.get(match[1], match[0])), template)


class Frames:
    """The default words, with `changes` in place of some."""

    def __init__(self, changes: Mapping[str, str]) -> None:
        self.changes = dict(changes)
        self.words = {**FRAMES, **changes}

    def say(self, name: str, /, **values: object) -> str:
        return substitute(self.words[name], values) if values else self.words[name]

    def sections(self, **bodies: str) -> str:
        """The specification's layout: each body under its `[Header]`. Empty ones are left out."""
        return "\n".join([f"{self.header(name)}\n{body}" for name, body in bodies.items() if body])

    def header(self, name: str) -> str:
        return f"[{self.words[name + '_header']}]"

    def files_named(self, text: str, earlier: int = 0) -> str:
        """`text` with its marks of files in words, numbered after `earlier` others."""
        return _FILE_MARK.sub(lambda n: self.say("attachment", number=int(n[1]) + earlier), text)

    @contextmanager
    def in_force(self) -> Iterator[None]:
        token = IN_FORCE.set(self)
        try:
            yield
        finally:
            with suppress(ValueError):  # a collected coroutine may end in another task
                IN_FORCE.reset(token)

    @cached_property
    def echo(self) -> re.Pattern[str]:
        """The headers that show a reply to be a copy of its prompt."""
        return re.compile("|".join(re.escape(self.header(name)) for name in _ECHOED))


DEFAULT = Frames({})
IN_FORCE = ContextVar("ail.frames", default=DEFAULT)


def say(name: str, /, **values: object) -> str:
    """The frame of that name that is in force, filled in. With no values, it is left a template."""
    return IN_FORCE.get().say(name, **values) if values else IN_FORCE.get().words[name]
