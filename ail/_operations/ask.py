"""`ask`: free text."""

from ail._operations.base import ASSISTANT, Operation, Turn
from ail._prompts import instruction
from ail._reading.text import read_text


class Ask(Operation[str]):
    name = "ask"
    role = ASSISTANT
    prompt: str

    def __init__(self, prompt: str, values: dict[str, object]) -> None:
        self.prompt, self.attachments, _, _ = instruction("prompt", prompt, values)

    async def perform(self, turn: Turn) -> str:
        answer = await turn.read(turn.request(self.prompt), lambda reply: read_text(reply.text))
        turn.record_exchange(self.prompt, answer)
        return answer
