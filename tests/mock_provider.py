"""A stand-in for an OpenAI-compatible server: mock_provider.py PORT [SHARE_OF_FAULTS]

A streamed reply quotes the user's last words, then lists every <<mark>> in the whole request. If
tools are offered, "refund A17", "orders" and "remember ..." call them. A message with "hang" in it
stalls, and one with "outage" fails, once its tools have run and until a POST to /mend.
"""

import asyncio
import json
import random
import re
import sys

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse
from official import request_faults
from wire import completion, delta

FAULTS = float(sys.argv[2]) if sys.argv[2:] else 0
app = FastAPI()
counts = {"requests": 0, "faults": 0, "cancelled": 0}
mended = set()


@app.get("/counts")
async def read_counts():
    return counts


@app.post("/mend")
async def mend(text: str):
    mended.add(text)


def chunk(fields, finish=None):
    return f"data: {json.dumps(delta(finish=finish, **fields))}\n\n"


def calls_for(said):
    if fact := re.match("remember (.*)", said, re.IGNORECASE):
        return [("remember", {"fact": fact[1]})]
    if "refund" in said.lower():
        return [("refund", {"order_id": id}) for id in re.findall(r"\b[A-Z]\d\d\b", said)]
    return [("list_orders", {})] if "orders" in said else []


async def pieces(texts, calls, hangs, fault):
    try:
        for piece in texts:
            yield chunk({"content": piece})
            await asyncio.sleep(60 if hangs else 0.05)
    except asyncio.CancelledError:
        counts["cancelled"] += 1
        raise
    for at, (name, args) in enumerate(calls):
        function = {"name": name, "arguments": json.dumps(args)}
        yield chunk({"tool_calls": [{"index": at, "id": f"call{at}", "function": function}]})
    if fault != "cut":
        yield chunk({}, "tool_calls" if calls else "stop") + "data: [DONE]\n\n"


def streamed(body, fault):
    messages = body["messages"]
    said = [m["content"] for m in messages if m["role"] == "user"][-1].splitlines()[-1]
    calls = calls_for(said) if "tools" in body and messages[-1]["role"] == "user" else []
    troubles = "" if calls or said in mended else said
    if "outage" in troubles:
        return JSONResponse({"error": {"message": "the GPU is on fire"}}, 400)
    marks = " ".join(dict.fromkeys(re.findall(r"<<\w+>>", json.dumps(body))))
    texts = ["One moment."] if calls else ["You said: ", said, " ", marks]
    events = pieces(texts, calls, "hang" in troubles, fault)
    return StreamingResponse(events, media_type="text/event-stream")


@app.post("/v1/chat/completions")
async def complete(request: Request):
    body = await request.json()
    if faults := request_faults("mock", "chat/completions", body):
        return JSONResponse({"error": {"message": " ".join(faults)}}, 400)
    prompt = body["messages"][-1]["content"]
    fault = random.choice([429, 500, 200, "cut"]) if random.random() < FAULTS else None
    counts["requests"] += 1
    counts["faults"] += fault is not None
    if isinstance(fault, int):
        return JSONResponse(
            {"error": {"code": 503, "message": "busy"}}, fault, {"retry-after-ms": "20"}
        )
    if body.get("stream"):
        return streamed(body, fault)
    order = [None, *re.findall(r"\b[A-Z]\d\d\b", prompt)][-1]
    record = json.dumps({"order_id": order, "product": "=1+1"})
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
    return completion(record if "response_format" in body else "1").json() | {"usage": usage}


completion()  # loads the official types now, and not within a request
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error", backlog=4096)
