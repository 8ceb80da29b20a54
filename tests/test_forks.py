"""A runtime that was made and used before a fork."""

import os

import pytest
from support import python

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

SERVER = """
import gc, http.server, json, os, sys, threading, warnings
import httpx2, ail
from ail.agents import OpenAIAgent
warnings.simplefilter("ignore", DeprecationWarning)

class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        body = json.dumps({"choices": [{"message": {"content": str(self.client_address)}}]})
        head = f"HTTP/1.1 200 OK\\r\\ncontent-length: {len(body)}\\r\\n\\r\\n"
        self.wfile.write((head + body).encode())

server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
url = f"http://127.0.0.1:{server.server_port}"
"""


@pytest.mark.parametrize(
    "option",
    [
        "",
        "http_client='aiohttp'",
        "http_client=httpx2.Client()",
        "http_client=httpx2.AsyncClient()",
        "client=__import__('openai').OpenAI(base_url=url, api_key='k')",
    ],
)
def test_the_child_neither_uses_nor_closes_the_parents_connections(option):
    script = f"""
ai = ail.Runtime(OpenAIAgent("m", url, max_retries=0, {option}))
def connections():
    with ai.timeout(20):
        on_the_loop = ai.ask("x")
    return {{on_the_loop, ai.ask("x")}}
parents = connections()
if (child := os.fork()) == 0:
    shared = parents & connections()
    ai.close()
    del ai
    gc.collect()
    sys.exit(bool(shared))
print(os.waitpid(child, 0)[1], bool(connections()))
ai.close()
"""
    assert python(SERVER + script) == "0 True\n"


def test_a_child_does_not_wait_for_calls_that_stayed_in_the_parent():
    script = """
    import os, threading, time, warnings, ail
    warnings.simplefilter("ignore", DeprecationWarning)
    entered, release = threading.Event(), threading.Event()

    class Agent:
        def reset(self): ...
        def send(self, message):
            if "hold" in message:
                entered.set()
                release.wait(60)
            return "ok"

    ai = ail.Runtime(Agent(), rate="2/s")
    for _ in range(2):  # one holds the agent, and the other the rate's gate
        threading.Thread(target=ai.ask, args=["hold"]).start()
    entered.wait(60)
    time.sleep(0.05)
    if (child := os.fork()) == 0:
        with ai.timeout(20):
            print(ai.ask("x"), flush=True)
        os._exit(0)
    os.waitpid(child, 0)
    release.set()
    """
    assert python(script) == "ok\n"
