"""`validate`: passes, or raises with the reason."""

from contextlib import suppress

from ail._data.errors import UnreadableError, ValidationError
from ail._data.proxy import resolved
from ail._data.wording import say
from ail._operations.base import Operation, OperationContext
from ail._operations.decision import YesOrNo, decide
from ail._operations.events import Decided, emit
from ail._text.examples import left_out
from ail._text.prompts import data, instruction, sections, with_format
from ail._text.text import short_answer
from ail._text.verdicts import read_outcome

REASON_TOKENS = 80


class Validate(Operation[None]):
    name = "validate"
    role = "validate_role"

    def __init__(self, content: object, condition: str, values: dict[str, object]) -> None:
        self.given = resolved(content)
        self.condition = instruction("condition", condition, values, has_data=True)
        self.content = data(content, self.condition.attachments)
        self.attachments = self.content.attachments

    def example_answer(self, given: object, answer: object) -> str | None:
        return ("pass" if answer else "fail") if type(answer) is bool else None

    async def perform(self, context: OperationContext) -> None:
        content = self.content.text or '""'
        labels, format = ("pass", "fail"), say("validate_format")
        query = YesOrNo(self.condition, content, labels, self._inputs, format, read_outcome)
        answer = await decide(context, query)
        emit(Decided(self.name, query, answer, answer.value))
        if answer.value:
            return context.record_note(self._inputs(), "pass")
        reason = await self._explanation(context) if answer.reason is None else answer.reason
        unmet = say("unmet", condition=self.condition.text)
        raise ValidationError(reason or unmet, self.given)

    def _inputs(self) -> str:
        return sections(content=self.content.text or '""', condition=self.condition.text)

    async def _explanation(self, context: OperationContext) -> str:
        """The reason for a verdict that came with none. Empty if the model has no clear one."""
        if context.supports("no_text"):
            return ""
        # Any other model may think first, and so be cut off before it has said anything.
        answers_at_once = context.supports("logprobs") or context.supports("scoring")
        request = context.request(
            with_format(self._inputs(), say("explain_format")),
            form=left_out,
            max_tokens=REASON_TOKENS if answers_at_once else None,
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
