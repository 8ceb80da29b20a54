"""`judge`: true or false."""

from ail._data.wording import say
from ail._operations.base import Operation, OperationContext
from ail._operations.decision import YesOrNo, decide
from ail._operations.events import Decided, emit
from ail._text.prompts import instruction
from ail._text.verdicts import read_truth


class Judge(Operation[bool]):
    name = "judge"
    role = "judge_role"

    def __init__(self, condition: str, values: dict[str, object]) -> None:
        self.condition = instruction("condition", condition, values)
        self.attachments = self.condition.attachments

    def example_answer(self, given: object, answer: object) -> str | None:
        return ("true" if answer else "false") if type(answer) is bool else None

    async def perform(self, context: OperationContext) -> bool:
        labels, format = ("true", "false"), say("judge_format")
        query = YesOrNo(self.condition, "", labels, self._inputs, format, self._read)
        answer = await decide(context, query)
        emit(Decided(self.name, query, answer, answer.value))
        context.record_note(self._inputs(), "true" if answer.value else "false")
        return answer.value

    def _inputs(self) -> str:
        return f"[{say('condition_header')}]\n{self.condition.text}"

    def _read(self, reply: str, wary: bool) -> tuple[bool, str]:
        return read_truth(reply, wary, self.condition.text), ""
