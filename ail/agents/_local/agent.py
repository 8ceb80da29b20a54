"""The agent for a model that runs in this process."""

import os
import threading
from collections.abc import Callable
from functools import partial

from ail._concurrency.after_fork import ProcessLock
from ail._concurrency.execution import blocking
from ail._concurrency.fair_lock import FairLock
from ail._data.errors import require
from ail._data.messages import Generation, Reply, Request
from ail.agents._base import Emit, StreamingAgent

MAX_TOKENS = 512


class LocalAgent(StreamingAgent):
    """A chat model run by transformers. It needs the extra `local`, and no key or server.

    The model is downloaded and loaded at once. It serves one call at a time, and reuses what it
    computed for the start of recent prompts.

    Args:
        model: a name on the Hugging Face hub, or a folder.
        temperature: the default, 0, gives the likeliest reply.
        max_tokens: the longest reply. The default is 512.
        device: a torch device. The default is the accelerator if there is one.
    """

    _drivable = True
    provider = "transformers"

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        temperature: float | None = None,
        max_tokens: int | None = None,
        device: str | None = None,
    ) -> None:
        self._generation = Generation(temperature, max_tokens).checked()
        require("local", "torch", "transformers", "llguidance")
        from ail.agents._local.transformer import Transformer

        self.model = os.fspath(model)
        self._transformer = Transformer(self.model, device)
        self.features = frozenset({"schema", "logprobs", "usage", "temperature", "max_tokens"})
        if self._transformer.can_rewind:
            self.features |= {"scoring"}
        self._gate = FairLock()
        self._computing = ProcessLock()  # held by an abandoned call until its next token

    async def complete_streaming(self, request: Request, emit: Emit | None) -> Reply:
        if request.prefill is not None:
            return await self._run(self._transformer.score, request)
        if request.choices:
            return await self._run(self._transformer.first_token, request)
        temperature, limit, _ = self._generation_for(request)
        generate = partial(
            self._transformer.generate,
            temperature=temperature or float(request.sample),
            limit=limit or MAX_TOKENS,
            emit=emit,
        )
        return await self._run(generate, request)

    async def _run(
        self, work: Callable[[Request, threading.Event], Reply], request: Request
    ) -> Reply:
        abandoned = threading.Event()

        def compute() -> Reply:
            with self._computing:
                return work(request, abandoned)

        try:
            async with self._gate:
                reply = await blocking(compute, owner=self)
        finally:
            abandoned.set()
        reply.model = self.model
        return reply
