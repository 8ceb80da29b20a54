"""A durable run's question: kept in the store, where any process can answer it."""

import itertools
from typing import Any

from ail._conversation import Conversation
from ail._durable import codec
from ail._durable.journal import IDEMPOTENCY_KEY, Journal
from ail._errors import TimeoutError
from ail._execution import blocking, sleep, to_completion
from ail._messages import Question
from ail._store.questions import Questions
from ail._terminal import TERMINAL

FIRST_POLL_SECONDS = 0.05
LONGEST_POLL_SECONDS = 1.0


async def wait_for_answer(
    conversation: Conversation, journal: Journal, kind: str, text: str
) -> Any:
    database = conversation.engine.require_store()[0]
    questions, place = Questions(database), IDEMPOTENCY_KEY.get() or ""
    id = place + codec.fingerprint(kind, text)[:16]  # an answer holds only for the very same words
    journal.has_asked = True
    await to_completion(
        questions.post,
        conversation.settings.user or "",
        journal.run,
        place,
        Question(id, kind, text),
        owner=database,
    )
    try:
        for polls in itertools.count(1):
            exists, answer = await blocking(questions.answer_to, id, owner=database)
            if not exists:
                raise EOFError("the question has been erased")
            if answer is not None:
                return answer
            if polls == 1 and conversation.settings.ui is None and TERMINAL.is_interactive():
                await TERMINAL.show(f"Waiting for ai.questions.answer({id!r}, ...): {text}")
            await sleep(min(FIRST_POLL_SECONDS * polls, LONGEST_POLL_SECONDS))
    except TimeoutError:
        await to_completion(questions.withdraw, id, owner=database)
        raise
