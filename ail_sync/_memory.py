"""`ai.memory` on the sync runtime."""

from collections.abc import Iterable
from typing import Any, TypeVar, overload

from ail._memory.api import AsyncMemory
from ail._text.prompts import OMITTED
from ail_sync._loop import run

T = TypeVar("T")


class Memory:
    """Facts that outlast a conversation. Under `context(user=...)` they are that user's alone."""

    def __init__(self, memory: AsyncMemory) -> None:
        self._memory = memory

    def save(self, content: object, key: str = "", tags: Iterable[str] = ()) -> str:
        """Keep `content`, replacing whatever had the same key. Returns the key, made up if none."""
        return run(self._memory.save(content, key, tags))

    @overload
    def get(self, key: str) -> str: ...
    @overload
    def get(self, key: str, default: T) -> str | T: ...
    def get(self, key: str, default: Any = OMITTED) -> Any:
        """What was saved under `key`. Without `default`, a missing key raises a `KeyError`."""
        return run(self._memory.get(key, default))

    def delete(self, key: str) -> bool:
        """Forget what was saved under `key`. False if there was nothing."""
        return run(self._memory.delete(key))

    def search(self, query: str, top_k: int = 5, tags: Iterable[str] = ()) -> list[str]:
        """The `top_k` memories nearest in meaning to `query`, of those that have all the `tags`."""
        return run(self._memory.search(query, top_k, tags))
