"""`extract` with `ail.sorted`, given a list: the caller's own objects in a new order."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any

from ail._concurrency.execution import gather
from ail._data.errors import ParseError, UnreadableError
from ail._data.messages import Reply
from ail._data.patterns import regex
from ail._data.wording import say
from ail._operations.base import Operation, OperationContext
from ail._operations.windows import numbered, render_items, self_numbered, window_size
from ail._text.prompts import Text, sections
from ail._text.schema import target_of
from ail._text.text import half_width, short_answer
from ail._text.typed import read_typed

WINDOW = 20
_BARE_ORDER = regex(r"\d{1,6}(?:[\s,、>]+\d{1,6})+[.。]?")


class Sort(Operation[list[Any]]):
    name = "sort"
    role = "extract_role"

    def __init__(self, items: Iterable[Any], hint: Text) -> None:
        self.items = list(items)
        self.labels, self.attachments = render_items(self.items, hint.attachments)
        self.hint = hint.text

    @property
    def task(self) -> str:
        return self.hint or say("sort_task")

    async def perform(self, context: OperationContext) -> list[Any]:
        order = await self._sorted(context, list(range(len(self.items))))
        if context.conversation.records:
            inputs = sections(source=numbered(self.labels), extraction=self.task)
            context.record_note(inputs, str([index + 1 for index in order]))
        return [self.items[index] for index in order]

    async def _sorted(self, context: OperationContext, group: list[int]) -> list[int]:
        """A sample sort: each window ranks some items against the same few pivots."""
        size = window_size([self.labels[index] for index in group], WINDOW, smallest=3)
        if len(group) <= size:
            return await self._ranked(context, group)
        count = size // 3
        chosen = [group[(n + 1) * len(group) // (count + 1)] for n in range(count)]
        pivots = await self._ranked(context, chosen)
        others = [index for index in group if index not in chosen]
        step = size - count
        windows = [sorted(others[at : at + step] + chosen) for at in range(0, len(others), step)]
        buckets: list[list[int]] = [[] for _ in range(count + 1)]
        for ranking in await gather([partial(self._ranked, context, window) for window in windows]):
            passed = 0
            for index in ranking:
                if index in chosen:
                    passed += 1
                else:
                    buckets[passed].append(index)
        runs = await gather([partial(self._sorted, context, sorted(bucket)) for bucket in buckets])
        return [index for at, run in enumerate(runs) for index in run + pivots[at : at + 1]]

    async def _ranked(self, context: OperationContext, window: list[int]) -> list[int]:
        if len(window) < 2:
            return window
        size, window = len(window), self_numbered(window, self.labels)
        labels = [self.labels[index] for index in window]
        frame = sections(source=numbered(labels), extraction=self.task, format=say("sort_format"))
        item = {"type": "integer", "enum": list(range(1, size + 1))}
        array = {"type": "array", "items": item, "minItems": size, "maxItems": size}
        schema = {"type": "object", "properties": {"value": array}, "required": ["value"]}
        leaders: list[int] = []

        def read(reply: Reply) -> list[int]:
            numbers = _numbers(reply.text)
            if not all(1 <= number <= size for number in numbers):
                raise UnreadableError("why_no_such_item", most=size)
            leaders[:] = [window[number - 1] for number in dict.fromkeys(numbers)]
            if not len(numbers) == len(leaders) == size:
                raise UnreadableError("why_not_each_once", most=size)
            return leaders

        try:
            return await context.read(
                context.request(frame, schema=schema, items=tuple(labels)), read
            )
        except ParseError:
            if not leaders:
                raise
        # The model will name only its top few, so it is asked about the rest on their own.
        return leaders + await self._ranked(context, [i for i in window if i not in leaders])


def _numbers(reply: str) -> list[int]:
    text = half_width(short_answer(reply))
    order, blank, reason = text.partition("\n\n")
    if _BARE_ORDER.fullmatch(order.strip()) and not _BARE_ORDER.search(reason[:20]):
        numbers = ", ".join(re.findall(r"\d+", order))
        text = f"[{numbers}]{blank}{reason}"
    ranking: list[int] = read_typed(text, target_of(list[int]))
    return ranking
