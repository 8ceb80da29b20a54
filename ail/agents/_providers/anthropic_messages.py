"""The wire format of Anthropic's Messages API."""

import hashlib
import json
from collections import defaultdict

from ail._data.messages import Attachment, Message, Reply, ToolCall, Usage
from ail._data.wording import say
from ail.agents._endings import finish_of
from ail.agents._http.endpoint import JSON
from ail.agents._providers.chat_completions import tool_call, usage_so_far
from ail.agents._providers.tool_turns import as_object

_THINKING = ("thinking", "redacted_thinking")


class Prefix:
    """The turns of a request, and a digest of all that a thinking block after them is signed over.

    A block is sent back only after the prefix that it was written after, or the API refuses it.
    """

    def __init__(self, payload: JSON, messages: list[Message]) -> None:
        self.turns: list[JSON] = []
        self._hash = hashlib.sha256()
        self._unhashed: list[object] = [payload["system"], payload.get("tools")]
        for message in messages:
            blocks, signed = _blocks(message), (message.native or {}).get("prefix")
            if signed and signed != self.digest():
                blocks = [block for block in blocks if block["type"] not in _THINKING]
            role = "assistant" if message.role == "assistant" else "user"
            self._unhashed.append((role, blocks))
            if self.turns and self.turns[-1]["role"] == role:  # a round's results go in one turn
                self.turns[-1]["content"] += blocks
            else:
                self.turns.append({"role": role, "content": list(blocks)})

    def digest(self) -> str:
        for part in self._unhashed:
            self._hash.update(json.dumps(part, sort_keys=True).encode())
        self._unhashed.clear()
        return self._hash.hexdigest()[:32]


def _blocks(message: Message) -> list[JSON]:
    if message.tool_calls and message.native:
        return list(message.native["blocks"])
    # The API refuses a text block with nothing in it.
    text = [{"type": "text", "text": message.content}] if message.content.strip() else []
    if message.tool_calls:
        return text + [
            {"type": "tool_use", "id": c.id, "name": c.name, "input": json.loads(c.arguments)}
            for c in message.tool_calls
        ]
    blocks = [
        *map(_file, message.attachments),
        *(text or [{"type": "text", "text": say("empty_turn")}]),
    ]
    if message.role != "tool":
        return blocks
    content = blocks if message.attachments else message.content
    return [{"type": "tool_result", "tool_use_id": message.tool_call_id, "content": content}]


def _file(file: Attachment) -> JSON:
    if file.is_url:
        return {"type": "image", "source": {"type": "url", "url": file.data}}
    kind = "document" if file.media_type == "application/pdf" else "image"
    return {
        "type": kind,
        "source": {"type": "base64", "media_type": file.media_type, "data": file.data},
    }


def checked(body: JSON) -> JSON:
    if body["stop_reason"] != "pause_turn":
        finish_of(body["stop_reason"] or "error")
    body["content"] = [
        block for block in body["content"] if block["type"] != "text" or block["text"]
    ]
    return body


def usage_of(usage: JSON) -> Usage:
    cached = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    return Usage(
        (usage.get("input_tokens") or 0) + cached + written,
        usage.get("output_tokens") or 0,
        cached,
        written,
        (usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0,
        (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0,
    )


def reply_of(body: JSON, blocks: list[JSON], used: Usage, prefix: Prefix) -> Reply:
    calls: list[ToolCall] = []
    for block in blocks:
        if block["type"] == "tool_use":
            calls.append(tool_call(block.get("id"), block["name"], block.get("input"), calls))
            block.update(id=calls[-1].id, input=json.loads(as_object(calls[-1].arguments)))
    native: JSON | None = None
    if calls:
        native = {"blocks": [b for b in blocks if b["type"] != "text" or b["text"].strip()]}
        if any(block["type"] in _THINKING for block in blocks):
            native["prefix"] = prefix.digest()
    return Reply(
        "".join(block["text"] for block in blocks if block["type"] == "text"),
        finish_of(body["stop_reason"]),
        tuple(calls),
        usage=used if body.get("usage") else None,
        model=body.get("model") or "",
        native=native,
    )


class Events:
    """Collects a stream of events."""

    def __init__(self) -> None:
        self._message: JSON = {}
        self._usage: JSON = {}
        self._blocks: dict[int, JSON] = {}
        self._pieces: defaultdict[int, list[str]] = defaultdict(list)  # of each block's main field
        self._latest, self._ended = 0, False

    def feed(self, event: JSON) -> str:
        kind = event["type"]
        if kind == "content_block_delta":
            index, delta = event.get("index", self._latest), event["delta"]
            if text := delta.get("text"):
                if self._blocks.get(index, {}).get("type", "text") != "text":  # no block began
                    index = self._latest = len(self._blocks)
                    self._blocks[index] = {"type": "text"}
                self._pieces[index].append(text)
                return text  # type: ignore[no-any-return]
            if piece := delta.get("thinking") or delta.get("partial_json"):
                self._pieces[index].append(piece)
            elif citation := delta.get("citation"):
                block = self._blocks[index]
                block["citations"] = [*(block.get("citations") or ()), citation]
            elif signature := delta.get("signature"):
                self._blocks[index]["signature"] = signature
        elif kind == "content_block_start":
            self._latest = event.get("index", len(self._blocks))
            block = self._blocks[self._latest] = event["content_block"]
            return block.get("text") or ""
        elif kind in ("message_start", "message_delta"):
            self._message |= event.get("message") or event["delta"]
            counts = event.get("usage") or self._message.get("usage") or {}
            self._usage |= {name: count for name, count in counts.items() if count is not None}
        self._ended |= kind == "message_stop"
        return ""

    def usage(self) -> Usage | None:
        if self._message.get("stop_reason") and self._usage:
            return usage_of(self._usage)
        written: list[str] = []
        thought: list[str] = []
        for index, pieces in self._pieces.items():
            is_thought = self._blocks.get(index, {}).get("type") == "thinking"
            (thought if is_thought else written).extend(pieces)
        output = usage_so_far(written, thought)
        # Until the end, the count of output is only that of the first token.
        counted = usage_of(self._usage)._replace(output_tokens=0, thinking_tokens=0)
        return counted.plus(output or Usage()) if self._usage else output

    def body(self) -> JSON | None:
        if not self._ended:
            return None
        for index, pieces in self._pieces.items():
            block, whole = self._blocks.setdefault(index, {"type": "text"}), "".join(pieces)
            if block["type"] in ("text", "thinking"):
                block[block["type"]] = (block.get(block["type"]) or "") + whole
            else:
                try:
                    block["input"] = json.loads(whole)
                except ValueError:  # as it came, so that it cannot pass for a call with none
                    block["input"] = whole
        content = [self._blocks[index] for index in sorted(self._blocks)]
        return self._message | {"content": content, "usage": self._usage}
