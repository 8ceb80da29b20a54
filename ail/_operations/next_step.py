"""Asks the model for one step of `act`: calls of tools, or its answer."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ail._data.errors import UnreadableError, UnsupportedFeatureError
from ail._data.fencing import fenced
from ail._data.messages import JSONSchema, Message, Reply, Request, ToolCall, calls_in_words
from ail._data.wording import IN_FORCE, say
from ail._operations.base import OperationContext
from ail._operations.pieces import cut_stream_error
from ail._operations.queries import Query, offer
from ail._text.prompts import Text, render, sections
from ail._text.schema import OutputSchema, closed_object
from ail._text.text import without_reasoning
from ail._text.typed import read_typed
from ail._tools.actions import Intent, intent_of, read_action, read_spoken_action
from ail._tools.tools import Toolbox
from ail.agents._base import Emit


@dataclass(slots=True)
class NextStep(Query[str | list[Intent]]):
    """Which calls should this round make? Text in their place is the task's answer."""

    toolbox: Toolbox
    log: Callable[[], str]  # the calls so far, and their results
    is_native: bool  # if all decline, the model is offered the tools natively


class Step(NamedTuple):
    """The turns that it adds, and its calls. With none, `answer` is the result."""

    turns: tuple[Message, ...]
    calls: list[tuple[ToolCall, Intent | str]]
    answer: Any = None
    was_heard: bool = False  # whether it is the reply whose text went to `emit`


class Stepper:
    """`rounds` are the turns since the task. With `must_answer`, no more calls are allowed."""

    def __init__(
        self, context: OperationContext, task: Text, toolbox: Toolbox, target: OutputSchema | None
    ) -> None:
        self._context, self._task, self._toolbox, self._target = context, task, toolbox, target
        self._is_held = target is not None and context.supports("schema")
        self.goal = Message("user", task.text, task.attachments)  # as it is sent, and recorded
        if target is not None:
            schema = target.object_text if self._is_held else target.text
            self._typed = sections(schema=schema, format=say("act_typed_format"))
            self.goal = self.goal._replace(content=f"{task.text}\n{self._typed}")

    async def next(self, rounds: tuple[Message, ...], must_answer: bool, emit: Emit | None) -> Step:
        context, features = self._context, self._context.features
        self._rounds, self._must_answer = rounds, must_answer
        self._seen = "\n".join([self._task.text, *(m.content for m in rounds if m.role == "tool")])
        if "tools" in features:
            if step := await self._by_strategy(is_native=True):
                return step
            schema = self._target.as_object if self._target and self._is_held else None
            request = context.request(
                self.goal.content, "ask_role", tools=self._toolbox.specs, schema=schema
            )
            request.turns += rounds + self._closing()
            with suppress(UnsupportedFeatureError):
                first = await context.send(request, emit)
                if emit and first.finish == "length" and first.text:  # some has been passed on
                    raise cut_stream_error(first)
                # An agent may have learnt only from that reply what its server can do.
                if not first.tool_calls and context.features != features:
                    if step := await self._by_strategy(is_native=True):
                        return step
                return await self._read_native(request, first)
        return await self._by_strategy(is_native=False) or await self._prompted()

    def _closing(self) -> tuple[Message, ...]:
        return (Message("user", say("act_no_more")),) if self._must_answer else ()

    async def _by_strategy(self, is_native: bool) -> Step | None:
        log = partial(calls_in_words, self._rounds, IN_FORCE.get())
        query = NextStep(self._task, "", self._toolbox, log, is_native)
        if self._must_answer or (chosen := await offer(self._context, query)) is None:
            return None
        if self._target is not None and isinstance(chosen.value, str):  # it is not of the type
            self._must_answer = True
            return await self._prompted()
        return self._step(chosen.value)

    async def _read_native(self, request: Request, first: Reply) -> Step:
        def read(reply: Reply) -> Step:
            if not reply.tool_calls:
                return self._step(read_spoken_action(reply.text, self._toolbox, self._seen))
            if self._must_answer:
                raise UnreadableError("why_no_more_calls")
            said = ""
            with suppress(UnreadableError):
                said = without_reasoning(reply.text)
            turn = Message("assistant", said, tool_calls=reply.tool_calls, native=reply.native)
            return Step((turn,), [(call, self._intent(call)) for call in reply.tool_calls])

        step = await self._context.read(request, read, first)
        step = step._replace(was_heard=not self._context.re_asks)
        # A re-ask stays before the calls that it led to, since a model may have signed it.
        return step._replace(turns=self._context.re_asks + step.turns) if step.calls else step

    def _intent(self, call: ToolCall) -> Intent | str:
        try:
            return intent_of(call.name, call.arguments, self._toolbox, self._seen)
        except UnreadableError as error:
            return str(error)

    async def _prompted(self) -> Step:
        context, toolbox = self._context, self._toolbox
        frame = sections(task=self._task.text, tools=toolbox.listing, format=say("act_format"))
        schema = _reply_schema(toolbox) if context.supports("schema") else None
        if self._target is not None:
            frame = f"{frame}\n{say('act_typed_answer', schema=self._target.text)}"
            schema = None
        request = context.request(frame, schema=schema)
        request.turns += _prompted_turns(self._rounds, toolbox, self._must_answer)
        return await context.read(
            request, lambda reply: self._step(read_action(reply.text, toolbox, self._seen))
        )

    def _step(self, action: str | list[Intent]) -> Step:
        """The step of a reply that was written as text."""
        if isinstance(action, str):
            turns, target = (Message("assistant", action),), self._target
            value = read_typed(action, target, self._seen, self._is_held) if target else action
            return Step(turns, [], value)
        if self._must_answer:
            raise UnreadableError("why_no_more_calls")
        # Providers refuse an id that comes twice, as a count would after a summary or in branches.
        calls = [
            ToolCall(f"call_{os.urandom(8).hex()}", intent.tool.wire_name, render(intent.arguments))
            for intent in action
        ]
        turn = Message("assistant", "", tool_calls=tuple(calls))
        return Step((turn,), list(zip(calls, action, strict=True)))


def _prompted_turns(
    rounds: tuple[Message, ...], toolbox: Toolbox, must_answer: bool
) -> tuple[Message, ...]:
    """Each call as the model was asked to write it, and then its result."""
    turns: list[Message] = []
    calls: dict[str, ToolCall] = {}
    for each in rounds:
        calls |= {call.id: call for call in each.tool_calls}
        if each.role == "tool":
            call = calls[each.tool_call_id]
            name = render([getattr(toolbox.find(call.name), "name", call.name)])[1:-1]
            result = sections(tool_result=fenced(each.content) or '""')
            after = say("act_no_more") if must_answer and each is rounds[-1] else say("tool_next")
            turns += [
                Message("assistant", f'{{"tool": {name}, "args": {call.arguments}}}'),
                Message("user", f"{result}\n{after}", each.attachments),
            ]
    return tuple(turns)


def _reply_schema(toolbox: Toolbox) -> JSONSchema | None:
    """A call of any one tool, or an answer. None if two tools define one type name differently."""
    definitions: JSONSchema = {}
    options = []
    for tool in toolbox.tools:
        arguments = dict(tool.spec.parameters)
        for name, definition in arguments.pop("$defs", {}).items():
            if definitions.setdefault(name, definition) != definition:
                return None
        options.append(
            closed_object({"tool": {"type": "string", "const": tool.name}, "args": arguments})
        )
    schema = {"anyOf": [*options, closed_object({"answer": {"type": "string"}})]}
    return schema | {"$defs": definitions} if definitions else schema
