"""Texts as vectors: by the runtime's embedder or, with none, by their spelling."""

import io
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ail._concurrency.execution import blocking, invoke
from ail._data.codec import fingerprint
from ail._data.errors import AgentError
from ail._learn.lesson import write_whole
from ail._memory.search import Embedder
from ail._text.text import half_width
from ail.agents._base import guarded

Array = NDArray[np.float64]
BATCH = 256
EMBEDDED_CHARS = 4_000
SPELLING_SIZE = 1_024


class _Spelling:
    name = "spelling"

    def embed(self, texts: list[str]) -> list[list[float]]:
        rows = np.zeros((len(texts), SPELLING_SIZE))
        for row, text in zip(rows, texts, strict=True):
            padded = f" {text.casefold()} ".encode(errors="replace")
            row[[zlib.crc32(padded[at : at + 4]) % SPELLING_SIZE for at in range(len(padded))]] = 1
        return list(rows)


class Vectors:
    def __init__(self, embedder: Embedder | None, folder: Path) -> None:
        self._embedder = embedder or _Spelling()
        self.name, self._folder = self._embedder.name, folder / ".vectors"

    async def of(self, texts: list[str]) -> Array:
        texts = [" ".join(half_width(text[:EMBEDDED_CHARS]).split()) or "-" for text in texts]
        rows: list[object] = []
        for at in range(0, len(texts), BATCH):
            batch = texts[at : at + BATCH]
            rows += list(await guarded(invoke(self._embedder.embed, batch, owner=self._embedder)))
        with suppress(TypeError, ValueError):
            vectors = np.array(rows, np.float32).astype(np.float64)
            if vectors.ndim == 2 and len(vectors) == len(texts) and np.isfinite(vectors).all():
                return vectors
        raise AgentError("The embedder must return one vector of finite numbers for each text.")

    async def of_examples(self, owner: str, texts: list[str], keeps: bool) -> Array:
        """Like `of`. What is kept spares a later process the work, and may be deleted."""
        path = self._folder / f"{owner}.{fingerprint(self.name, texts)}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(await blocking(np.load, path), np.float64)
        vectors = await self.of(texts)
        if keeps:
            await blocking(self._keep, owner, path, vectors)
        return vectors

    def _keep(self, owner: str, path: Path, vectors: Array) -> None:
        for old in self._folder.glob(f"{owner}.*"):
            old.unlink(missing_ok=True)
        np.save(content := io.BytesIO(), vectors.astype(np.float32))
        write_whole(path, content.getvalue())
        write_whole(self._folder / ".gitignore", b"*\n")
