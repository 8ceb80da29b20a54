"""Shows a small model examples as earlier turns, in the same frame as its question."""

from collections.abc import Iterable
from dataclasses import replace

from ail._data.messages import Message, Request


def after_turns(request: Request, exchanges: Iterable[tuple[str, str]]) -> Request:
    turns = [m for q, a in exchanges for m in (Message("user", q), Message("assistant", a))]
    return replace(request, turns=(*turns, *request.turns)) if turns else request
