"""Transcripts as OpenAI-style messages, in and out."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from ail._data.errors import ConfigError
from ail._data.media import Image, is_url
from ail._data.messages import Attachment, Message, ToolCall, as_chat
from ail._data.wording import Frames

JSON = dict[str, Any]


def data_url(file: Attachment) -> str:
    return file.data if file.is_url else f"data:{file.media_type};base64,{file.data}"


def message_to_openai(message: Message) -> JSON:
    role, content, files, calls, call_id, _ = message
    if calls:
        return {
            "role": role,
            "content": content or None,
            "tool_calls": [*map(call_to_openai, calls)],
        }
    if role == "tool":
        return {"role": role, "tool_call_id": call_id, "content": content}
    if files:
        return {"role": role, "content": [*map(_part_of, files), {"type": "text", "text": content}]}
    return {"role": role, "content": content}


def call_to_openai(call: ToolCall) -> JSON:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def _part_of(file: Attachment) -> JSON:
    if file.media_type == "application/pdf":
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": data_url(file)}}
    return {"type": "image_url", "image_url": {"url": data_url(file)}}


def files_after_results(chat: Iterable[Message], frames: Frames) -> list[Message]:
    """A tool turn holds only text here, so each round's files follow it in a user turn."""
    turns: list[Message] = []
    for is_result, group in groupby(chat, lambda each: each.role == "tool"):
        turns += (run := list(group))
        if is_result and (files := tuple(file for each in run for file in each.attachments)):
            turns.append(Message("user", frames.say("tool_files"), files))
    return turns


def to_openai(system: str | None, entries: tuple[Message, ...], frames: Frames) -> list[JSON]:
    """Notes that no user turn follows yet make a last one of their own."""
    *chat, last = as_chat((*entries, Message("user", "")), frames)
    chat += [last._replace(content=last.content.rstrip())] if last.content else []
    chat = files_after_results(chat, frames)
    return [
        message_to_openai(each) for each in [Message("system", system or "")][: bool(system)] + chat
    ]


def from_openai(messages: Iterable[Any]) -> tuple[str, tuple[Message, ...]]:
    """The system text and the transcript. Raises ConfigError for what a provider would refuse."""
    if isinstance(messages, str | Mapping) or not isinstance(messages, Iterable):
        raise ConfigError('`history` is a list such as [{"role": "user", "content": "Hello"}].')
    read: list[Message] = []
    unanswered: list[str] = []
    for at, given in enumerate(messages):
        try:
            message = given if isinstance(given, Message) else _message_from(given)
            if message.role == "tool" and message.tool_call_id not in unanswered:
                raise ValueError("its `tool_call_id` answers no call of the turn before it")
            if message.role == "tool":
                unanswered.remove(message.tool_call_id)
            elif unanswered:
                raise ValueError(f"the tool call {unanswered[0]!r} before it has no result")
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise ConfigError(f"Message {at} of `history` cannot be used: {cause}.") from None
        unanswered += [call.id for call in message.tool_calls]
        read.append(message)
    if unanswered:
        raise ConfigError(f"The tool call {unanswered[0]!r} in `history` has no result.")
    system = "\n\n".join(each.content for each in read if each.role == "system")
    return system, tuple(each for each in read if each.role != "system")


def _message_from(given: Any) -> Message:
    data = given.model_dump() if hasattr(given, "model_dump") else given
    if not isinstance(data, Mapping):
        raise TypeError("it must be a dict with a `role` and a `content`")
    role: Any = data["role"].strip().lower().replace("developer", "system")
    if role not in ("system", "user", "assistant", "tool"):
        raise ValueError(f"its role must be system, user, assistant or tool, not {role!r}")
    calls = tuple(map(_call_from, data.get("tool_calls") or ()))
    content = (data.get("content") if calls else data["content"]) or data.get("refusal") or ""
    if not isinstance(content, str | list) or (calls and role != "assistant"):
        raise TypeError("its content must be text or a list of parts, and only an assistant calls")
    parts = [_read_part(part) for part in ([content] if isinstance(content, str) else content)]
    files = tuple(part for part in parts if isinstance(part, Attachment))
    if files and role in ("system", "assistant"):
        raise ValueError(f"a {role} turn cannot hold a file")
    text = "\n".join(part for part in parts if isinstance(part, str))
    return Message(role, text, files, calls, data["tool_call_id"] if role == "tool" else "")


def _call_from(call: Mapping[str, Any]) -> ToolCall:
    arguments = call["function"].get("arguments") or "{}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return ToolCall(str(call["id"]), call["function"]["name"], text)


def _read_part(part: Any) -> str | Attachment:
    if isinstance(part, str | Attachment):
        return part
    if part["type"] in ("text", "input_text", "output_text", "refusal"):
        return str(part.get("text") or part.get("refusal") or "")
    if part["type"] not in ("image_url", "file"):
        raise ValueError(f"a part of type {part['type']!r} is not supported")
    url = part["file"]["file_data"] if part["type"] == "file" else part["image_url"]["url"]
    if found := re.match(r"data:([\w/.+-]+);base64,", url):
        return Attachment(found[1], url[found.end() :])
    if part["type"] == "image_url" and is_url(url):
        return Image(url)
    raise ValueError("a file must be given as a data: URL, or an image as an http(s) one")
