"""Runs an operation in a conversation, and records it there."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from ail._attempt import current_attempt
from ail._conversation import Conversation
from ail._erasure import BEGAN, UnderWay
from ail._operations.base import Operation, Turn
from ail._operations.compact import Compaction
from ail._position import next_path
from ail._transcript import Change

T = TypeVar("T")


async def run(conversation: Conversation, operation: Operation[T]) -> T:
    conversation.require_open()
    if conversation.settings.user is not None and BEGAN.get() is None:
        with UnderWay():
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
    turn = Turn(compaction.view if compaction else conversation, operation)
    if compaction and not conversation.is_branch:
        turn.make_room = compaction.summarise
    attempt, prompt = current_attempt(), operation.prompt
    if attempt is None or path is None or prompt is None:
        result = await turn.perform(path)
    else:
        turn.advice = "\n\n".join(attempt.advice(path, prompt))
        result = await turn.perform(path)
        attempt.wrote(path, prompt, result)
    if compaction is None:
        return result, None
    change = Change(turn.entries, turn.reached) if turn.entries else None
    return result, partial(compaction.commit, change)
