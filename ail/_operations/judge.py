"""`judge`: true or false."""

from ail._operations.base import Operation, OperationContext
from ail._operations.decision import YesOrNo, decide
from ail._operations.events import Decided, emit
from ail._text.prompts import instruction
from ail._text.verdicts import read_truth

FORMAT = "Reply with only: true or false\nNo explanation. No punctuation. Lowercase only."


class Judge(Operation[bool]):
    name = "judge"
    role = "You are a precise evaluator. You must respond with a single boolean value."

    def __init__(self, condition: str, values: dict[str, object]) -> None:
        self.condition = instruction("condition", condition, values)
        self.attachments = self.condition.attachments

    async def perform(self, context: OperationContext) -> bool:
        query = YesOrNo(self.condition, "", ("true", "false"), self._frame, self._read)
        answer = await decide(context, query)
        emit(Decided(self.name, query, answer, answer.value))
        context.record_note(
            f"[Condition]\n{self.condition.text}", "true" if answer.value else "false"
        )
        return answer.value

    def _frame(self, blank: bool) -> str:
        condition = self.condition.blank if blank else self.condition.text
        return f"[Condition]\n{condition}\n[Output Format]\n{FORMAT}"

    def _read(self, reply: str, wary: bool) -> tuple[bool, str]:
        return read_truth(reply, wary, self.condition.text), ""
