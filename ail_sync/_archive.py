"""`ai.conversations` on the sync runtime."""

from ail._data.messages import Message
from ail._runtime.archive import AsyncArchive
from ail_sync._loop import run


class Archive:
    """The stored conversations of `user`, who is by default the current context's."""

    def __init__(self, archive: AsyncArchive) -> None:
        self._archive = archive

    def read(self, id: str, user: str | None = None) -> list[Message]:
        """The whole transcript, whatever has been compacted or reset. Empty if there is none."""
        return run(self._archive.read(id, user))

    def delete(self, id: str, user: str | None = None) -> bool:
        """Delete a conversation. False if there was none."""
        return run(self._archive.delete(id, user))

    def list(self, user: str | None = None) -> list[str]:
        """The ids, the most recently used first."""
        return run(self._archive.list(user))
