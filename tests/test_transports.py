"""Both HTTP clients, against a scripted server on a real socket."""

import codecs
import gzip
import http.server
import json
import os
import threading
import time

import anyio
import httpx
import pytest
from support import both, free_port
from wire import KEY, completion, delta, events, failure

import ail
from ail.agents import OpenAIAgent


@pytest.fixture(params=["httpx2", "aiohttp"])
def server(request, monkeypatch):
    """Sends `replies` in turn: a response, None to hang up, or a function of the handler."""
    monkeypatch.setenv("AIL_HTTP_CLIENT", request.param)

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            self.body = self.rfile.read(int(self.headers["content-length"]))
            server.seen.append((self.path, dict(self.headers), self.body, self.client_address))
            reply = server.replies.pop(0)
            reply = reply(self) if callable(reply) else reply
            self.close_connection = reply is None
            if reply is not None:
                packs = len(server.seen) % 2
                body = gzip.compress(reply.content) if packs else reply.content
                self.send_response(reply.status_code)
                headers = dict(reply.headers) | {
                    "content-length": len(body),
                    "content-encoding": "gzip" if packs else "identity",
                    "set-cookie": "a=b",
                }
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_): ...

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.seen, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@both
async def test_requests_retries_streams_and_errors(server):
    server.replies += [
        failure(429),
        completion("好\u2028"),
        events(delta("a"), delta("b", "stop")),
        failure(401, KEY),
        failure(307, headers={"location": "/other"}),
        None,
        completion(),
    ]
    async with ail.AsyncRuntime(OpenAIAgent("m", server.url, KEY)) as ai:
        assert await ai.ask("你 \ud800") == "好\u2028"
        assert [piece async for piece in ai.stream("x")] == ["a", "b"]
        for message in (r"401: \[hidden\]", "307"):
            with pytest.raises(ail.AgentError, match=message):
                await ai.ask("x")
        assert await ai.ask("after a hang-up") == "ok"
    first, (_, headers, body, address) = server.seen[:2]
    headers = {name.lower(): value for name, value in headers.items()}
    assert (headers["authorization"], "cookie" in headers, address) == (
        f"Bearer {KEY}",
        False,
        first[3],
    )
    assert "你".encode() in body


@both
async def test_events_are_utf_8_whatever_the_header_says(server):
    parts = [{"type": "text", "text": "!"}]
    halves = [f"data: {json.dumps(delta(half))}" for half in ("\ud83d", "\ude00")]
    body = codecs.BOM_UTF8 + events(delta("你好"), *halves, delta(parts, "stop")).content
    headers = {"content-type": "text/event-stream; charset=ISO-8859-1"}
    server.replies += [httpx.Response(200, content=body, headers=headers)] * 2
    async with ail.AsyncRuntime(OpenAIAgent("m", server.url, KEY)) as ai:
        for _ in ("compressed", "plain"):
            assert [piece async for piece in ai.stream("x")] == ["你好", "😀", "!"]


@both
async def test_a_deadline_closes_the_connection_and_silence_times_out(server):
    closed = threading.Event()
    server.replies += [
        lambda handler: handler.rfile.read(1) or closed.set(),
        lambda _: time.sleep(1),
    ]
    async with ail.AsyncRuntime(OpenAIAgent("m", server.url)) as ai:
        with pytest.raises(ail.TimeoutError):
            async with ai.timeout(0.5):
                await ai.ask("x")
        for _ in range(1000):
            await anyio.sleep(0 if closed.is_set() else 0.01)
        assert closed.is_set()
    for url in (server.url, f"http://127.0.0.1:{free_port()}"):
        async with ail.AsyncRuntime(OpenAIAgent("m", url, timeout=0.1, max_retries=0)) as ai:
            with pytest.raises(ail.AgentError, match="connection"):
                await ai.ask("x")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_one_agent_serves_several_loops_and_a_forked_child(server):
    import asyncio

    server.replies += [completion()] * 9
    agent = OpenAIAgent("m", server.url)

    def ask_every_way():
        with ail.Runtime(agent).timeout(30):
            on_the_shared_loop = ail.Runtime(agent).ask("x")
        return {
            on_the_shared_loop,
            ail.Runtime(agent).ask("x"),
            asyncio.run(ail.AsyncRuntime(agent).ask("x")),
        }

    assert ask_every_way() == {"ok"}
    if (child := os.fork()) == 0:
        try:
            os._exit(ask_every_way() != {"ok"})
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert ask_every_way() == {"ok"}
    ports = [address for *_, address in server.seen]
    assert not set(ports[:3]) & set(ports[3:6])
    ail.Runtime(agent).close()


def test_the_environments_proxy(server, monkeypatch):
    server.replies += [completion()] * 2
    monkeypatch.setenv("http_proxy", server.url.removeprefix("http://"))
    for exempt in ("", "127.0.0.1"):
        monkeypatch.setenv("no_proxy", exempt)
        with ail.Runtime(OpenAIAgent("m", server.url)) as ai:
            ai.ask("x")
    assert [path for path, *_ in server.seen] == [
        f"{server.url}/chat/completions",
        "/chat/completions",
    ]
