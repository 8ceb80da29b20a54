"""`ai.conversations` on the async runtime."""

from ail._concurrency.execution import blocking, revocable
from ail._data.messages import Message
from ail._data.names import check_name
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
        return await blocking(
            self._logs.transcript, owner, check_name("id", id), owner=self._database
        )

    async def delete(self, id: str, user: str | None = None) -> bool:
        """Delete a conversation. False if there was none."""
        owner = self._engine.acting_for(user) or ""
        return await revocable(self._logs.delete, owner, check_name("id", id), owner=self._database)

    async def list(self, user: str | None = None) -> list[str]:
        """The ids, the most recently used first."""
        owner = self._engine.acting_for(user) or ""
        return await blocking(self._logs.names, owner, owner=self._database)
