"""Runs an operation in a conversation, and records it there."""

from functools import partial
from typing import TypeVar

from ail._attempt import current_attempt
from ail._conversation import Conversation
from ail._operations.base import Operation, Turn
from ail._operations.compact import compact_if_long, summarise
from ail._position import next_path
from ail._transcript import Change

T = TypeVar("T")


async def run(conversation: Conversation, operation: Operation[T]) -> T:
    conversation.require_open()
    result, change = await perform(conversation, operation)
    if change is not None:
        await conversation.commit(change)
    return result


async def perform(conversation: Conversation, operation: Operation[T]) -> tuple[T, Change | None]:
    """The result of an operation, and the change that would record it."""
    path = next_path()
    if conversation.records:
        await conversation.refresh()
        await compact_if_long(conversation)
    turn = Turn(conversation, operation)
    if conversation.records and not conversation.is_branch:
        turn.make_room = partial(summarise, conversation)
    attempt, prompt = current_attempt(), operation.prompt
    if attempt is None or path is None or prompt is None:
        result = await turn.perform(path)
    else:
        turn.advice = "\n\n".join(attempt.advice(path, prompt))
        result = await turn.perform(path)
        attempt.wrote(path, prompt, result)
    return result, Change(turn.entries, turn.reached) if turn.entries else None
