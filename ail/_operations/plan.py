"""`plan`: a list of steps."""

from ail._operations.base import Operation, Turn
from ail._prompts import instruction, sections
from ail._reading.steps import read_steps

FORMAT = "Return a numbered list of steps, one per line. No explanation."


class Plan(Operation[list[str]]):
    name = "plan"
    role = "You are a planning assistant. Break down goals into clear, executable steps."
    prompt: str

    def __init__(self, goal: str, values: dict[str, object]) -> None:
        self.prompt, self.attachments, _, _ = instruction("goal", goal, values)

    async def perform(self, turn: Turn) -> list[str]:
        frame = sections(("Goal", self.prompt), ("Output Format", FORMAT))
        steps = await turn.read(turn.request(frame), lambda reply: read_steps(reply.text))
        turn.record_exchange(frame, "\n".join(f"{n}. {step}" for n, step in enumerate(steps, 1)))
        return steps
