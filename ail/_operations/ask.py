"""`ask`: free text."""

from ail._operations.base import Operation, OperationContext
from ail._text.prompts import instruction
from ail._text.text import read_text


class Ask(Operation[str]):
    name = "ask"
    role = "ask_role"
    prompt: str

    def __init__(self, prompt: str, values: dict[str, object]) -> None:
        self.prompt, self.attachments, _, _ = instruction("prompt", prompt, values)

    async def perform(self, context: OperationContext) -> str:
        answer = await context.read(
            context.request(self.prompt), lambda reply: read_text(reply.text)
        )
        context.record_exchange(self.prompt, answer)
        return answer
