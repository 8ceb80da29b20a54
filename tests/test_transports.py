"""Every HTTP client, against scripted servers on loopback sockets."""

import asyncio
import base64
import codecs
import contextlib
import gzip
import http.server
import json
import os
import select
import socket
import ssl
import sys
import threading
import time

import anyio
import httpx
import httpx2
import openai
import pytest
import trustme
from support import both, free_port, python
from wire import KEY, completion, delta, events, failure

import ail
from ail.agents import OpenAIAgent
from ail.agents._http import route

STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n"


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    """No proxy is inherited, and every name stands for 127.0.0.1 without being looked up."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: resolve("127.0.0.1", *a, **k))


@contextlib.contextmanager
def serving(tls=None):
    """Sends `replies` in turn: a response, raw bytes, None to hang up, or a function for one."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with contextlib.suppress(OSError):
                super().handle()

        def do_CONNECT(self):
            server.seen.append((self.path, self.headers, b"", self.client_address))
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.close_connection = True
            with socket.create_connection(("127.0.0.1", self.path.split(":")[1])) as far:
                other = {far: self.connection, self.connection: far}
                while data := (end := select.select(other, [], [])[0][0]).recv(65536):
                    other[end].sendall(data)

        def do_POST(self):
            self.body = self.rfile.read(int(self.headers["content-length"]))
            server.seen.append((self.path, self.headers, self.body, self.client_address))
            reply = server.replies.pop(0)
            reply = reply(self) if callable(reply) else reply
            self.close_connection = not isinstance(reply, httpx.Response)
            if isinstance(reply, bytes):
                self.wfile.write(reply)
            elif reply is not None:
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
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(params=["httpx2", "aiohttp"])
def server(request, monkeypatch):
    """With "aiohttp", blocking calls go through `http.client`."""
    monkeypatch.setenv("AIL_HTTP_CLIENT", request.param)
    with serving() as server:
        yield server


@pytest.fixture(params=["httpx2", "aiohttp", "Client", "AsyncClient", "OpenAI", "AsyncOpenAI"])
def any_client(request):
    """A server, and a maker of agents for it: with a client of the SDK's, or of the user's."""

    def make(path="", **options):
        kind, url = request.param, server.url + path
        if kind.islower():
            return OpenAIAgent("m", url, KEY, http_client=kind, max_retries=0, **options)
        http = httpx2.AsyncClient if "Async" in kind else httpx2.Client
        # It keeps no connection, so it need not be closed on the loop that used it.
        limits = httpx2.Limits(max_keepalive_connections=0)
        client = http(verify=False, follow_redirects=True, limits=limits)
        if kind.endswith("Client"):
            return OpenAIAgent("m", url, KEY, http_client=client, max_retries=0, **options)
        official = getattr(openai, kind)(base_url=url, api_key=KEY, http_client=client)
        return OpenAIAgent("m", client=official, max_retries=0, **options)

    with serving() as server:
        yield server, make


def moved(status, location):
    return httpx.Response(status, headers={"location": location})


def raw(head=b"", body=None):
    body = completion().content if body is None else body
    return b"HTTP/1.1 200 OK\r\n%bcontent-length: %d\r\n\r\n%b" % (head, len(body), body)


@both
async def test_requests_retries_streams_and_errors(server):
    server.replies += [
        failure(429),
        completion("好\u2028"),
        events(delta("a"), delta("b", "stop")),
        failure(401, KEY),
        None,
        completion(),
    ]
    async with ail.AsyncRuntime(OpenAIAgent("m", server.url, KEY)) as ai:
        assert await ai.ask("你 \ud800") == "好\u2028"
        assert [piece async for piece in ai.stream("x")] == ["a", "b"]
        with pytest.raises(ail.AgentError, match=r"401: \[hidden\]"):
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
    assert sorted(headers) == sorted(
        "accept accept-encoding authorization content-length content-type host user-agent".split()
    )


@both
async def test_events_are_utf_8_whatever_the_header_says(server):
    parts = [{"type": "text", "text": "!"}]
    halves = [f"data: {json.dumps(delta(half))}" for half in ("\ud83d", "\ude00")]
    body = (
        codecs.BOM_UTF8
        + events(
            delta("你好"), *halves, delta(parts, "stop", odd=["choices.delta.content"])
        ).content
    )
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


@both
async def test_odd_responses_are_read_alike(server):
    chunked = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
    closing = b"connection: close\r\n"
    whole = [
        b"HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n" + raw(closing),
        raw(closing + b"x-long: " + b"a" * 20_000 + b"\r\n"),
        b"HTTP/1.0 200 OK\r\n\r\n" + completion().content,
    ]
    broken = [
        raw()[:-1],
        chunked + b"2\r\n{}\r\n",
        chunked + b"nonsense\r\n",
        lambda handler: handler.wfile.write(chunked) and (time.sleep(0.05) or b"nonsense\r\n"),
        raw(closing + b"content-encoding: gzip\r\n"),
        b"not HTTP\r\n\r\n",
    ]
    server.replies += whole + broken
    async with ail.AsyncRuntime(OpenAIAgent("m", f"{server.url}?a=%2F%7e", max_retries=0)) as ai:
        for _ in whole:
            assert await ai.ask("x" * 1_100_000) == "ok"
        for _ in broken:
            with pytest.raises(ail.AgentError, match=r"connection .* \((?!timed out)"):
                await ai.ask("x")
    assert server.seen[0][0] == "/chat/completions?a=%2F%7e"


@both
async def test_a_connection_that_the_server_closed_meanwhile_is_not_used(server):
    server.replies += [lambda handler: handler.wfile.write(raw()) and time.sleep(0.1), completion()]
    async with ail.AsyncRuntime(OpenAIAgent("m", server.url, max_retries=0)) as ai:
        await ai.ask("x")
        time.sleep(0.6)  # the loop does not run
        assert await ai.ask("x") == "ok"


@both
async def test_a_timeout_bounds_a_reply_that_drips(any_client):
    server, make = any_client

    def drip(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while handler.wfile.write(b" "):
            time.sleep(0.02)

    server.replies.append(drip)
    async with ail.AsyncRuntime(make(timeout=0.2)) as ai:
        with pytest.raises(ail.AgentError, match="timed out"):
            await ai.ask("x")


@both
async def test_a_stream_may_outlast_the_timeout_but_not_fall_silent(server):
    def slowly(handler):
        handler.wfile.write(STREAM_HEAD + b"\r\n")
        for _ in range(12):
            handler.wfile.write(f"data: {json.dumps(delta('a'))}\n\n".encode())
            time.sleep(0.05)
        handler.rfile.read(1)

    server.replies.append(slowly)
    pieces = []
    async with ail.AsyncRuntime(OpenAIAgent("m", server.url, timeout=0.5)) as ai:
        with pytest.raises(ail.AgentError, match="timed out"):
            async for piece in ai.stream("x"):
                pieces.append(piece)
    assert pieces == ["a"] * 12


@both
async def test_the_agents_of_a_factory_are_closed(server):
    closed, made = threading.Event(), []

    def reply(handler):
        handler.wfile.write(raw())
        handler.rfile.read(1)
        closed.set()

    def make():
        made.append(OpenAIAgent("m", server.url, KEY))  # held, so that no finaliser closes it
        return made[-1]

    server.replies.append(reply)
    await ail.AsyncRuntime(agent_factory=make).ask("x")
    for _ in range(1000):
        await anyio.sleep(0 if closed.is_set() else 0.01)
    assert closed.is_set()


@both
async def test_leaving_a_silent_stream_closes_its_connection(any_client):
    server, make = any_client
    closed = threading.Event()

    def one_piece(handler):
        handler.wfile.write(STREAM_HEAD + f"\r\ndata: {json.dumps(delta('a'))}\n\n".encode())
        handler.rfile.read(1)
        closed.set()

    server.replies.append(one_piece)
    async with ail.AsyncRuntime(make()) as ai:
        async with ai.stream("x") as pieces:
            assert await anext(pieces) == "a"
        for _ in range(1000):
            await anyio.sleep(0 if closed.is_set() else 0.01)
        assert closed.is_set()


@both
async def test_a_response_that_is_given_up_is_not_read_to_its_end(any_client, monkeypatch):
    server, make = any_client
    monkeypatch.setattr("ail.agents._http.reading.MAX_BODY_BYTES", 100)
    for start in (STREAM_HEAD + b"\r\ndata: nonsense\n\n", raw(body=b" " * 999)[:-1]):
        server.replies.append(lambda h, start=start: h.wfile.write(start) and h.rfile.read(1))
    async with ail.AsyncRuntime(make()) as ai:
        with pytest.raises(ail.AgentError, match="no JSON object"):
            await anext(ai.stream("x"))
        with pytest.raises(ail.AgentError, match="larger than"):
            await ai.ask("x")


async def test_closing_a_runtime_spares_the_call_of_another(server):
    release = threading.Event()
    server.replies.append(lambda _: release.wait(60) and completion())
    agent = OpenAIAgent("m", server.url, max_retries=0)
    call = asyncio.ensure_future(ail.AsyncRuntime(agent).ask("x"))
    while not server.seen:
        await asyncio.sleep(0.01)
    await ail.AsyncRuntime(agent).aclose()
    release.set()
    assert await call == "ok"


def test_a_redirect_is_followed_only_within_the_origin(any_client):
    server, make = any_client
    with serving() as other, ail.Runtime(make("/old")) as ai:
        server.replies += [moved(307, "/new?a=b c"), moved(308, f"{server.url}/v2"), completion()]
        assert ai.ask("x") == "ok"
        assert [path for path, *_ in server.seen] == [
            "/old/chat/completions",
            "/new?a=b%20c",
            "/v2",
        ]
        assert len({(headers["authorization"], body) for _, headers, body, _ in server.seen}) == 1
        for status, target in [
            (307, f"{other.url}/v1"),
            (308, server.url.replace("127.0.0.1", "localhost")),
            (307, server.url.replace("http", "https")),
            (302, "/login"),
        ]:
            server.replies.append(moved(status, target))
            with pytest.raises(ail.AgentError, match=f"{status}, pointing to '{target}'"):
                ai.ask("x")
        server.replies += [moved(307, "/again")] * 6
        with pytest.raises(ail.AgentError, match="307"):
            ai.ask("x")
        assert (other.seen, server.replies) == ([], [])


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_proxied"),
    [
        ("127.0.0.1", "", True),
        ("127.0.0.1", "127.0.0.1", False),
        ("127.0.0.1", "other.test, *", False),
        ("127.0.0.1", "127.0.0.0/8", False),
        ("127.0.0.1", "127.0.0.1:1", True),
        ("llm.corp.test", "*.corp.test", False),
        ("llm.corp.test", "corp.test", False),
        ("llm.corp.test", "orp.test", True),
    ],
)
def test_the_environments_proxy(server, monkeypatch, host, no_proxy, is_proxied):
    server.replies += [completion()] * 2
    monkeypatch.setenv("http_proxy", server.url.removeprefix("http://"))
    monkeypatch.setenv("no_proxy", no_proxy)
    url = f"http://{host}:{server.server_port}"
    with ail.Runtime(OpenAIAgent("m", url)) as ai:
        ai.ask("blocking")
        with ai.timeout(60):
            ai.ask("on a loop")
    assert [path for path, *_ in server.seen] == [f"{url * is_proxied}/chat/completions"] * 2


def test_the_systems_proxy_is_for_all_but_this_machine(server, monkeypatch):
    server.replies += [completion()] * 2
    monkeypatch.setenv("ftp_proxy", "")  # Linux has no such setting, and would not be asked
    monkeypatch.setattr("httpx2._utils.getproxies", lambda: {"http": server.url})
    for url in ("http://llm.test", server.url):
        with ail.Runtime(OpenAIAgent("m", url)) as ai:
            ai.ask("x")
    assert [path for path, *_ in server.seen] == [
        "http://llm.test/chat/completions",
        "/chat/completions",
    ]


@pytest.mark.parametrize(("scheme", "advice"), [("ftp", "http://"), ("socks5", "socksio")])
def test_a_proxy_that_cannot_be_used(monkeypatch, scheme, advice):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("all_proxy", f"{scheme}://me:hunter2@127.0.0.1:1")
    with pytest.raises(ail.ConfigError, match=advice) as caught:
        ail.Runtime(OpenAIAgent("m", "http://127.0.0.1:1")).ask("x")
    assert "hunter2" not in str(caught.value)


@pytest.fixture
def secure(tmp_path, monkeypatch):
    """A server whose certificate is for llm.test, by an authority that SSL_CERT_FILE names."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("llm.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    route._trusted.cache_clear()
    with serving(tls) as server:
        yield server
    route._trusted.cache_clear()


@pytest.mark.parametrize("is_proxied", [False, True])
@both
async def test_tls_is_checked_and_a_tunnel_sees_no_key(server, secure, monkeypatch, is_proxied):
    if is_proxied:
        monkeypatch.setenv("https_proxy", server.url.replace("//", "//me:p%40ss@"))
    secure.replies += [completion()] * 2
    url = f"https://llm.test:{secure.server_port}"
    async with ail.AsyncRuntime(OpenAIAgent("m", url, KEY)) as ai:
        assert [await ai.ask("x"), await ai.ask("x")] == ["ok", "ok"]
    async with ail.AsyncRuntime(OpenAIAgent("m", url.replace("llm", "a"), max_retries=0)) as ai:
        with pytest.raises(ail.AgentError, match="certificate"):
            await ai.ask("x")
    (_, headers, _, first), (*_, second) = secure.seen
    assert (first, headers["proxy-authorization"]) == (second, None)
    login = f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    seen = {(sent["proxy-authorization"], sent["authorization"]) for _, sent, *_ in server.seen}
    assert seen == ({(login, None)} if is_proxied else set())


def test_aiohttp_comes_late_leaves_quietly_and_never_goes_around_a_mock():
    script = """
    import asyncio, gc, sys, warnings, ail
    warnings.simplefilter("ignore", ResourceWarning)
    sys.stderr = sys.stdout
    agent = ail.agents.OpenAIAgent("m", "URL")

    async def ask(times, agent=agent):
        ai = ail.AsyncRuntime(agent)
        return set(await asyncio.gather(*(ai.ask("x") for _ in range(times))))

    async def main():
        print(await ask(10), "aiohttp" in sys.modules)
        print(await ask(5), "aiohttp" in sys.modules)
        await ask(1, ail.agents.OpenAIAgent("m", "URL"))
        gc.collect()
        import pytest_httpx2, respx
        with respx.mock(using="httpcore2") as mock:
            mock.post().respond(json={"choices": [{"message": {"content": "mocked"}}]})
            print(await ask(15), ail.Runtime(agent).ask("x"))

    ail.Runtime(agent).ask("x")
    asyncio.new_event_loop().run_until_complete(main())
    """
    with serving() as server:
        server.socket.listen(32)
        server.replies += [completion()] * 17
        printed = python(script.replace("URL", server.url))
    assert printed == "{'ok'} False\n{'ok'} True\n{'mocked'} mocked\n"
    assert len(server.seen) == 17
