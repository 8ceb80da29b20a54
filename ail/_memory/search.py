"""Memory that the SDK keeps, and how it is searched."""

import math
from array import array
from collections.abc import Awaitable, Sequence
from typing import Protocol

from ail._concurrency.execution import blocking, invoke, revocable
from ail._conversation.conversation import Conversation
from ail._data.errors import AgentError, ConfigError, ContextOverflowError
from ail._memory.keywords import terms
from ail._memory.storage import Item, MemoryStore, Query, Vector
from ail._operations.run import run
from ail._operations.sort import WINDOW, Sort
from ail._text.prompts import instruction
from ail.agents._base import guarded

CANDIDATES = 50
EMBEDDING_BATCH = 64
SHORTEST_SPLIT = 256  # in characters. A shorter text is not refused for its length.
MAX_QUERY_TERMS = 64
# What holding every word of the query adds to a cosine. It lets a name or a number, which an
# embedder blurs, decide between near misses, while a shared "the" decides nothing.
KEYWORD_WEIGHT = 0.5


class Embedder(Protocol):
    """Turns texts into vectors. `name` must change whenever the vectors would."""

    @property
    def name(self) -> str: ...

    def embed(
        self, texts: list[str], /
    ) -> Sequence[Sequence[float]] | Awaitable[Sequence[Sequence[float]]]: ...


class KeptMemory:
    def __init__(self, storage: MemoryStore, embedder: Embedder | None) -> None:
        if embedder is not None and not (hasattr(embedder, "embed") and hasattr(embedder, "name")):
            raise ConfigError("An embedder needs a `name`, and a method embed(texts) -> vectors.")
        self.storage = storage
        self.embedder = embedder

    async def save(self, user: str | None, item: Item) -> None:
        vectors = await self._embed([item.content])
        vector = vectors[0] if vectors else None
        await revocable(self.storage.save, user or "", item, vector, owner=self.storage)

    async def get(self, user: str | None, key: str) -> str | None:
        return await blocking(self.storage.get, user or "", key, owner=self.storage)

    async def delete(self, user: str | None, key: str) -> bool:
        return await revocable(self.storage.delete, user or "", key, owner=self.storage)

    async def search(
        self, conversation: Conversation, text: str, top_k: int, tags: tuple[str, ...]
    ) -> list[str]:
        user, wanted = conversation.settings.user or "", terms(text)[:MAX_QUERY_TERMS]
        vector = next(iter(await self._embed([text])), None)
        if vector is not None:
            await self._catch_up(user, vector.space)
        limit = max(top_k + 1, CANDIDATES if vector else WINDOW)
        query = Query(wanted, vector, tags, limit)
        found = await blocking(self.storage.candidates, user, query, owner=self.storage)
        if vector is None and len(found) > top_k:
            shortlist = [content for content, _ in found[:limit]]
            return (await _ranked_by_agent(conversation, text, shortlist))[:top_k]

        def score(candidate: tuple[str, float]) -> float:
            held = set(terms(candidate[0], singles=True)).intersection(wanted)
            return candidate[1] + KEYWORD_WEIGHT * (len(held) / max(len(wanted), 1)) ** 2

        return [content for content, _ in sorted(found, key=score, reverse=True)[:top_k]]

    async def _catch_up(self, user: str, space: str) -> None:
        """Embed what was saved under another embedder, or none."""
        storage = self.storage
        while items := await blocking(
            storage.unembedded, user, space, EMBEDDING_BATCH, owner=storage
        ):
            vectors = await self._embed([item.content for item in items])
            if any(vector.space != space for vector in vectors):
                raise AgentError("The embedder returned vectors of different lengths.")
            await revocable(
                storage.attach, user, list(zip(items, vectors, strict=True)), owner=storage
            )

    async def _embed(self, texts: list[str]) -> list[Vector]:
        embedder = self.embedder
        if embedder is None:
            return []
        rows = await _rows(embedder, texts)
        lengths = [math.hypot(*row) for row in rows]
        return [
            Vector(f"{embedder.name}/{len(row)}", array("f", [x / (length or 1) for x in row]))
            for row, length in zip(rows, lengths, strict=True)
        ]


async def _rows(embedder: Embedder, texts: list[str]) -> list[Sequence[float]]:
    """A vector for each text. What is refused is halved: first the batch, and then a long text.

    Servers word their limits in many ways, so the test is whether a smaller request works.
    """
    try:
        rows = list(await guarded(invoke(embedder.embed, texts, owner=embedder)))
    except AgentError as error:
        is_refused = isinstance(error, ContextOverflowError) or error.status in (400, 413, 422)
        if not is_refused or (len(texts) == 1 and len(texts[0]) < SHORTEST_SPLIT):
            raise
    else:
        is_finite = all(len(row) and math.isfinite(math.hypot(*row)) for row in rows)
        if len(rows) != len(texts) or not is_finite:
            raise AgentError("The embedder must return one vector of finite numbers for each text.")
        return rows
    if half := len(texts) // 2:
        return await _rows(embedder, texts[:half]) + await _rows(embedder, texts[half:])
    text, half = texts[0], len(texts[0]) // 2
    parts = await _rows(embedder, [text[:half], text[half:]])
    return [[(a + b) / 2 for a, b in zip(*parts, strict=False)]]


async def _ranked_by_agent(
    conversation: Conversation, query: str, shortlist: list[str]
) -> list[str]:
    hint = conversation.settings.frames.say("memory_task")
    return await run(
        conversation.aside(), Sort(shortlist, instruction("hint", hint, {"query": query}))
    )
