"""Remembers the scores of choices, since decisions score the same blank prompts again and again."""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import replace

from ail._data.messages import Reply, Request, Usage

MAX_SCORES = 20_000


class ScoreCache:
    def __init__(self) -> None:
        self._scores: dict[tuple[bytes, int], float] = {}

    async def score(
        self, request: Request, measure: Callable[[Request], Awaitable[Reply]]
    ) -> Reply:
        """The reply to a scoring request, measuring only the choices not seen with this prompt."""
        chat = [m[:2] for m in request.messages]
        prompt = repr((request.model, request.generation.effort, request.prefill, chat))
        digest = hashlib.sha256(prompt.encode(errors="replace")).digest()
        scores = {choice: self._scores.get((digest, hash(choice))) for choice in request.choices}
        missing = tuple(choice for choice, score in scores.items() if score is None)
        reply = Reply(usage=Usage())
        if missing:
            reply = await measure(replace(request, choices=missing))
            if len(self._scores) > MAX_SCORES:
                self._scores = {}
            for choice, score in zip(missing, reply.logprobs, strict=True):
                scores[choice] = self._scores[digest, hash(choice)] = score
        reply.logprobs = tuple(scores[choice] or 0.0 for choice in request.choices)
        return reply
