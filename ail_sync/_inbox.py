"""`ai.questions` on the sync runtime."""

from ail._data.messages import Question
from ail._runtime.inbox import AsyncInbox
from ail_sync._loop import run


class Inbox:
    """The questions that durable runs are waiting on, for `user`: by default the context's."""

    def __init__(self, inbox: AsyncInbox) -> None:
        self._inbox = inbox

    def answer(self, id: str, answer: str | bool, user: str | None = None) -> bool:
        """Answer with text, or a bool for `confirm`. False if the user has no such question."""
        return run(self._inbox.answer(id, answer, user))

    def list(self, user: str | None = None) -> list[Question]:
        """Each has `id`, `kind` (confirm or ask_user) and `text`. The oldest is first."""
        return run(self._inbox.list(user))
