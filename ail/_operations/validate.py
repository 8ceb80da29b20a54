"""`validate`: passes, or raises with the reason."""

from contextlib import suppress

from ail._data.errors import UnreadableError, ValidationError
from ail._data.proxy import resolved
from ail._operations.base import Operation, OperationContext
from ail._operations.decision import YesOrNo, decide
from ail._operations.events import Decided, emit
from ail._text.prompts import BLANK, data, instruction, sections
from ail._text.text import short_answer
from ail._text.verdicts import read_outcome

FORMAT = "Line 1: pass or fail\nLine 2: one-sentence reason (required on fail)"
WHY = "The content fails the condition. Say why, in one short sentence."
REASON_TOKENS = 80


class Validate(Operation[None]):
    name = "validate"
    role = "You are a strict content validator."

    def __init__(self, content: object, condition: str, values: dict[str, object]) -> None:
        self.given = resolved(content)
        self.condition = instruction("condition", condition, values)
        self.content = data(content, self.condition.attachments)
        self.attachments = self.content.attachments

    async def perform(self, context: OperationContext) -> None:
        content = self.content.text or '""'
        query = YesOrNo(self.condition, content, ("pass", "fail"), self._frame, read_outcome)
        answer = await decide(context, query)
        emit(Decided(self.name, query, answer, answer.value))
        if answer.value:
            return context.record_note(self._inputs(False), "pass")
        reason = await self._explanation(context) if answer.reason is None else answer.reason
        unmet = f"The content does not meet the condition: {self.condition.text}"
        raise ValidationError(reason or unmet, self.given)

    def _inputs(self, blank: bool) -> str:
        content = BLANK if blank else self.content.text or '""'
        return sections(("Content", content), ("Condition", self.condition.text))

    def _frame(self, blank: bool) -> str:
        return f"{self._inputs(blank)}\n[Output Format]\n{FORMAT}"

    async def _explanation(self, context: OperationContext) -> str:
        """The reason for a verdict that came with none. Empty if the model has no clear one."""
        request = context.request(
            f"{self._inputs(False)}\n[Output Format]\n{WHY}", max_tokens=REASON_TOKENS
        )
        reply = await context.send(request)
        try:
            text = short_answer(reply.text) if reply.finish == "stop" else ""
        except UnreadableError:
            return ""
        with suppress(UnreadableError):
            passed, reason = read_outcome(text, False)
            return "" if passed else reason
        return text
