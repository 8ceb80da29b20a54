"""Agents for tests, and a way to run one test body on both runtimes."""

import ast
import contextlib
import inspect
import linecache
import re
import socket
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import anyio
import pytest

import ail

ROOT = Path(__file__).parent.parent
_SYNC_SPELLINGS = {
    r"\bawait anyio\.sleep\b": "__import__('time').sleep",
    r"\basync (?=def |with |for )": "",
    r"\bawait ": "",
    r"\bAsyncRuntime\b": "Runtime",
    r"\baclose\b": "close",
    r"\banext\b": "next",
}


def both(test):
    """Run an async test under asyncio and trio, and its sync spelling on `ail.Runtime`.

    The sync spelling is real source, with `async` and `await` taken out, so blocks that look at
    their own frame meet just what a user would write.
    """
    lines, first = inspect.getsourcelines(test)
    start = next(at for at, line in enumerate(lines) if line.startswith("async def"))
    source = "\n" * (first + start - 1) + "".join(lines[start:])
    for pattern, spelling in _SYNC_SPELLINGS.items():
        source = re.sub(pattern, spelling, source)
    filename = f"<sync {test.__module__}.{test.__name__}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    defined = {}
    exec(compile(ast.parse(source), filename, "exec"), test.__globals__, defined)

    def run(runtime, **fixtures):
        if runtime == "sync":
            defined[test.__name__](**fixtures)
        else:
            anyio.run(lambda: test(**fixtures), backend=runtime)

    parameters = inspect.signature(test).parameters.values()
    runtime = inspect.Parameter("runtime", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    run.__signature__ = inspect.Signature([runtime, *parameters])
    run.__name__ = test.__name__
    run.pytestmark = getattr(test, "pytestmark", [])
    return pytest.mark.parametrize("runtime", ["sync", "asyncio", "trio"])(run)


class Replies:
    """A plain agent that gives its replies in turn, and repeats the last."""

    stateless = True

    def __init__(self, *replies):
        self.replies = list(replies)
        self.sent = []
        self._lock = threading.Lock()

    def send(self, message):
        with self._lock:
            self.sent.append(message)
            reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if isinstance(reply, BaseException):
            raise reply
        return reply(message) if callable(reply) else reply


class Slow:
    """An async agent that echoes the last line after a delay, and notes being cancelled."""

    stateless = True

    def __init__(self, seconds):
        self.seconds = seconds
        self.started = threading.Event()
        self.cancelled = threading.Event()

    async def send(self, message):
        self.started.set()
        try:
            await anyio.sleep(self.seconds)
        except anyio.get_cancelled_exc_class():
            self.cancelled.set()
            raise
        return last_line(message)


def last_line(message):
    return message.splitlines()[-1].removeprefix("user: ")


def contents(conversation):
    return [message.content for message in conversation.history]


def replying(*replies):
    return ail.Runtime(Replies(*replies))


def python(code, *args, timeout=100, **options):
    """Run a script in a new interpreter, and return what it printed."""
    command = [sys.executable, *args] if args else [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr, done.stderr
    return done.stdout


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextlib.contextmanager
def listening(port, *arguments, **options):
    """Runs Python with these arguments, from when it listens on the port to the block's end."""
    with subprocess.Popen([sys.executable, *map(str, arguments)], cwd=ROOT, **options) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def example_program(page, folder):
    """A page's Python blocks as one file, each on its own lines, and what they say they print."""
    lines, in_code = [], False
    for line in page.read_text("utf-8").splitlines():
        in_code &= line != "```"
        lines.append(line if in_code else "")
        in_code |= line == "```python"
    program = folder / "example.py"
    program.write_text("\n".join(lines), "utf-8")
    return program, [line.removeprefix("# => ") for line in lines if line.startswith("# => ")]
