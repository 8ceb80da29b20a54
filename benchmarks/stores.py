"""Wall time of a stored turn and of a memory search: stores.py [POSTGRESQL_URL]"""

import asyncio
import random
import statistics
import sys
import tempfile
import time
import uuid
from array import array

import numpy as np
from scaling import done, instant

import ail
from ail._memory.storage import Item, Vector

DIMENSIONS = 384
WORDS = [f"w{n}" for n in range(20_000)]
FREQUENCIES = np.cumsum([1 / rank for rank in range(1, len(WORDS) + 1)]).tolist()


async def median_ms(call, repeats: int = 30) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        await done(call())
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1e3


async def turn_cost(kind, store: str, turns: int) -> float:
    """What the store adds to one turn of a chat that is opened for it, as a handler would."""
    agent = instant("A short reply.", kind is ail.AsyncRuntime)
    ai, id = kind(agent, store=store), uuid.uuid4().hex
    kept, stored = ai.conversation(), ai.conversation(id=id)
    for n in range(turns):
        for chat in (kept, stored):
            await done(chat.ask(f"Question {n}"))
    return await median_ms(lambda: ai.conversation(id=id).ask("Next")) - await median_ms(
        lambda: kept.ask("Next")
    )


class Lookup:
    """Hands out the vector that the benchmark has chosen, so that no model is timed."""

    name = "lookup"
    vector: np.ndarray

    def embed(self, texts):
        return [self.vector.tolist()]


async def search_cost(store: str, count: int) -> str:
    """One user's memories, with words of Zipf frequencies. Each query is at cosine 0.5 from one."""
    rng, embedder, user = np.random.default_rng(0), Lookup(), uuid.uuid4().hex
    vectors = rng.standard_normal((count, DIMENSIONS), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    texts = [" ".join(random.choices(WORDS, cum_weights=FREQUENCIES, k=12)) for _ in range(count)]
    ai = ail.Runtime(instant("", False), store=store, embedder=embedder)
    entries = (
        (Item(str(n), texts[n]), Vector(f"lookup/{DIMENSIONS}", array("f", vectors[n].tobytes())))
        for n in range(count)
    )
    ai._engine.memory.storage.save_many(user, entries)  # one transaction, to set up quickly
    found = []

    def search() -> None:
        target = random.randrange(count)
        embedder.vector = (
            vectors[target] + rng.standard_normal(DIMENSIONS) * (3 / DIMENSIONS) ** 0.5
        )
        query = " ".join(random.choices(WORDS, cum_weights=FREQUENCIES, k=6))
        found.append(texts[target] in ai.conversation(user=user).memory.search(query))

    return f"{await median_ms(search, 50):.0f} ms, finding {sum(found)} of {len(found)}"


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = sys.argv[1] if sys.argv[1:] else f"{folder}/bench.db"
        for kind in (ail.AsyncRuntime, ail.Runtime):
            for turns in (10, 1_000):
                print(
                    f"{kind.__name__}, after {turns} turns: "
                    f"+{await turn_cost(kind, store, turns):.2f} ms",
                    flush=True,
                )
        for count in (10_000, 100_000):
            print(f"search of {count:,} memories: {await search_cost(store, count)}", flush=True)


asyncio.run(main())
