"""A mock of a strong model that uses tools, with a prefix cache and a window. It prints its port.

It knows only what a request holds, so a library that drops a turn gets the wrong reply.
"""

import asyncio
import contextlib
import json
import os
import re
from collections import deque
from dataclasses import dataclass

WINDOW = 32_000
CHARS_PER_TOKEN = 4
FIRST_TOKEN, PER_PIECE = 0.5, 0.02  # seconds, for the model named "paced"
PREAMBLE = "Let me check."
PIECES = [f"word{n} " for n in range(49)] + ["Done."]
ANSWER = "".join(PIECES)

prompts: deque[str] = deque(maxlen=4)


@dataclass
class RefusedError(Exception):
    status: int
    message: str


def decide(request: dict, cached: int, total: int) -> tuple[list[str], list[tuple[str, dict]]]:
    """The pieces of the reply's text, and its tool calls."""
    messages = request["messages"]
    said = [m["content"] for m in messages if m["role"] == "user"]
    results = [m["content"] for m in messages if m["role"] == "tool"]
    everything = "\n".join(m.get("content") or "" for m in messages)
    if not request.get("tools"):
        return ["Some pages have been read."], []
    if goal := re.search(r"Read (\d+) pages", everything):
        read = int(re.match(r"Page (\d+)", results[-1])[1]) if results else 0
        return (PIECES, []) if read == int(goal[1]) else ([], [("page", {"number": read + 1})])
    if "Refund" in everything or "Try again" in said[-1]:
        if "refunded 19.99" not in everything:
            return [], [("refund", {"order": "A17"})]
        if "Try again" in said[-1]:
            return PIECES, []
        if "outage" in said[-1]:
            raise RefusedError(503, "overloaded")
        return ([], [("notify", {})]) if len(results) == 1 else (["I could not notify you."], [])
    if "cached" in said[-1]:
        return [f"{cached} {total} {'End of the manual.' in everything}"], []
    if results:
        is_whole = "five" not in said[-1] or results == [f"A{n} is delivered" for n in range(5)]
        return PIECES if is_whole else ["Results are missing."], []
    if "manual" in said[-1]:
        return [], [("manual", {})]
    if "five" in said[-1]:
        return [], [("slow_status", {"order": f"A{n}"}) for n in range(5)]
    return [PREAMBLE], [("status", {"order": "A17"})]


def count(request: dict) -> tuple[int, int]:
    """The prompt's tokens that begin an earlier prompt too, and all its tokens."""
    turns = (
        [m["role"], m.get("content") or "", [c["function"] for c in m.get("tool_calls") or ()]]
        for m in request["messages"]
    )
    prompt = "".join(json.dumps(part, sort_keys=True) for part in (request.get("tools"), *turns))
    if (total := len(prompt) // CHARS_PER_TOKEN) > WINDOW:
        raise RefusedError(400, f"This model's maximum context length is {WINDOW} tokens.")
    shared = max((len(os.path.commonprefix([prompt, old])) for old in prompts), default=0)  # noqa: RUF071
    prompts.append(prompt)
    return shared // CHARS_PER_TOKEN, total


def send_json(writer: asyncio.StreamWriter, status: int, body: dict) -> None:
    text = json.dumps(body)
    head = f"content-type: application/json\r\ncontent-length: {len(text)}"
    writer.write(f"HTTP/1.1 {status} -\r\n{head}\r\n\r\n{text}".encode())


async def respond(request: dict, writer: asyncio.StreamWriter) -> None:
    cached, total = count(request)
    pieces, wanted = decide(request, cached, total)
    calls = [
        {
            "index": index,
            "id": f"call_{os.urandom(6).hex()}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(args, separators=(",", ":"))},
        }
        for index, (name, args) in enumerate(wanted)
    ]
    usage = {"prompt_tokens": total, "completion_tokens": 50, "total_tokens": total + 50}
    usage["prompt_tokens_details"] = {"cached_tokens": cached}
    envelope = {"id": "1", "created": 1, "model": request["model"]}
    ending = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    if not request.get("stream"):
        message = {"role": "assistant", "content": "".join(pieces) or None, "tool_calls": calls}
        body = {"object": "chat.completion", "choices": [ending | {"message": message}]}
        return send_json(writer, 200, envelope | body | {"usage": usage})
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in pieces)]
    for call in calls:  # the name comes first, and then the arguments
        name, arguments = call["function"].values()
        deltas.append({"tool_calls": [call | {"function": {"name": name, "arguments": ""}}]})
        rest = {"index": call["index"], "function": {"arguments": arguments}}
        deltas.append({"tool_calls": [rest]})
    chunks = [{"choices": [{"index": 0, "delta": d, "finish_reason": None}]} for d in deltas]
    chunks += [{"choices": [ending | {"delta": {}}]}, {"choices": [], "usage": usage}]
    data = [json.dumps(envelope | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    events = [*(f"data: {each}\n\n" for each in (*data, "[DONE]")), ""]
    frames = [f"{len(event):x}\r\n{event}\r\n".encode() for event in events]
    head = b"content-type: text/event-stream\r\ntransfer-encoding: chunked"
    writer.write(b"HTTP/1.1 200 OK\r\n" + head + b"\r\n\r\n")
    if request["model"] != "paced":
        return writer.write(b"".join(frames))
    await asyncio.sleep(FIRST_TOKEN - PER_PIECE)
    for frame in frames:
        writer.write(frame)
        await asyncio.sleep(PER_PIECE)


async def connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(asyncio.IncompleteReadError, OSError), contextlib.closing(writer):
        while head := await reader.readuntil(b"\r\n\r\n"):
            length = int(re.search(rb"(?i)content-length: *(\d+)", head)[1])
            try:
                await respond(json.loads(await reader.readexactly(length)), writer)
            except RefusedError as error:
                code = "context_length_exceeded" if error.status == 400 else None
                send_json(writer, error.status, {"error": {"message": error.message, "code": code}})


async def serve() -> None:
    server = await asyncio.start_server(connection, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.sleep(3600)


if __name__ == "__main__":
    asyncio.run(serve())
