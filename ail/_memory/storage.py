"""Where memories are kept: the interface, and the store that lives as long as its runtime."""

import heapq
import operator
from array import array
from collections import Counter
from typing import NamedTuple, Protocol

from ail._concurrency.after_fork import ProcessLock
from ail._conversation.erasure import Erasures, erased_error
from ail._memory.keywords import terms


class Vector(NamedTuple):
    """A unit vector. Those of different `space`s, that is embedders, are never compared."""

    space: str
    values: "array[float]"

    def similarity(self, values: "array[float]") -> float:
        return float(sum(map(operator.mul, self.values, values)))


class Item(NamedTuple):
    key: str
    content: str
    tags: tuple[str, ...] = ()


class Query(NamedTuple):
    terms: list[str]
    vector: Vector | None
    tags: tuple[str, ...]
    limit: int


class MemoryStore(Protocol):
    """Blocking storage. `user` is "" for memories that belong to no user."""

    def save(self, user: str, item: Item, vector: Vector | None) -> None: ...
    def get(self, user: str, key: str) -> str | None: ...
    def delete(self, user: str, key: str) -> bool: ...
    def erase(self, user: str) -> None: ...

    def unembedded(self, user: str, space: str, limit: int) -> list[Item]:
        """Items with no vector in this space."""

    def attach(self, user: str, embedded: list[tuple[Item, Vector]]) -> None:
        """Give items their vectors, unless they have changed meanwhile."""

    def candidates(self, user: str, query: Query) -> list[tuple[str, float]]:
        """Keyword matches, then the nearest or else the newest items, each with its similarity."""


class _Entry(NamedTuple):
    item: Item
    terms: frozenset[str]
    vector: Vector | None


class RuntimeMemories:
    def __init__(self) -> None:
        self._users: dict[str, dict[str, _Entry]] = {}
        self._lock = ProcessLock()
        self._erasures = Erasures()

    def save(self, user: str, item: Item, vector: Vector | None) -> None:
        entry = _Entry(item, frozenset(terms(item.content, singles=True)), vector)
        with self._lock:
            if self._erasures.overtook(user):
                raise erased_error()
            entries = self._users.setdefault(user, {})
            entries.pop(item.key, None)
            entries[item.key] = entry

    def get(self, user: str, key: str) -> str | None:
        entry = self._users.get(user, {}).get(key)
        return None if entry is None else entry.item.content

    def delete(self, user: str, key: str) -> bool:
        with self._lock:
            return self._users.get(user, {}).pop(key, None) is not None

    def erase(self, user: str) -> None:
        with self._lock:
            self._users.pop(user, None)
            self._erasures.note(user)

    def unembedded(self, user: str, space: str, limit: int) -> list[Item]:
        return []  # a runtime has one embedder for life

    def attach(self, user: str, embedded: list[tuple[Item, Vector]]) -> None:
        pass

    def candidates(self, user: str, query: Query) -> list[tuple[str, float]]:
        with self._lock:
            entries = list(reversed(self._users.get(user, {}).values()))
        if query.tags:
            entries = [entry for entry in entries if set(query.tags) <= set(entry.item.tags)]
        wanted = frozenset(query.terms)
        shared = {at: hits for at, entry in enumerate(entries) if (hits := entry.terms & wanted)}
        counts = Counter(term for hits in shared.values() for term in hits)
        matches = heapq.nlargest(
            query.limit, shared, lambda at: sum(1 / counts[t] for t in shared[at])
        )
        vector = query.vector
        scores = [
            vector.similarity(e.vector.values) if vector and e.vector else 0.0 for e in entries
        ]
        nearest = heapq.nlargest(query.limit, range(len(entries)), scores.__getitem__)
        return [(entries[at].item.content, scores[at]) for at in dict.fromkeys(matches + nearest)]
