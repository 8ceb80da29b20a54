"""A stand-in for an OpenAI-compatible server: mock_provider.py PORT [SHARE_OF_FAULTS]

A streamed reply quotes the user's last words, then lists every <<mark>> in the whole request.
"""

import asyncio
import json
import random
import re
import sys

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse

FAULTS = float(sys.argv[2]) if sys.argv[2:] else 0
app = FastAPI()
counts = {"requests": 0, "faults": 0, "cancelled": 0}


@app.get("/counts")
async def read_counts():
    return counts


def chunk(content, finish=None):
    choice = {"delta": {"content": content}, "finish_reason": finish}
    return f"data: {json.dumps({'choices': [choice]})}\n\n"


async def pieces(prompt, marks, fault):
    try:
        for piece in ("You said: ", prompt.splitlines()[-1], " ", " ".join(marks)):
            yield chunk(piece)
            await asyncio.sleep(60 if "hang" in prompt.splitlines()[-1] else 0.05)
    except asyncio.CancelledError:
        counts["cancelled"] += 1
        raise
    if fault != "cut":
        yield chunk("", "stop") + "data: [DONE]\n\n"


@app.post("/v1/chat/completions")
async def complete(request: Request):
    body = await request.json()
    prompt = body["messages"][-1]["content"]
    fault = random.choice([429, 500, 200, "cut"]) if random.random() < FAULTS else None
    counts["requests"] += 1
    counts["faults"] += fault is not None
    if isinstance(fault, int):
        return JSONResponse(
            {"error": {"code": 503, "message": "busy"}}, fault, {"retry-after-ms": "20"}
        )
    if body.get("stream"):
        marks = dict.fromkeys(re.findall(r"<<\w+>>", json.dumps(body)))
        return StreamingResponse(pieces(prompt, marks, fault), media_type="text/event-stream")
    order = [None, *re.findall(r"\b[A-Z]\d\d\b", prompt)][-1]
    message = {
        "content": json.dumps({"order_id": order, "product": "=1+1"})
        if "response_format" in body
        else "1"
    }
    if "tools" in body:
        message["tool_calls"] = [
            {"id": "1", "function": {"name": "refund", "arguments": {"order_id": order}}}
        ]
    return {
        "choices": [{"message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 9, "completion_tokens": 1},
    }


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error", backlog=4096)
