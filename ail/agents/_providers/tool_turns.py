"""Makes the tool turns of a history fit the API that they go to, whoever wrote them.

A turn's form depends only on the turns before it, so a provider's cache of the prefix holds.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import NoReturn

from ail._data.messages import Message, ToolCall
from ail._data.wording import say

USUAL_ID = r"[a-zA-Z0-9_-]{1,40}"
STRICTEST_ID = r"[a-zA-Z0-9]{9}"  # Mistral's


def fitted(messages: Sequence[Message], origin: str, form: str, ids: str) -> list[Message]:
    """The messages with calls that the API takes, and results that are not empty.

    A turn keeps its `native`, its ids and its names only if it came from `origin` and has the key
    `form`. Any other call has an id that matches `ids`, and that no earlier call has.
    """
    turns: list[Message] = []
    taken: set[str] = set()
    renamed: dict[str, str] = {}
    for message in messages:
        if message.role == "tool":
            message = message._replace(
                content=message.content if message.content.strip() else say("empty_turn"),
                tool_call_id=renamed.get(message.tool_call_id, message.tool_call_id),
            )
        elif message.tool_calls:
            native, calls, renamed = message.native or {}, [], {}
            is_own = form in native and native.get("origin", origin) == origin
            for old in message.tool_calls:
                call = old if is_own else _renamed(old, ids, taken)
                calls.append(call._replace(arguments=as_object(call.arguments)))
                renamed[old.id] = call.id
                taken.add(call.id)
            message = message._replace(tool_calls=tuple(calls), native=native if is_own else None)
        turns.append(message)
    return turns


def _renamed(call: ToolCall, ids: str, taken: set[str]) -> ToolCall:
    call_id = call.id
    while call_id in taken or not re.fullmatch(ids, call_id):
        call_id = digest_of(f"{call_id} {len(taken)}")[:9]
    return call._replace(id=call_id, name=re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:64] or "_")


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def as_object(arguments: str) -> str:
    """The arguments as a JSON object, since servers parse those of past calls too."""
    try:
        if isinstance(_DECODER.decode(arguments), dict):
            return arguments
    except (ValueError, RecursionError):
        pass
    return json.dumps({"arguments": arguments} if arguments.strip() else {}, ensure_ascii=False)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_refuse)


def bridged(messages: Sequence[Message]) -> list[Message]:
    """With an assistant turn wherever a user's follows a tool's, as Mistral's models need."""
    turns: list[Message] = []
    for message in messages:
        if message.role == "user" and turns and turns[-1].role == "tool":
            turns.append(Message("assistant", say("tool_noted")))
        turns.append(message)
    return turns
