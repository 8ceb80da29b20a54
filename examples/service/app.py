"""A support desk: streamed chat, history and memory for each visitor, and refunds they approve.

    python examples/service/app.py --base-url http://127.0.0.1:8080/v1 --model my-model
    python examples/service/app.py      # a small model in this process

A visitor is known by a random secret in a cookie. In a real service, `visitor` is your login.
"""

import argparse
import asyncio
import hashlib
import json
import os
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import Body, Cookie, Depends, FastAPI, HTTPException
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles

import ail

HERE = Path(__file__).parent
SYSTEM = "You work at the support desk of a shop. Answer briefly."
CHAT = "desk"
APPROVAL_WAIT = "5m"

Text = Annotated[str, Body(embed=True, min_length=1, max_length=4_000)]
Send = Callable[[dict[str, Any]], None]


def visitor(desk_secret: Annotated[str, Cookie()] = "") -> str:
    """The user's name is a hash of their secret, so knowing a name does not let anyone use it."""
    if len(desk_secret) < 32:
        raise HTTPException(401, "Open the page first.")
    return hashlib.sha256(desk_secret.encode()).hexdigest()[:32]


User = Annotated[str, Depends(visitor)]


class BrowserUI:
    """Asks through the open response. The answer comes by the store, so any worker can take it."""

    def __init__(self, ai: ail.AsyncRuntime, user: str, send: Send) -> None:
        self.answers = ai.conversation(user=f"approvals/{user}").memory
        self.send = send

    async def confirm(self, message: str) -> bool:
        id = secrets.token_hex(16)
        await self.answers.save("waiting", key=id)
        try:
            self.send({"confirm": message, "id": id})
            while (answer := await self.answers.get(id, default="no")) == "waiting":
                await asyncio.sleep(0.2)
            return answer == "yes"
        finally:
            await asyncio.shield(self.answers.delete(id))

    async def show(self, message: str) -> None:
        self.send({"text": message})

    async def ask_user(self, prompt: str) -> str:
        raise ail.CancelError("This desk asks only for approvals.")


def create_app(ai: ail.AsyncRuntime) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with ai:
            yield

    app = FastAPI(lifespan=lifespan)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    app.mount("/static", StaticFiles(directory=HERE / "static"))

    @ai.tool(confirm=True)
    async def refund(order_id: str) -> str:
        """Refund an order, and give the customer their money back."""
        # Two tabs may both get past this check, so give a real payment API this idempotency key.
        key = f"refund {order_id.strip().upper()}"
        if await ai.memory.get(key, default=None):
            return f"Order {order_id} has been refunded already."
        await ai.memory.save(f"Order {order_id} was refunded.", key=key)
        return f"Order {order_id} is refunded."

    @app.get("/")
    async def page(desk_secret: Annotated[str, Cookie()] = "") -> FileResponse:
        headers = {"Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'"}
        response = FileResponse(HERE / "static" / "index.html", headers=headers)
        if len(desk_secret) < 32:
            response.set_cookie(
                "desk_secret",
                secrets.token_urlsafe(32),
                max_age=365 * 86400,
                httponly=True,
                samesite="strict",
            )
        return response

    @app.get("/history")
    async def history(user: User) -> list[dict[str, str]]:
        turns = await ai.conversations.read(CHAT, user=user)
        return [
            {"role": t.role, "text": t.content} for t in turns if t.role in ("user", "assistant")
        ]

    @app.post("/memory")
    async def remember(user: User, text: Text) -> None:
        await ai.conversation(user=user).memory.save(text)

    @app.post("/approvals/{id}")
    async def approve(user: User, id: str, yes: Annotated[bool, Body(embed=True)]) -> None:
        answers = ai.conversation(user=f"approvals/{user}").memory
        if await answers.get(id, default=None) != "waiting":
            raise HTTPException(404, "You have no such approval waiting.")
        await answers.save("yes" if yes else "no", key=id)

    async def answer(user: str, text: str, is_refund: bool, send: Send) -> None:
        ui = BrowserUI(ai, user, send)
        try:
            async with ai.timeout(APPROVAL_WAIT), ai.context(SYSTEM, user=user, ui=ui) as outer:
                with suppress(ail.ParseError):  # a small model may fail to rank many memories
                    for fact in await ai.memory.search(text, top_k=5):
                        await outer.remember(fact)
                async with ai.context(id=CHAT, compact_at=2_000):
                    if is_refund:
                        await ai.show(await ai.act(text))
                    else:
                        async for piece in ai.stream(text):
                            send({"text": piece})
            send({"done": True})  # only now is the turn stored
        except ail.CancelError:
            send({"error": "Nothing was refunded."})
        except ail.AIError:
            send({"error": "The desk could not answer. Please try again."})

    @app.post("/chat")
    async def chat(
        user: User, text: Text, refund: Annotated[bool, Body()] = False
    ) -> StreamingResponse:
        async def lines() -> AsyncIterator[str]:
            events: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
            work = asyncio.create_task(answer(user, text, refund, events.put_nowait))
            work.add_done_callback(lambda _: events.put_nowait(None))
            try:
                while event := await events.get():
                    yield json.dumps(event) + "\n"
                await work
            finally:
                work.cancel()  # the client has gone, so its model call stops too

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    return app


def from_environment() -> FastAPI:
    """Each worker process makes its app with this."""
    model, url = os.environ["DESK_MODEL"], os.environ.get("DESK_BASE_URL")
    agent = ail.agents.OpenAIAgent(model, url) if url else ail.agents.LocalAgent(model)
    return create_app(ail.AsyncRuntime(agent, store=os.environ["DESK_STORE"]))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--base-url", default="")
    parser.add_argument("--store", default="desk.db", help="a SQLite path or a PostgreSQL URL")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--workers", type=int, default=1)
    args = parser.parse_args()
    os.environ.update(DESK_MODEL=args.model, DESK_BASE_URL=args.base_url, DESK_STORE=args.store)
    uvicorn.run(
        "app:from_environment",
        factory=True,
        app_dir=str(HERE),
        host="127.0.0.1",
        port=args.port,
        workers=args.workers,
    )


if __name__ == "__main__":
    main()
