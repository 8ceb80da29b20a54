"""`act`: lets the model call tools."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ail._calls.call import Call
from ail._calls.chain import make
from ail._concurrency.execution import invoke
from ail._conversation.delivery import Delivery, new_block
from ail._conversation.people import confirm
from ail._data.errors import ConfigError, ToolError, UnsupportedFeatureError
from ail._data.fencing import fenced
from ail._data.messages import JSONSchema, Message, Reply, ToolCall
from ail._data.results import ActResult, ToolUse, act_result
from ail._data.wording import say
from ail._operations.base import Operation, OperationContext
from ail._operations.queries import Query, offer
from ail._scope import ScopeChange, scope
from ail._text.prompts import instruction, render, sections
from ail._text.schema import closed_object
from ail._tools.actions import Intent, read_action, read_native_action
from ail._tools.tools import Toolbox


@dataclass(slots=True)
class NextStep(Query[str | list[Intent]]):
    """Which calls should this round make? Text in their place is the task's answer."""

    toolbox: Toolbox
    log: Callable[[], str]  # the calls so far, and their results
    is_native: bool  # if all decline, the model is offered the tools natively


class _Round(NamedTuple):
    reply: Reply
    intents: list[Intent]
    outputs: list[str]


class Act(Operation[ActResult]):
    name = "act"
    role = "act_role"
    prompt: str

    def __init__(self, task: str, max_steps: int, values: dict[str, object]) -> None:
        if type(max_steps) is not int or max_steps < 1:
            raise ConfigError(f"max_steps must be a whole number from 1 up, not {max_steps!r}.")
        self.task = instruction("instruction", task, values)
        self.prompt, self.attachments = self.task.text, self.task.attachments
        self.max_steps = max_steps

    async def perform(self, context: OperationContext) -> ActResult:
        delivery, has_arrived = Delivery(new_block()), False
        try:
            with ScopeChange(delivery=delivery):
                result, has_arrived = await self._rounds(context), True
            return result
        finally:
            delivery.end(has_arrived)

    async def _rounds(self, context: OperationContext) -> ActResult:
        conversation = context.conversation
        toolbox = conversation.settings.tools or conversation.engine.tools
        if not toolbox.tools:
            raise ConfigError("`act` has no tools. Add @ai.tool, or use ai.context(tools=[...]).")
        rounds: list[_Round] = []
        uses: list[ToolUse] = []
        for steps_left in reversed(range(self.max_steps)):
            reply, decision = await self._decide(context, toolbox, rounds)
            if isinstance(decision, str):
                return self._result(context, decision, uses, rounds, finished=True)
            outputs = []
            for intent in decision:
                try:
                    value, error = await _use(context, intent), None
                except ToolError as failure:
                    if not steps_left:
                        raise
                    value, error = None, str(failure)
                uses.append(ToolUse(intent.tool.name, intent.arguments, value, error))
                outputs.append(render(value) if error is None else say("tool_error", error=error))
            rounds.append(_Round(reply, decision, outputs))
        return self._result(context, rounds[-1].outputs[-1], uses, rounds, finished=False)

    async def _decide(
        self, context: OperationContext, toolbox: Toolbox, rounds: list[_Round]
    ) -> tuple[Reply, str | list[Intent]]:
        seen = "\n".join([self.prompt, *(output for each in rounds for output in each.outputs)])
        step = partial(NextStep, self.task, "", toolbox, partial(_log, rounds))
        if "tools" in (features := context.features):
            if chosen := await offer(context, step(True)):
                return Reply(), chosen.value
            request = context.request(self.prompt, tools=toolbox.specs)
            request.turns += tuple(message for each in rounds for message in _native_turns(each))
            with suppress(UnsupportedFeatureError):
                first = await context.send(request)
                # An agent may have learnt only from that reply what its server can do.
                if not first.tool_calls and context.features != features:
                    if chosen := await offer(context, step(True)):
                        return Reply(), chosen.value
                return await context.read(
                    request, lambda r: (r, read_native_action(r, toolbox, seen)), first
                )
        if chosen := await offer(context, step(False)):
            return Reply(), chosen.value
        frame = sections(task=self.prompt, tools=toolbox.listing, format=say("act_format"))
        request = context.request(
            frame, schema=_reply_schema(toolbox) if context.supports("schema") else None
        )
        request.turns += tuple(message for each in rounds for message in _prompted_turns(each))
        return await context.read(request, lambda r: (r, read_action(r.text, toolbox, seen)))

    def _result(
        self,
        context: OperationContext,
        text: str,
        uses: list[ToolUse],
        rounds: list[_Round],
        finished: bool,
    ) -> ActResult:
        if rounds and context.conversation.records:
            context.entries += (Message("note", sections(tool_calls=_log(rounds))),)
        context.record_exchange(self.prompt, text, with_role=False)
        return act_result(text, uses, finished)


async def _use(context: OperationContext, intent: Intent) -> Any:
    tool = intent.tool
    if tool.confirm:
        await confirm(context.conversation, f"Run {tool.name} with {render(intent.arguments)}?")
    # The tool's own ai.* calls see the user and the history, and leave no trace in it.
    conversation, delivery, has_arrived = context.conversation, Delivery(new_block()), False

    def run(call: Call) -> Awaitable[Any]:
        # A copy, so that what the tool changes does not alter the record of its call.
        bound, journal = tool.bound(deepcopy(call.args)), scope().journal
        if journal and tool.function is tool.original and not (tool.awaits or tool.is_skill):
            bound = partial(journal.seen_through, bound)  # @ai.tool would have seen to that
        return invoke(bound, owner=tool, awaits=tool.awaits)

    call = Call(
        "tool", tool.name, intent.arguments, conversation.settings, run, is_skill=tool.is_skill
    )
    call.particulars = lambda: (tool.held, intent.arguments)
    try:
        with conversation.branch(records=False).make_current(delivery=delivery):
            value, has_arrived = await make(call), True
        return value
    finally:
        delivery.end(has_arrived)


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


def _log(rounds: list[_Round]) -> str:
    return "\n".join(
        fenced(
            say(
                "tool_returned",
                call=f"{intent.tool.name}({render(intent.arguments)})",
                output=output,
            )
        )
        for each in rounds
        for intent, output in zip(each.intents, each.outputs, strict=True)
    )


def _native_turns(done: _Round) -> list[Message]:
    calls: tuple[ToolCall, ...] = done.reply.tool_calls
    if not calls:  # the model wrote its call as text
        return _prompted_turns(done)
    return [
        Message("assistant", done.reply.text, tool_calls=calls, native=done.reply.native),
        *(
            Message("tool", out, tool_call_id=c.id)
            for c, out in zip(calls, done.outputs, strict=True)
        ),
    ]


def _prompted_turns(done: _Round) -> list[Message]:
    turns = []
    for intent, output in zip(done.intents, done.outputs, strict=True):
        written = render({"tool": intent.tool.name, "args": intent.arguments})
        result = sections(tool_result=fenced(output) or '""')
        turns += [
            Message("assistant", written),
            Message("user", f"{result}\n{say('tool_next')}"),
        ]
    return turns
