"""Drives the support desk on loopback through faults and a killed worker: service_load.py [STORE]

Two uvicorn workers serve 1,000 concurrent conversations of three turns. A tenth of the provider's
replies are faults, and one worker gets SIGKILL. It fails if an acknowledged turn is lost, if any
text crosses users, or if anything makes a blocking call on an event loop.
"""

import asyncio
import contextlib
import hashlib
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import aiohttp

import ail
from ail.testing import ScriptedAgent

ROOT = Path(__file__).resolve().parent.parent
USERS, TURNS, TRIES = 1_000, 3, 8


def watched_app():
    """The desk, with an audit hook and database events that note blocking calls on its loop."""
    import sqlalchemy

    sys.path.insert(0, str(ROOT / "examples" / "service"))
    import app

    desk = app.from_environment()
    app.log.disabled = True  # the provider's faults are meant
    notes = open(os.environ["LOAD_NOTES"], "a", buffering=1)  # noqa: SIM115
    print("worker", os.getpid(), file=notes)

    def note_if_on_loop(what: str) -> None:
        if asyncio._get_running_loop() is not None:
            print("blocked", what, file=notes)
            traceback.print_stack(limit=12)

    def audit(event: str, arguments: tuple) -> None:
        if event in ("time.sleep", "sqlite3.connect", "subprocess.Popen") or (
            event == "socket.connect" and arguments[0].getblocking()
        ):
            note_if_on_loop(event)

    sys.addaudithook(audit)
    sqlalchemy.event.listen(
        sqlalchemy.Engine, "before_cursor_execute", lambda *_: note_if_on_loop("sql")
    )

    async def measure_lag() -> None:
        while True:
            started = time.perf_counter()
            await asyncio.sleep(0.05)
            print("lag", time.perf_counter() - started - 0.05, file=notes)

    desk.state.lag = asyncio.get_running_loop().create_task(measure_lag())
    return desk


@contextlib.contextmanager
def server(*arguments: object, **env: str):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, *(str(each).format(port=port) for each in arguments)]
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | env) as process:
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


async def converse(
    session: aiohttp.ClientSession, ai: ail.AsyncRuntime, user: int, tally: Counter
) -> None:
    cookies, acknowledged, seen = {"desk_secret": secrets.token_hex(32)}, [], ""
    for turn in range(TURNS):
        text = f"turn {turn} of <<u{user}>>"
        for _ in range(TRIES):
            with contextlib.suppress(aiohttp.ClientError):
                async with session.post("/chat", json={"text": text}, cookies=cookies) as response:
                    seen += (body := await response.text())
                if body.endswith('{"done": true}\n'):
                    acknowledged.append(text)
                    tally["acknowledged"] += 1
                    break
            tally["failed and sent again"] += 1
    async with session.get("/state", cookies=cookies) as response:
        shown = [line["text"] for line in (await response.json())["lines"]]
    name = hashlib.sha256(cookies["desk_secret"].encode()).hexdigest()[:32]
    history = await ai.conversations.read("desk", user=name)
    for texts in (shown, [turn.content for turn in history]):
        replies = "\n".join(texts)
        tally["lost"] += sum(f"You said: {text}" not in replies for text in acknowledged)
        tally["crossed"] += len(set(re.findall(r"<<u(\d+)>>", seen + replies)) - {str(user)})
    roles = [turn.role for turn in history]
    tally["half turns"] += roles != ["user", "assistant"] * (len(history) // 2)


async def drive(desk: str, store: str, notes: Path) -> Counter:
    def noted(kind: str) -> list[str]:
        return re.findall(rf"^{kind} (.*)$", notes.read_text(), re.MULTILINE)

    for _ in range(600):
        if len(noted("worker")) < 2:
            await asyncio.sleep(0.1)
    tally, connector = Counter(), aiohttp.TCPConnector(limit=0, force_close=True)
    async with (
        aiohttp.ClientSession(desk, connector=connector) as session,
        ail.AsyncRuntime(ScriptedAgent(), store=store) as ai,
    ):
        load = asyncio.gather(*(converse(session, ai, user, tally) for user in range(USERS)))
        while tally["acknowledged"] < USERS and not load.done():
            await asyncio.sleep(0.05)
        os.kill(int(noted("worker")[0]), 9)
        await load
    tally["blocking calls"] = len(noted("blocked"))
    lags = sorted(map(float, noted("lag")))
    print(f"loop lag: median {lags[len(lags) // 2] * 1e3:.0f} ms, longest {lags[-1] * 1e3:.0f} ms")
    return tally


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        server("tests/mock_provider.py", "{port}", 0.1) as provider,
    ):
        (notes := Path(folder, "notes")).touch()
        store = sys.argv[1] if sys.argv[1:] else f"{folder}/desk.db"
        options = (
            "--factory --app-dir benchmarks --port {port} --workers 2 --log-level error "
            "--backlog 4096"
        )
        env = {
            "DESK_MODEL": "m",
            "DESK_BASE_URL": f"{provider}/v1",
            "DESK_STORE": store,
            "LOAD_NOTES": str(notes),
        }
        with server("-m", "uvicorn", "service_load:watched_app", *options.split(), **env) as desk:
            tally = asyncio.run(drive(desk, store, notes))
    print(dict(tally))
    faults = [tally[name] for name in ("lost", "half turns", "crossed", "blocking calls")]
    sys.exit(any(faults) or tally["acknowledged"] < USERS * TURNS)


if __name__ == "__main__":
    main()
