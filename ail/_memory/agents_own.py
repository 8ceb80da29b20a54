"""Memory that the agent keeps, through `memory_save`, `memory_get` and `memory_search`."""

import inspect
from functools import partial
from typing import Any

from ail._concurrency.execution import invoke
from ail._conversation.conversation import Conversation
from ail._conversation.erasure import Erasures, erased_error
from ail._data.errors import ConfigError
from ail._memory.storage import Item
from ail.agents._base import ChatAgent, guarded
from ail.agents._plain import has
from ail.agents._stateful import LockedAgent

METHODS = ("memory_save", "memory_get", "memory_search")


class AgentsOwnMemory:
    def __init__(self, agent: object, wrapped: ChatAgent) -> None:
        self._agent = agent
        self._wrapped = wrapped
        self._erasures = Erasures()

    async def save(self, user: str | None, item: Item) -> None:
        if self._erasures.overtook(user):
            raise erased_error()
        await self._call("memory_save", user, item.content, key=item.key, tags=list(item.tags))
        if user is not None and self._erasures.overtook(user):
            await self.erase(user)
            raise erased_error()

    async def get(self, user: str | None, key: str) -> str | None:
        content: str | None = await self._call("memory_get", user, key)
        return content

    async def delete(self, user: str | None, key: str) -> bool:
        return await self._call("memory_delete", user, key) not in (None, False)

    async def erase(self, user: str) -> None:
        self._erasures.note(user)
        if not has(self._agent, "memory_erase"):
            raise ConfigError(
                "All else of this user is erased, but not the memories that the agent keeps. "
                "Give it memory_erase(user)."
            )
        await self._call("memory_erase", user)

    async def search(
        self, conversation: Conversation, text: str, top_k: int, tags: tuple[str, ...]
    ) -> list[str]:
        options = {"tags": list(tags)} if tags else {}
        user = conversation.settings.user
        return list(await self._call("memory_search", user, text, top_k=top_k, **options))

    async def _call(self, name: str, user: str | None, *args: object, **options: object) -> Any:
        method = getattr(self._agent, name, None)
        if method is None:
            raise ConfigError(f"The agent keeps its own memory, and has no {name}.")
        if user is not None:
            # **kwargs will not do: it could swallow the user and share one memory among all.
            if "user" not in inspect.signature(method).parameters:
                raise ConfigError(
                    f"The agent's {name} has no `user` parameter, so users would share one memory. "
                    "Add it, and keep their memories apart."
                )
            options["user"] = user

        async def job() -> Any:
            try:
                return await invoke(partial(method, *args, **options), owner=self._agent)
            except KeyError:
                if name in ("memory_get", "memory_delete"):
                    return None
                raise

        wrapped = self._wrapped
        return await guarded(wrapped.alone(job) if isinstance(wrapped, LockedAgent) else job())
