"""`plan`: a list of steps."""

from contextlib import suppress

from ail._data.errors import UnreadableError
from ail._data.wording import say
from ail._operations.base import Operation, OperationContext
from ail._text.prompts import instruction, sections
from ail._text.steps import read_steps

SCHEMA = {
    "type": "object",
    "properties": {"steps": {"type": "array", "items": {"type": "string"}}},
    "required": ["steps"],
    "additionalProperties": False,
}


class Plan(Operation[list[str]]):
    name = "plan"
    role = "plan_role"
    prompt: str

    def __init__(self, goal: str, values: dict[str, object]) -> None:
        self.prompt, self.attachments, _, _ = instruction("goal", goal, values)

    async def perform(self, context: OperationContext) -> list[str]:
        frame = sections(goal=self.prompt, format=say("plan_format"))
        first = await context.send(request := context.request(frame))
        if context.supports("schema") and not _is_plan(first.text):
            # Asked again, the model is held to a form that has no place for remarks.
            held = sections(goal=self.prompt, format=say("plan_json_format"))
            request = context.request(held, schema=SCHEMA)
        steps = await context.read(request, lambda reply: read_steps(reply.text), first)
        context.record_exchange(frame, "\n".join(f"{n}. {step}" for n, step in enumerate(steps, 1)))
        return steps


def _is_plan(reply: str) -> bool:
    with suppress(UnreadableError):
        return bool(read_steps(reply))
    return False
