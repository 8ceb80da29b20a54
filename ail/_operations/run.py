"""Runs an operation in a conversation, and records it there."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from ail._conversation.attempt import current_attempt
from ail._conversation.conversation import Conversation
from ail._conversation.erasure import under_way
from ail._data.transcript import Change
from ail._operations.base import Operation, OperationContext
from ail._operations.compact import Compaction
from ail._scope import next_path, scope

T = TypeVar("T")


async def run(conversation: Conversation, operation: Operation[T]) -> T:
    conversation.require_open()
    if conversation.settings.user is not None and scope().began is None:
        with under_way():
            return await run(conversation, operation)
    result, record = await perform(conversation, operation)
    if record is not None:
        await record()
    return result


async def perform(
    conversation: Conversation, operation: Operation[T]
) -> tuple[T, Callable[[], Awaitable[None]] | None]:
    """The result of an operation, and what records it. Until then the history is as it was."""
    path, compaction = next_path(), None
    if conversation.records:
        await conversation.refresh()
        compaction = Compaction(conversation)
        await compaction.if_long()
    context = OperationContext(compaction.view if compaction else conversation, operation)
    if compaction and not conversation.is_branch:
        context.make_room = compaction.summarise
    attempt, prompt = current_attempt(), operation.prompt
    if attempt is None or path is None or prompt is None:
        result = await context.perform(path)
    else:
        context.advice = "\n\n".join(
            each.worded(conversation.settings.frames) for each in attempt.advice(path, prompt)
        )
        result = await context.perform(path)
        attempt.wrote(path, prompt, result)
    if compaction is None:
        return result, None
    change = Change(context.entries, context.reached) if context.entries else None
    return result, partial(compaction.commit, change)
