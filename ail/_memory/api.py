"""`ai.memory` on the async runtime."""

import os
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any, TypeVar, overload

from ail._calls.call import Call
from ail._calls.chain import make
from ail._conversation.conversation import Conversation
from ail._conversation.erasure import under_way
from ail._data.errors import ConfigError, MissingKeyError
from ail._data.tracebacks import shortened
from ail._memory.agents_own import AgentsOwnMemory
from ail._memory.search import KeptMemory
from ail._memory.storage import Item
from ail._text.prompts import OMITTED, render

T = TypeVar("T")


class AsyncMemory:
    """Facts that outlast a conversation. Under `context(user=...)` they are that user's alone."""

    def __init__(
        self, conversation: Callable[[], Conversation], memory: KeptMemory | AgentsOwnMemory
    ) -> None:
        self._memory = memory
        self._conversation = conversation

    async def save(self, content: object, key: str = "", tags: Iterable[str] = ()) -> str:
        """Keep `content`, replacing whatever had the same key. Returns the key, made up if none."""
        conversation = self._checked()
        memory = self._memory
        item = Item(_key(key), render(content), _tags(tags))

        async def save() -> str:
            named = item.key or isinstance(memory, AgentsOwnMemory)
            keyed = item if named else item._replace(key=os.urandom(12).hex())
            await memory.save(conversation.settings.user, keyed)
            return keyed.key

        with under_way():
            return await _call(conversation, "save", item, save)

    @overload
    async def get(self, key: str) -> str: ...
    @overload
    async def get(self, key: str, default: T) -> str | T: ...
    async def get(self, key: str, default: Any = OMITTED) -> Any:
        """What was saved under `key`. Without `default`, a missing key raises a `KeyError`."""
        conversation = self._checked()
        content = await _call(
            conversation,
            "get",
            key,
            partial(self._memory.get, conversation.settings.user, _key(key)),
        )
        if content is None and default is OMITTED:
            raise MissingKeyError(
                f"No memory has the key {key!r}. Pass default= if that is expected."
            )
        return default if content is None else content

    async def delete(self, key: str) -> bool:
        """Forget what was saved under `key`. False if there was nothing."""
        conversation = self._checked()
        delete = partial(self._memory.delete, conversation.settings.user, _key(key))
        return await _call(conversation, "delete", key, delete)

    async def search(self, query: str, top_k: int = 5, tags: Iterable[str] = ()) -> list[str]:
        """The `top_k` memories nearest in meaning to `query`, of those that have all the `tags`."""
        if type(top_k) is not int or top_k < 0:
            raise ConfigError(f"top_k must be a whole number, not {top_k!r}.")
        conversation = self._checked()
        search = partial(self._memory.search, conversation, render(query), top_k, _tags(tags))
        return await _call(conversation, "search", query, search) if top_k else []

    def _checked(self) -> Conversation:
        conversation = self._conversation()
        conversation.require_open()
        if conversation.settings.user is None and conversation.engine.has_served_a_user:
            raise ConfigError(
                "This runtime serves users, and this memory call is outside any user's context. A "
                "new thread inherits none: open ai.context(user=...) in it. For shared memories, "
                'use a name of their own, such as user="shared".'
            )
        return conversation


def _call(
    conversation: Conversation, name: str, inputs: object, action: Callable[[], Awaitable[T]]
) -> Awaitable[T]:
    return shortened(make(Call("memory", name, inputs, conversation.settings, lambda _: action())))


def _key(key: object) -> str:
    if not isinstance(key, str):
        raise ConfigError(f"A memory key must be a string, not {key!r}.")
    return key


def _tags(tags: Iterable[str] | None) -> tuple[str, ...]:
    return (tags,) if isinstance(tags, str) else tuple(dict.fromkeys(map(str, tags or ())))
