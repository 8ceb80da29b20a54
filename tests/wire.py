"""Bodies that providers send, for respx, checked against the official types.

A test of a reply that breaks those types writes it out by itself, or names the place in `odd`.
"""

import json
import math

import httpx
from official import checked

URL = "https://llm.test/v1"
KEY = "key-0123456789abcdef"
HEAD = {"id": "r", "created": 1, "model": ""}
ANY_FINISH = ("choices.finish_reason", "stop_reason")  # each vendor has reasons of its own


def completion(content="ok", finish="stop", logprobs=None, headers=None, odd=(), **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish,
    }
    if logprobs:
        top = [{"token": token, "logprob": math.log(chance)} for token, chance in logprobs.items()]
        choice["logprobs"] = {"content": [{**top[0], "top_logprobs": top}]}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    body = HEAD | {"object": "chat.completion", "choices": [choice], "usage": usage}
    checked("openai.types.chat ChatCompletion", body, (*ANY_FINISH, *odd))
    return httpx.Response(200, json=body, headers=headers)


def message(*content, stop="end_turn", odd=()):
    blocks = [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]
    usage = {"input_tokens": 1, "output_tokens": 8}
    usage |= {"cache_read_input_tokens": 2, "cache_creation_input_tokens": 4}
    body = {"id": "r", "type": "message", "role": "assistant", "model": "", "content": blocks}
    body |= {"stop_reason": stop, "usage": usage}
    return httpx.Response(200, json=checked("anthropic.types Message", body, (*ANY_FINISH, *odd)))


def responses_usage(read, written):
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    return usage | {"output_tokens_details": {"reasoning_tokens": 0}}


def responses(*output, **fields):
    body = {"id": "r", "created_at": 1, "model": "", "object": "response", "output": list(output)}
    body |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    body |= {"status": "completed", "usage": responses_usage(1, 1), **fields}
    return httpx.Response(200, json=checked("openai.types.responses Response", body))


def said(kind, **part):
    """An item for `responses`."""
    part |= {"annotations": []} if kind == "output_text" else {}
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    return item | {"content": [{"type": kind, **part}]}


def embeddings(*vectors):
    data = [{"object": "embedding", "index": at, "embedding": v} for at, v in enumerate(vectors)]
    body = {"object": "list", "model": "", "data": data}
    body["usage"] = {"prompt_tokens": 1, "total_tokens": 1}
    return httpx.Response(200, json=checked("openai.types CreateEmbeddingResponse", body))


def decision(*answers):
    body = {"model": "gpt-6-luna", "answers": list(answers), "usage": responses_usage(1_000, 0)}
    return httpx.Response(200, json=checked("openai.types Decision", body))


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


def delta(content=None, finish=None, odd=(), **fields):
    choice = {"index": 0, "delta": {"content": content, **fields}, "finish_reason": finish}
    body = HEAD | {"object": "chat.completion.chunk", "choices": [choice]}
    return checked("openai.types.chat ChatCompletionChunk", body, (*ANY_FINISH, *odd))


def bodies(route):
    return [json.loads(call.request.content) for call in route.calls]


def add(a: int = 0, b: int = 1) -> int:
    """Add two integers."""
    return a + b
