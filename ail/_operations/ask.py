"""`ask`: free text."""

from ail._errors import UnreadableError
from ail._messages import Reply
from ail._operations.base import ASSISTANT, Operation, Turn
from ail._prompts import instruction
from ail._reading.text import without_reasoning


class Ask(Operation[str]):
    name = "ask"
    role = ASSISTANT
    prompt: str

    def __init__(self, prompt: str, values: dict[str, object]) -> None:
        self.prompt, self.attachments, _, _ = instruction("prompt", prompt, values)

    async def perform(self, turn: Turn) -> str:
        answer = await turn.read(turn.request(self.prompt), _read)
        turn.record_exchange(self.prompt, answer)
        return answer


def _read(reply: Reply) -> str:
    answer = without_reasoning(reply.text)
    if reply.text and not answer:
        raise UnreadableError("it has only reasoning, and no answer after it")
    return answer
