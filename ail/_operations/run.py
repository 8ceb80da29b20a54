"""Runs an operation in a conversation, and records it there."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from ail._concurrency.execution import outlast
from ail._conversation.attempt import current_attempt
from ail._conversation.conversation import Conversation
from ail._conversation.draft import Draft
from ail._conversation.erasure import under_way
from ail._operations.base import Operation, OperationContext
from ail._operations.compact import summarise, summarise_if_long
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
    path, draft = next_path(), None
    if conversation.records:
        if closing := conversation.engine.closing:
            user = conversation.settings.user
            await outlast([stream for stream, whose in list(closing.items()) if whose == user])
        await conversation.refresh()
        await summarise_if_long(draft := Draft(conversation))
    context = OperationContext(draft.view if draft else conversation, operation)
    context.draft = draft
    if draft and not conversation.is_branch:
        context.make_room = partial(summarise, draft)
    attempt, prompt = current_attempt(), operation.prompt
    if attempt is None or path is None or prompt is None:
        result = await context.perform(path)
    else:
        context.advice = "\n\n".join(
            each.worded(conversation.settings.frames) for each in attempt.advice(path, prompt)
        )
        result = await context.perform(path)
        attempt.wrote(path, prompt, result)
    if draft is None:
        return result, None
    return result, partial(draft.commit, *context.entries, checkpoint=context.reached)
