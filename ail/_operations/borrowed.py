"""Keeps the values of examples out of an extraction."""

import copy
import json
import re
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property
from typing import Any

from ail._data.errors import UnreadableError
from ail._data.messages import JSONSchema
from ail._data.wording import say
from ail._operations.base import OperationContext
from ail._text.conform import NUMERAL, branches, resolve
from ail._text.prompts import render
from ail._text.quotes import Quotable
from ail._text.schema import OutputSchema
from ail._text.spans import spans_of

TELLING_CHARS = 4  # a shorter text may lie within another by chance
_SIGNS = {"USD": r"\$|dollar|美元", "EUR": "€|euro|欧元", "GBP": "£|pound|英镑", "CNY": "[¥￥元]"}


def guarded(
    context: OperationContext, target: OutputSchema, document: str, hint: str
) -> OutputSchema:
    """The target, refusing a text or a number that an example holds and the source does not.

    Once the model has been asked again, such a value is dropped where the type allows it.
    """
    if not (context.examples and (examples := context.fitting_examples())):
        return target
    told = [context.conversation.settings.system or "", hint, *(m.content for m in context.history)]
    source, root = _Holder(document, *told), target.schema
    answers: list[str] = []
    for _, answer in examples:
        _checked(json.loads(answer), root, root, lambda each, _: answers.append(str(each)), False)
    shown = _Holder(*(render(given) for given, _ in examples), *answers)
    telling = [
        each
        for each in answers
        if len(each) >= TELLING_CHARS and not NUMERAL.fullmatch(each) and not source.holds(each)
    ]

    def check(value: object, path: str) -> None:
        text = str(value)
        is_shown = shown.has(text) or any(map(Quotable(text).find, telling))
        if is_shown and not source.holds(text):
            raise UnreadableError("why_from_example", path=path or say("whole_value"))

    own = copy.copy(target)
    own.sift = lambda data: _checked(data, root, root, check, bool(context.re_asks))
    return own


class _Holder:
    def __init__(self, *texts: str) -> None:
        self._text = "\n".join(texts)
        self._find = Quotable(self._text).find

    @cached_property
    def _read(self) -> set[object]:
        spans = spans_of(self._text, self._text).values()
        return {_meaning(each) for kind in spans for _, readings in kind for each in readings}

    def has(self, text: str) -> bool:
        """As it is written, or as a number, a date or a time in any spelling."""
        return bool(self._find(text)) or _meaning(text) in self._read

    def holds(self, text: str) -> bool:
        """Also in another order or punctuation. None and one go without saying, as in "a pen"."""
        if self.has(text) or _meaning(text) in (0, 1):
            return True
        if text in _SIGNS and re.search(_SIGNS[text], self._text, re.IGNORECASE):
            return True
        words = re.findall(r"[^\W_]+", text.casefold())
        if len(joined := "".join(words)) >= 2 * TELLING_CHARS - 1:
            if joined in re.sub(r"[\W_]+", "", self._text.casefold()):
                return True
        return not NUMERAL.fullmatch(text) and all(map(self._find, words))


def _meaning(text: str) -> object:
    return abs(Decimal(text)) if NUMERAL.fullmatch(text) else text


def _checked(
    value: Any,
    schema: Any,
    root: JSONSchema,
    check: Callable[[object, str], None],
    drops: bool,
    path: str = "",
) -> Any:
    """`value`, once `check` has seen each free text and number. If it `drops`, without some."""
    options = branches(resolve(schema, root), root)
    listed = [each for o in options for each in o.get("enum", [o.get("const")])]
    listed += [getattr(each, "value", None) for each in listed]
    if type(value) is bool or value in (None, *listed):
        return value

    def part(item: Any, schemas: list[Any], name: str = path) -> Any:
        return _checked(item, {"anyOf": list(filter(None, schemas))}, root, check, drops, name)

    try:
        if type(value) in (list, tuple):
            kinds = [each for o in options for each in (o.get("items"), *o.get("prefixItems", ()))]
            return type(value)(part(item, kinds) for item in value)
        if type(value) is not dict:
            check(value, path)
            return value
        kept = {}
        for name, item in value.items():
            fields = [o["properties"][name] for o in options if name in o.get("properties", ())]
            try:
                if not fields:
                    part(name, [o.get("propertyNames") for o in options])
                if any("default" in each and each["default"] == item for each in fields):
                    kept[name] = item
                    continue
                others = [o.get("additionalProperties") for o in options]
                kept[name] = part(item, fields or others, f"`{name}`" if fields else path)
            except UnreadableError:
                if not drops or any(name in o.get("required", ()) for o in options):
                    raise
        return kept
    except UnreadableError:
        if drops and any(each.get("type") == "null" for each in options):
            return None
        raise
