"""The built-in embedders, for `Runtime(embedder=...)`."""

import os
from collections.abc import Mapping
from typing import Any

from ail._concurrency.after_fork import ProcessLock
from ail._data.errors import require
from ail.agents._http.endpoint import JSON
from ail.agents._providers.openai import connect

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class OpenAIEmbedder:
    """Embeddings from an OpenAI-compatible API. The arguments are those of `OpenAIAgent`."""

    def __init__(
        self,
        model: str,
        base_url: str | None = None,
        api_key: str | None = None,
        *,
        client: Any = None,
        vendor: str | None = None,
        headers: Mapping[str, str] | None = None,
        http_client: object = None,
    ) -> None:
        self._endpoint, known = connect(base_url, api_key, client, vendor, headers, http_client)
        self._model, self._batch = model, known.embedding_batch
        self.name = f"{model}@{self._endpoint.host}"  # a local server answers to any model name

    async def embed(self, texts: list[str]) -> list[list[float]]:
        vectors = []
        for at in range(0, len(texts), self._batch):
            batch = [text or " " for text in texts[at : at + self._batch]]
            payload = {"model": self._model, "input": batch, "encoding_format": "float"}
            vectors += await self._endpoint.request("embeddings", payload, _vectors)
        return vectors

    async def aclose(self) -> None:
        await self._endpoint.aclose()


def _vectors(body: JSON) -> list[list[float]]:
    rows = sorted(body["data"], key=lambda row: row.get("index") or 0)
    return [[float(x) for x in row["embedding"]] for row in rows]


class LocalEmbedder:
    """A sentence-transformers model, from the hub or a folder. It needs the extra `local`.

    The default knows Chinese, English and some fifty other languages.
    """

    def __init__(
        self, model: str | os.PathLike[str] = MULTILINGUAL, *, device: str | None = None
    ) -> None:
        library = require("local", "sentence_transformers")
        self.name = os.fspath(model)
        self._model = library.SentenceTransformer(self.name, device=device)
        self._lock = ProcessLock()  # its tokenizer is not thread-safe

    def embed(self, texts: list[str]) -> list[list[float]]:
        with self._lock:
            return list(self._model.encode(texts, show_progress_bar=False).tolist())
