"""`stream` with `max_steps`: an `act` whose text and tools are shown as they come."""

from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from ail._concurrency.deadline import DEADLINE
from ail._concurrency.execution import current_portal, in_place, outlast, settled
from ail._concurrency.future import Future
from ail._concurrency.iterators import BackgroundIterator, Channel
from ail._conversation.conversation import Conversation
from ail._conversation.erasure import under_way
from ail._data.results import ToolFinished, ToolStarted
from ail._operations.act import Act, Watcher, attach_calls
from ail._operations.next_step import Step
from ail._operations.pieces import AnswerPieces, GrowingValue, UntilCall
from ail._operations.run import perform
from ail._text.prompts import OMITTED
from ail._text.schema import OutputSchema
from ail.agents._base import Emit


def tool_stream(
    conversation: Conversation, prompt: str, type: Any, max_steps: int, values: dict[str, object]
) -> BackgroundIterator[Any]:
    prompt = values.pop("prompt", prompt) if prompt is OMITTED else prompt  # type: ignore[assignment]
    with under_way():
        return _ToolStream(conversation, Act(prompt, max_steps, type, values))


class _Errand:
    """A blocking tool, on its way to the thread of a reader that blocks."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function, self._scopes = function, copy_context()
        self.outcome: Future[Any] = Future()

    def run(self) -> None:
        try:
            self.outcome.set_result(in_place(self._scopes.run, self._function))
        except Exception as error:
            self.outcome.set_exception(error)


class _Passing(Watcher):
    def __init__(self, channel: Channel[Any], target: OutputSchema | None, blocks: bool) -> None:
        self._channel, self._target = channel, target
        if blocks and DEADLINE.get() is None:  # a tool on the reader's thread could not be left
            self.on_readers_thread = self._send_to_reader

    async def _send_to_reader(self, function: Callable[[], Any]) -> Any:
        self._channel.put(errand := _Errand(function))
        await settled(errand.outcome)
        return errand.outcome.result()

    def _put(self, item: object) -> None:
        self.has_passed_text_on = True
        self._channel.put(item)

    def new_reply(self) -> Emit:
        self.has_passed_text_on, self._text = False, UntilCall(self._put)
        shown = (
            self._text
            if self._target is None
            else GrowingValue(self._target, self._put, may_call=True)
        )
        return AnswerPieces(shown.feed).feed

    def begin_round(self, step: Step) -> None:
        if self._target is None:
            self._text.release(step.turns[-1].content, step.was_heard)

    def tell(self, event: ToolStarted | ToolFinished) -> None:
        self._channel.put(event)

    async def finish(self, step: Step) -> None:
        if self._target is None:
            self._text.finish(step.answer, step.was_heard)
        else:
            self._put(step.answer)
        await self._channel.drained()


class _ToolStream(BackgroundIterator[Any]):
    def __init__(self, conversation: Conversation, act: Act) -> None:
        readers: list[bool] = []  # whether the first one blocks

        async def produce(channel: Channel[Any]) -> None:
            act.watcher = _Passing(channel, act.target, readers[0])
            await perform(conversation, act)  # it records as it goes

        super().__init__(produce)
        self.ready = deque()  # an errand must not be taken for an item
        self._conversation, self._readers, self._uses = conversation, readers, act.uses

    async def next(self) -> Any:
        self._readers[:] = self._readers or [current_portal() is not None]
        try:
            while type(item := await super().next()) is _Errand:
                item.run()
        except GeneratorExit:
            raise
        except BaseException as error:
            self.stop()
            if (outcome := self._outcome) is not None:
                await outlast([outcome])  # it records the round that was cut
                if not (outcome.done() and outcome.exception() is error):
                    attach_calls(error, self._uses)
            raise
        return item

    def stop(self, left: bool = False) -> None:
        if self._outcome is not None and not self._outcome.done():
            closing = self._conversation.engine.closing
            closing[self._outcome] = self._conversation.settings.user
            self._outcome.add_done_callback(lambda outcome: closing.pop(outcome, None))
        super().stop(left)

    __del__ = stop
