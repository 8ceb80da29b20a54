"""Bodies that providers send, for respx."""

import json
import math

import httpx

URL = "https://llm.test/v1"
KEY = "key-0123456789abcdef"


def completion(content="ok", finish="stop", logprobs=None, headers=None, **message):
    choice = {
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish,
    }
    if logprobs:
        top = [{"token": token, "logprob": math.log(chance)} for token, chance in logprobs.items()]
        choice["logprobs"] = {"content": [{**top[0], "top_logprobs": top}]}
    usage = {"prompt_tokens": 10, "completion_tokens": 5}
    return httpx.Response(200, json={"choices": [choice], "usage": usage}, headers=headers)


def tool_call(arguments='{"a": 2}', id="c1", **extra):
    return {
        "id": id,
        "type": "function",
        "function": {"name": "add", "arguments": arguments},
        **extra,
    }


def failure(status, message="failed", headers=None, **fields):
    headers = {"retry-after": "0"} if headers is None else headers
    return httpx.Response(status, json={"error": {"message": message, **fields}}, headers=headers)


def events(*items):
    lines = (
        item if isinstance(item, str) else f"data: {json.dumps(item, ensure_ascii=False)}"
        for item in items
    )
    body = "".join(f"{line}\r\n\r\n" for line in lines).encode()
    return httpx.Response(200, content=body, headers={"content-type": "text/event-stream"})


def delta(content=None, finish=None, **fields):
    return {"choices": [{"delta": {"content": content, **fields}, "finish_reason": finish}]}


def bodies(route):
    return [json.loads(call.request.content) for call in route.calls]


def add(a: int = 0, b: int = 1) -> int:
    """Add two integers."""
    return a + b
