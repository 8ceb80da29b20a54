"""`plan`: a list of steps."""

from contextlib import suppress

from ail._data.errors import UnreadableError
from ail._operations.base import Operation, OperationContext
from ail._text.prompts import instruction, sections
from ail._text.steps import read_steps

FORMAT = "Return a numbered list of steps, one per line. No explanation."
JSON_FORMAT = 'Return only {"steps": ["<step>", ...]}. If you can give no plan, leave it empty.'
SCHEMA = {
    "type": "object",
    "properties": {"steps": {"type": "array", "items": {"type": "string"}}},
    "required": ["steps"],
    "additionalProperties": False,
}


class Plan(Operation[list[str]]):
    name = "plan"
    role = "You are a planning assistant. Break down goals into clear, executable steps."
    prompt: str

    def __init__(self, goal: str, values: dict[str, object]) -> None:
        self.prompt, self.attachments, _, _ = instruction("goal", goal, values)

    async def perform(self, context: OperationContext) -> list[str]:
        frame = sections(("Goal", self.prompt), ("Output Format", FORMAT))
        first = await context.send(request := context.request(frame))
        if context.supports("schema") and not _is_plan(first.text):
            # Asked again, the model is held to a form that has no place for remarks.
            held = sections(("Goal", self.prompt), ("Output Format", JSON_FORMAT))
            request = context.request(held, schema=SCHEMA)
        steps = await context.read(request, lambda reply: read_steps(reply.text), first)
        context.record_exchange(frame, "\n".join(f"{n}. {step}" for n, step in enumerate(steps, 1)))
        return steps


def _is_plan(reply: str) -> bool:
    with suppress(UnreadableError):
        return bool(read_steps(reply))
    return False
