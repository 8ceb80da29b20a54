"""A support desk: one streamed chat with tools, memory for each visitor, and refunds they approve.

    python examples/service/app.py --base-url http://127.0.0.1:8080/v1 --model my-model
    python examples/service/app.py      # a small model in this process

This file is the HTTP layer, desk.py the assistant, and books.py the shop's own records.
A visitor is known by a random secret in a cookie. In a real service, `visitor` is your login.
"""

import argparse
import asyncio
import hashlib
import json
import logging
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from books import Books
from desk import Desk, log, to_page
from fastapi import Body, Cookie, Depends, FastAPI, HTTPException, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles

import ail

HERE = Path(__file__).parent
FAILED = "The desk could not finish its reply. Please try again."

Text = Annotated[str, Body(embed=True, min_length=1, max_length=4_000, pattern=r"\S")]


def visitor(request: Request, desk_secret: Annotated[str, Cookie()] = "") -> str:
    """The user's name is a hash of their secret, so knowing a name does not let anyone use it."""
    origin = request.headers.get("origin")  # a browser sends it with every POST
    if origin is not None and origin.partition("://")[2] != request.headers["host"]:
        raise HTTPException(403, "Only the desk's own page may do this.")
    if len(desk_secret) < 32:
        raise HTTPException(401, "Open the page first.")
    return hashlib.sha256(desk_secret.encode()).hexdigest()[:32]


User = Annotated[str, Depends(visitor)]


def create_app(desk: Desk) -> FastAPI:
    tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with desk.ai:
            yield
            await asyncio.gather(*tasks, return_exceptions=True)

    app = FastAPI(lifespan=lifespan)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    app.mount("/static", StaticFiles(directory=HERE / "static"))

    def events_of(action: Callable[..., Awaitable[None]], *arguments: object) -> StreamingResponse:
        """A line of JSON for each thing that happens. The last is `done` or an `error`."""
        events: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

        async def work() -> None:
            to_page.set(events.put_nowait)
            try:
                await action(*arguments)
                events.put_nowait({"done": True})
            except Exception:
                log.exception("A reply failed.")
                events.put_nowait({"error": FAILED})

        async def lines() -> AsyncIterator[str]:
            tasks.add(task := asyncio.create_task(work()))
            task.add_done_callback(tasks.discard)
            event: dict[str, Any] = {}
            try:
                while not event.keys() & {"done", "error"}:
                    yield json.dumps(event := await events.get()) + "\n"
            finally:
                task.cancel()  # if the visitor has gone, the model call stops too

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    @app.get("/")
    async def page(desk_secret: Annotated[str, Cookie()] = "") -> FileResponse:
        policy = "default-src 'self'; frame-ancestors 'none'"
        headers = {"Content-Security-Policy": policy, "Cache-Control": "no-store"}
        response = FileResponse(HERE / "static" / "index.html", headers=headers)
        secret = desk_secret if len(desk_secret) >= 32 else secrets.token_urlsafe(32)
        # A strict cookie would not come with a link from another site, and so would be replaced.
        response.set_cookie("desk_secret", secret, 365 * 86400, httponly=True, samesite="lax")
        return response

    @app.get("/state")
    async def state(user: User, response: Response) -> dict[str, Any]:
        response.headers["Cache-Control"] = "no-store"
        return await desk.state(user)

    @app.post("/chat")
    async def chat(user: User, text: Text) -> StreamingResponse:
        return events_of(desk.say, user, text)

    @app.post("/approvals/{id}")
    async def decide(
        user: User, id: str, yes: Annotated[bool, Body(embed=True)]
    ) -> StreamingResponse:
        return events_of(desk.decide, user, id, yes)

    @app.post("/continue")
    async def carry_on(user: User) -> StreamingResponse:
        return events_of(desk.carry_on, user)

    @app.post("/forget")
    async def forget(user: User, fact: Annotated[str, Body(embed=True)]) -> StreamingResponse:
        return events_of(desk.forget, user, fact)

    return app


def from_environment() -> FastAPI:
    """Each worker process makes its app with this."""
    model, url = os.environ["DESK_MODEL"], os.environ.get("DESK_BASE_URL")
    agent = ail.agents.OpenAIAgent(model, url) if url else ail.agents.LocalAgent(model)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    store, seconds = os.environ["DESK_STORE"], float(os.environ.get("DESK_APPROVAL_SECONDS", 300))
    return create_app(Desk(ail.AsyncRuntime(agent, store=store), Books(store), seconds))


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
    Books(args.store)  # makes its tables before the workers race to
    uvicorn.run(
        "app:from_environment",
        factory=True,
        app_dir=str(HERE),
        host="127.0.0.1",
        port=args.port,
        workers=args.workers,
        access_log=False,  # the page asks for its state every two seconds
    )


if __name__ == "__main__":
    main()
