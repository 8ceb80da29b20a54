"""`ask`: free text."""

from ail._operations.base import Operation, OperationContext
from ail._operations.queries import Query, offer
from ail._text.prompts import instruction
from ail._text.text import read_text


class Writing(Query[str]):
    """What is the reply to the instruction?"""


class Ask(Operation[str]):
    name = "ask"
    role = "ask_role"
    prompt: str

    def __init__(self, prompt: str, values: dict[str, object]) -> None:
        self.text = instruction("prompt", prompt, values)
        self.prompt, self.attachments, _, _ = self.text

    def example_answer(self, given: object, answer: object) -> str | None:
        return answer if isinstance(answer, str) else None

    async def perform(self, context: OperationContext) -> str:
        if offered := await offer(context, Writing(self.text, "")):
            answer = offered.value
        else:
            request = context.request(self.prompt)
            answer = await context.read(request, lambda reply: read_text(reply.text))
        context.record_exchange(self.prompt, answer)
        return answer
