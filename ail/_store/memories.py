"""Memories in a store."""

import hashlib
import secrets
import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from ail._memory.keywords import terms
from ail._memory.storage import Item, Query, Vector
from ail._store import sketches
from ail._store.database import CONNECTIONS
from ail._store.schema import memories
from ail._store.store import Store

# This many of the nearest sketches are compared exactly. With fewer memories, search is exact.
SHORTLIST = 500
MATCHES_PER_TERM = 200


def _digest(user: str, text: str, size: int) -> str:
    return hashlib.blake2b(
        f"{len(user)}:{user}{text}".encode(errors="surrogatepass"), digest_size=size
    ).hexdigest()


def _tokens(user: str, words: Iterable[str], tags: Iterable[str]) -> str:
    """Words as index tokens. Hashing gives each user entries of their own, and keeps out syntax."""
    return " ".join(_digest(user, word, 8) for word in (*words, *(f"#{tag}" for tag in tags)))


def _item(stored: list[Any]) -> Item:
    return Item(stored[0], stored[1], tuple(stored[2]))


def _embedded(id: int, vector: Vector | None) -> dict[str, Any]:
    if vector is None:
        return {"space": "", "sketch": None, "vector": None}
    values = vector.values
    return {
        "space": vector.space,
        "sketch": sketches.sketch(id, values),
        "vector": sketches.to_bytes(values),
    }


class StoredMemories:
    _max_threads = CONNECTIONS

    def __init__(self, store: Store) -> None:
        self.erase = store.erase  # with all else of the user, in one transaction
        self._database = database = store.database
        self._dialect = database.dialect
        self._insert = (
            self._dialect.insert(memories).on_conflict_do_nothing().returning(memories.c.id)
        )

    @staticmethod
    def _keyed(user: str, key: str) -> sa.ColumnElement[bool]:
        return (memories.c.owner == user) & (memories.c.key_digest == _digest(user, key, 20))

    def save(self, user: str, item: Item, vector: Vector | None) -> None:
        self.save_many(user, [(item, vector)])

    def save_many(self, user: str, entries: Iterable[tuple[Item, Vector | None]]) -> None:
        with self._database.writing(user) as connection:
            for item, vector in entries:
                row = {"owner": user, "key_digest": _digest(user, item.key, 20), "item": item}
                while True:
                    id = time.time_ns() // 1000 << 10 | secrets.randbits(10)  # in order of age
                    if connection.scalar(self._insert, row | {"id": id} | _embedded(id, vector)):
                        break
                    connection.execute(memories.delete().where(self._keyed(user, item.key)))
                tokens = _tokens(user, terms(item.content, singles=True), item.tags)
                connection.execute(sa.text(self._dialect.add_tokens), {"id": id, "tokens": tokens})

    def get(self, user: str, key: str) -> str | None:
        with self._database.reading() as connection:
            stored = connection.scalar(sa.select(memories.c.item).where(self._keyed(user, key)))
        return None if stored is None else _item(stored).content

    def delete(self, user: str, key: str) -> bool:
        with self._database.writing() as connection:
            return connection.execute(memories.delete().where(self._keyed(user, key))).rowcount > 0

    def unembedded(self, user: str, space: str, limit: int) -> list[Item]:
        owned = (
            sa.select(memories.c.item)
            .where(memories.c.owner == user)
            .limit(limit)
            .order_by(memories.c.space)
        )
        with self._database.reading() as connection:
            # Two ranges of the index, since != would read all of it.
            sides = (memories.c.space < space, memories.c.space > space)
            return [
                _item(stored) for side in sides for stored in connection.scalars(owned.where(side))
            ]

    def attach(self, user: str, embedded: list[tuple[Item, Vector]]) -> None:
        with self._database.writing() as connection:
            for item, vector in embedded:
                row = connection.execute(
                    sa.select(memories.c.id, memories.c.item).where(self._keyed(user, item.key))
                ).first()
                if row is not None and _item(row.item) == item:
                    connection.execute(
                        memories.update()
                        .where(memories.c.id == row.id)
                        .values(_embedded(row.id, vector))
                    )

    def candidates(self, user: str, query: Query) -> list[tuple[str, float]]:
        with self._database.reading() as connection:
            matches = self._keyword_matches(connection, user, query)
            others = (
                self._nearest(connection, user, query)
                if query.vector
                else self._newest(connection, user, query)
            )
            ids = list(dict.fromkeys(matches + others))
            scores = dict.fromkeys(ids, 0.0)
            if query.vector:
                embedded = sa.select(memories.c.id, memories.c.space, memories.c.vector).where(
                    memories.c.id.in_(ids)
                )
                rows = [
                    row for row in connection.execute(embedded) if row.space == query.vector.space
                ]
                similarities = sketches.similarities(
                    [row.vector for row in rows], query.vector.values
                )
                scores |= zip((row.id for row in rows), similarities, strict=True)
                ids = list(
                    dict.fromkeys(
                        matches + sorted(others, key=lambda id: -scores[id])[: query.limit]
                    )
                )
            chosen = sa.select(memories.c.id, memories.c.owner, memories.c.item).where(
                memories.c.id.in_(ids)
            )
            # Tokens are hashes, so the owner is checked again on the rows themselves.
            items = {
                row.id: _item(row.item) for row in connection.execute(chosen) if row.owner == user
            }
        return [(items[id].content, scores[id]) for id in ids if id in items]

    def _keyword_matches(self, connection: sa.Connection, user: str, query: Query) -> list[int]:
        """Memories by the rarity of the words that they share, with a bounded read a word."""
        find = sa.text(
            f"{self._dialect.matching} {self._dialect.newest_first} LIMIT {MATCHES_PER_TERM}"
        )
        weights: Counter[int] = Counter()
        together = [query.terms] if len(query.terms) > 1 else []
        for words in [*together, *([term] for term in query.terms)]:
            ids = connection.scalars(find, {"tokens": _tokens(user, words, query.tags)}).all()
            weights.update(dict.fromkeys(ids, len(words) * MATCHES_PER_TERM // max(len(ids), 1)))
        return [id for id, _ in weights.most_common(query.limit)]

    def _among_tagged(self, select: sa.Select[Any], user: str, query: Query) -> sa.Select[Any]:
        select = select.where(memories.c.owner == user)
        if not query.tags:
            return select
        tagged = sa.text(self._dialect.matching).bindparams(tokens=_tokens(user, (), query.tags))
        return select.where(memories.c.id.in_(tagged.columns(id=sa.BigInteger)))

    def _newest(self, connection: sa.Connection, user: str, query: Query) -> list[int]:
        newest = sa.select(memories.c.id).order_by(memories.c.id.desc()).limit(query.limit)
        return list(connection.scalars(self._among_tagged(newest, user, query)))

    def _nearest(self, connection: sa.Connection, user: str, query: Query) -> list[int]:
        assert query.vector is not None
        joined: sa.Select[Any] = sa.select(sa.literal_column(self._dialect.joined_sketches))
        joined = joined.select_from(memories).where(memories.c.space == query.vector.space)
        found = connection.scalar(self._among_tagged(joined, user, query)) or b""
        return sketches.nearest(found, query.vector.values, max(SHORTLIST, query.limit))
