"""`stream`: a reply as it is written."""

from collections.abc import Callable
from typing import Any

from ail._concurrency.iterators import BackgroundIterator, Channel
from ail._conversation.conversation import Conversation
from ail._conversation.erasure import under_way
from ail._data.errors import ParseError, UnreadableError
from ail._data.fencing import fenced
from ail._data.messages import Reply
from ail._operations.act import refuse_as_placeholder
from ail._operations.ask import Ask
from ail._operations.base import OperationContext
from ail._operations.extract import output_sections
from ail._operations.pieces import AnswerPieces, GrowingValue, cut_stream_error
from ail._operations.run import perform
from ail._operations.tool_stream import tool_stream
from ail._text.conform import Source
from ail._text.examples import as_json, in_object
from ail._text.prompts import render
from ail._text.schema import target_of
from ail._text.text import (
    read_text,
)
from ail._text.typed import read_typed


def stream(
    conversation: Conversation,
    prompt: str,
    type: Any,
    max_steps: int | None,
    values: dict[str, object],
) -> BackgroundIterator[Any]:
    conversation.require_open()
    if max_steps is not None:
        refuse_as_placeholder("max_steps", max_steps, prompt)
        return tool_stream(conversation, prompt, type, max_steps, values)
    operation = TextStream(prompt, values) if type is None else ObjectStream(prompt, type, values)

    async def produce(channel: Channel[Any]) -> None:
        operation.put = channel.put
        _, record = await perform(conversation, operation)
        await channel.drained()
        if record is not None:
            await record()

    with under_way():
        return BackgroundIterator(produce)


class TextStream(Ask):
    put: Callable[[Any], None]

    async def perform(self, context: OperationContext) -> str:
        answer = AnswerPieces(self.put)
        reply = await context.send(context.request(self.prompt), answer.feed)
        if reply.finish == "length":
            raise cut_stream_error(reply)
        try:
            text = read_text(reply.text)
        except UnreadableError as error:
            raise ParseError(f"The streamed reply is incomplete: {error}.", reply.text) from None
        answer.finish(text)
        context.reached = reply.checkpoint
        context.record_exchange(self.prompt, text)
        return text


class ObjectStream(TextStream):
    name = "extract"

    def __init__(self, prompt: str, type: Any, values: dict[str, object]) -> None:
        super().__init__(prompt, values)
        self.target = target_of(type)

    def example_answer(self, given: object, answer: object) -> str | None:
        return as_json(answer, self.target, given)

    async def perform(self, context: OperationContext) -> Any:
        target, constrained = self.target, context.supports("schema")
        request = context.request(
            f"{self.prompt}\n{output_sections(target, constrained)}",
            form=in_object if constrained and target.is_wrapped else str,
            schema=target.as_object,
        )
        first = await context.send(request, AnswerPieces(GrowingValue(target, self.put).feed).feed)

        def read(reply: Reply) -> Any:
            return read_typed(reply.text, target, Source("", self.prompt), constrained)

        value = await context.read(request, read, first)
        self.put(value)
        context.record_note(self.prompt, fenced(render(value)))
        return value
