"""A conversation that goes on under other settings."""

from ail._calls.settings import Settings
from ail._conversation.conversation import Conversation
from ail._data.messages import Message
from ail._data.transcript import Change, State


class SharedConversation(Conversation):
    """Has settings of its own, and reads and adds to the transcript of `owner`."""

    def __init__(self, owner: Conversation, settings: Settings) -> None:
        self._owner, self.settings, self.closed = owner, settings, False
        self.engine, self.id = owner.engine, owner.id
        self.records, self.is_branch = owner.records, owner.is_branch

    @property
    def state(self) -> State:  # type: ignore[override]
        return self._owner.state

    @property
    def preface(self) -> tuple[Message, ...]:  # type: ignore[override]
        return self._owner.preface

    @property
    def history(self) -> tuple[Message, ...]:
        return self._owner.history

    @property
    def log_id(self) -> str:
        return self._owner.log_id

    async def refresh(self) -> None:
        await self._owner.refresh()

    async def commit(self, change: Change) -> None:
        await self._owner.commit(change)

    async def commit_run(self, run: str, change: Change) -> None:
        await self._owner.commit_run(run, change)

    async def settle(self, changes: list[Change]) -> None:
        await self._owner.settle(changes)
