"""A durable run's question: kept in the store, where any process can answer it."""

import itertools
import time
from typing import Any

from ail._calls.journal import Journal, idempotency_key
from ail._concurrency.deadline import DEADLINE
from ail._concurrency.execution import blocking, sleep, wait
from ail._conversation.conversation import Conversation
from ail._conversation.terminal import TERMINAL
from ail._data import codec
from ail._question import Question
from ail._scope import scope
from ail._store.questions import Questions, withdraw
from ail._store.store import Store
from ail._text.prompts import jsonable

FIRST_POLL_SECONDS = 0.05
LONGEST_POLL_SECONDS = 1.0
# How long a run that is to stop at a question lets its other tools finish.
PAUSE_PATIENCE_SECONDS = 30.0


async def wait_for_answer(
    store: Store,
    conversation: Conversation,
    kind: str,
    text: str,
    tool: str | None = None,
    args: dict[str, Any] | None = None,
) -> Any:
    journal: Journal = scope().journal
    database, lease = store.database, journal.lease
    questions, place = Questions(database), idempotency_key() or ""
    id = place + codec.fingerprint(kind, text)[:16]  # an answer holds only for the very same words
    journal.has_asked, settings = True, conversation.settings
    question = Question(id, kind, text)
    question.tool, question.args = tool, jsonable(args, [])
    question.run, question.conversation = lease.id, settings.stored_id
    patience = time.monotonic() + PAUSE_PATIENCE_SECONDS

    def post(connection: Any) -> None:
        lease.require_wanted(connection)
        questions.post(connection, settings.user or "", place, question, settings.wait)

    try:
        await wait(lease.submit(post))
        for polls in itertools.count(1):
            exists, answer = await blocking(questions.answer_to, id, owner=database)
            if not exists or lease.has_ended:
                await wait(lease.submit(lease.require_wanted))
                raise EOFError("the question has been withdrawn")
            if answer is not None:
                return answer
            if not settings.wait:
                journal.pause.begin(question, is_overdue=time.monotonic() > patience)
            elif polls == 1 and settings.ui is None and TERMINAL.is_interactive():
                await TERMINAL.show(f"Waiting for ai.questions.answer({id!r}, ...): {text}")
            await sleep(min(FIRST_POLL_SECONDS * polls, LONGEST_POLL_SECONDS))
    finally:
        # After the caller's timeout it stays, since the same call will want its answer.
        deadline = DEADLINE.get()
        if deadline is not None and deadline is not journal.deadline and deadline.remaining <= 0:
            lease.submit(lambda connection: withdraw(connection, lease.id, id))
