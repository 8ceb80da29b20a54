"""`ai.conversations` and `ai.questions` on the async runtime."""

import logging

from ail._concurrency.execution import blocking, revocable
from ail._data.errors import ConfigError
from ail._data.messages import Message
from ail._data.names import check_name
from ail._data.tracebacks import shortened
from ail._question import Question
from ail._runtime.engine import RuntimeEngine


class AsyncArchive:
    """The stored conversations of `user`, who is by default the current context's."""

    def __init__(self, engine: RuntimeEngine) -> None:
        self._engine = engine
        store = engine.require_store()
        self._database, self._logs = store.database, store.logs

    async def read(self, id: str, user: str | None = None) -> list[Message]:
        """The whole transcript, whatever has been compacted or reset. Empty if there is none."""
        owner = self._engine.acting_for(user) or ""
        return await shortened(
            blocking(self._logs.transcript, owner, check_name("id", id), owner=self._database)
        )

    async def delete(self, id: str, user: str | None = None) -> bool:
        """Delete a conversation. False if there was none."""
        owner = self._engine.acting_for(user) or ""
        return await shortened(
            revocable(self._logs.delete, owner, check_name("id", id), owner=self._database)
        )

    async def list(self, user: str | None = None) -> list[str]:
        """The ids, the most recently used first."""
        owner = self._engine.acting_for(user) or ""
        return await shortened(blocking(self._logs.names, owner, owner=self._database))


class AsyncInbox:
    """The questions that durable runs are waiting on, for `user`: by default the context's."""

    def __init__(self, engine: RuntimeEngine) -> None:
        self._engine = engine
        self._database = engine.require_store().database
        from ail._store.questions import Questions

        self._questions = Questions(self._database)

    async def answer(self, id: str, answer: str | bool, user: str | None = None) -> bool:
        """Answer with text, or a bool for `confirm`. False if the user has no such question.

        A run that stopped for it under `wait=False` is carried on first, if its skill is here.
        """
        if not isinstance(answer, str | bool):
            raise ConfigError(f"An answer is a str or a bool, not {type(answer).__name__}.")
        owner = self._engine.acting_for(user) or ""
        was_waiting, run = await shortened(
            revocable(
                self._questions.answer, owner, check_name("id", id), answer, owner=self._database
            )
        )
        if run is not None:
            from ail._durable.skill import AnsweredRun

            try:
                await AnsweredRun(self._engine.require_store(), self._engine, *run).carry_on()
            except Exception:  # the answer stands, and ai.runs.result tries again
                logging.getLogger("ail").exception("The run %s failed after its answer.", run.id)
        return was_waiting

    async def list(self, user: str | None = None) -> list[Question]:
        """The unanswered ones. The oldest is first."""
        owner = self._engine.acting_for(user) or ""
        return await shortened(blocking(self._questions.waiting, owner, owner=self._database))
