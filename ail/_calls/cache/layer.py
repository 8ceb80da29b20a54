"""Answers a model call from the cache, or from an equal call that is in flight."""

import json
import os
import time
from collections.abc import Awaitable
from typing import Any

from ail._calls.call import Call, Handler, known_as
from ail._concurrency.after_fork import in_child
from ail._concurrency.execution import blocking, wait
from ail._concurrency.future import Future
from ail._data.codec import fingerprint
from ail._data.messages import Reply, Usage, reply_from_data, reply_to_data, request_to_data
from ail._scope import SharedBlock, scope

RECENT_TEXTS = 1_024


class Uncached(SharedBlock):
    """A block whose model calls neither read the cache nor write to it."""

    _listed_in = "uncached"


class Served(list[tuple["Cache", str]]):
    """The entries that an operation or a retry block has used."""

    def forget(self) -> None:
        """They led to a failure, so the next try must ask the model."""
        for cache in {cache for cache, _ in self}:
            cache.file.forget(key for owner, key in self if owner is cache)


def cached(call: Call, proceed: Handler) -> Awaitable[Any]:
    cache: Cache | None = call.settings.cache
    if cache is None or call.kind != "model" or scope().uncached:
        return proceed(call)
    makeup = call.settings.agent._makeup()
    return proceed(call) if makeup is None else cache.answer(call, proceed, makeup)


class Cache:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        from ail._calls.cache.file import CacheFile

        self.file = CacheFile(location)
        self._in_flight: dict[str, Future[None]] = {}
        self._recent: dict[int, str] = {}  # keys, by the hash of the reply's text
        in_child(self, lambda cache: cache._in_flight.clear())

    async def answer(self, call: Call, proceed: Handler, makeup: object) -> Reply:
        keys, now = _keys(call, makeup), scope()
        for served in now.served:
            served += [(self, key) for key in keys]
        key, flight = keys[0], Future[None]()
        readable = [] if now.journal is not None and now.journal.doubts_replies else keys
        try:
            while not (entry := self.file.get(readable)):
                if (leader := self._in_flight.setdefault(key, flight)) is flight:
                    entry = self.file.get(readable)  # one may just have landed
                    break
                await wait(leader)
            reply = _replay(call, entry) if entry else await self._pay(call, proceed, keys)
        finally:
            if self._in_flight.get(key) is flight:
                del self._in_flight[key]
                flight.set_result(None)
        if len(self._recent) > RECENT_TEXTS:
            self._recent = {}
        self._recent[hash((call.user, reply.text.strip()))] = key
        return reply

    async def _pay(self, call: Call, proceed: Handler, keys: list[str]) -> Reply:
        began = time.time() - (time.monotonic() - (scope().began or time.monotonic()))
        reply: Reply = await proceed(call)
        if reply.finish != "refusal":
            entry: dict[str, Any] = {"reply": reply_to_data(reply)}
            if (learnt := call.settings.agent._learnt_of(call.request.model)) is not None:
                entry["learnt"] = sorted(learnt)
            kept = keys if reply.finish == "stop" and not reply.logprobs else keys[:1]
            await blocking(
                self.file.put, kept, json.dumps(entry), call.user, began, owner=self.file
            )
        return reply

    def reject(self, user: str | None, text: str) -> None:
        """Forget a recent reply that `validate` refused, or a user's own loop would never end."""
        if key := self._recent.pop(hash((user, text.strip())), None):
            self.file.forget([key])


def _keys(call: Call, makeup: object) -> list[str]:
    """The call's key and, if it wants probabilities, that of the same call without them.

    An agent that gets none asks plainly from then on, so either reply stands for the other.
    """
    request, attempt = call.request, scope().attempt
    repeats: list[int] = []
    while attempt is not None:
        repeats, attempt = [attempt.repeats, *repeats], attempt.outer
    repeats += (-1, *call.repeats) if any(call.repeats) else ()
    rest = call.user, makeup, request.max_tokens, request.draw, any(repeats) and repeats
    forms = [request_to_data(request)]
    if request.choices and request.prefill is None:
        forms.append({name: value for name, value in forms[0].items() if name != "choices"})
    return [fingerprint(known_as(call, fingerprint(form)), rest) for form in forms]


def _replay(call: Call, text: str) -> Reply:
    entry, agent, model = json.loads(text), call.settings.agent, call.request.model
    # It then asks as it did when it paid, so that those requests are found too.
    if "learnt" in entry and agent._learnt_of(model) is None:
        agent._learn(model, frozenset(entry["learnt"]))
    reply = reply_from_data(entry["reply"])
    reply.usage, reply.from_cache = Usage(), True
    if call.emit is not None and reply.text:
        call.emit(reply.text)
    return reply
