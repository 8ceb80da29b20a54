"""A cheap OpenAI-compatible server: stand_in.py [DELAY_SECONDS]. It prints its port."""

import asyncio
import contextlib
import functools
import json
import re
import subprocess
import sys
from collections.abc import Iterator

from workloads import ANSWER, FIELDS, MODEL, PIECES, TOOL_ANSWER

ENVELOPE = {"id": "1", "created": 1, "model": MODEL}
USAGE = {"usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}}


def choose(request: dict) -> tuple[list[str], tuple[str, dict] | None]:
    """The reply's pieces, or a tool call. Some libraries ask for their output through a tool."""
    tools = {tool["function"]["name"]: json.dumps(tool) for tool in request.get("tools") or ()}
    said = json.dumps(request["messages"])
    if "add" in tools and not any(message["role"] == "tool" for message in request["messages"]):
        return [], ("add", {"a": 2, "b": 3})
    for name, definition in tools.items():
        if "multi_step" in definition:
            return [], (name, FIELDS)
        if '"result"' in definition:
            return [], (name, {"result": TOOL_ANSWER})
    if "add" in tools:
        return [TOOL_ANSWER], None
    if "multi_step" in json.dumps(request):
        return [json.dumps(FIELDS)], None
    return PIECES if "LONG_STORY" in said else [ANSWER], None


@functools.lru_cache(maxsize=1024)
def respond(body: bytes) -> bytes:
    request = json.loads(body)
    pieces, call = choose(request)
    message: dict = {"role": "assistant", "content": "".join(pieces) or None}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        message["tool_calls"] = [
            {"index": 0, "id": call[0], "type": "function", "function": function}
        ]
    finish = "tool_calls" if call else "stop"
    if not request.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        text = json.dumps(ENVELOPE | USAGE | {"object": "chat.completion", "choices": [choice]})
        head = f"content-type: application/json\r\ncontent-length: {len(text)}"
        return f"HTTP/1.1 200 OK\r\n{head}\r\n\r\n{text}".encode()
    deltas = (
        [message]
        if call
        else [{"role": "assistant", "content": pieces[0]}, *({"content": p} for p in pieces[1:])]
    )
    chunks = [
        {"choices": [{"index": 0, "delta": d, "finish_reason": None if d else finish}]}
        for d in (*deltas, {})
    ]
    if request.get("stream_options"):
        chunks.append({"choices": [], **USAGE})
    data = [json.dumps(ENVELOPE | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    frames = "".join(
        f"{len(e):x}\r\n{e}\r\n" for e in [*(f"data: {d}\n\n" for d in (*data, "[DONE]")), ""]
    )
    head = "content-type: text/event-stream\r\ntransfer-encoding: chunked"
    return f"HTTP/1.1 200 OK\r\n{head}\r\n\r\n{frames}".encode()


async def serve(delay: float) -> None:
    async def connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(asyncio.IncompleteReadError, OSError), contextlib.closing(writer):
            while head := await reader.readuntil(b"\r\n\r\n"):
                body = await reader.readexactly(
                    int(re.search(rb"(?i)content-length: *(\d+)", head)[1])
                )
                if delay:
                    await asyncio.sleep(delay)
                writer.write(respond(body))

    server = await asyncio.start_server(connection, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.sleep(3600)


@contextlib.contextmanager
def running(delay: float = 0) -> Iterator[str]:
    """The base URL of a server in a process of its own."""
    with subprocess.Popen([sys.executable, __file__, str(delay)], stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.kill()


if __name__ == "__main__":
    asyncio.run(serve(float(sys.argv[1]) if sys.argv[1:] else 0))
