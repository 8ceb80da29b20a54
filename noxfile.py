"""`nox` runs the tests that need only Python. `nox --list` shows the sessions that need more."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

import nox

nox.options.sessions = ["tests"]
nox.options.reuse_venv = "yes"

ROOT = Path(__file__).parent
CACHE = Path(os.environ.get("AIL_CACHE", ROOT / ".cache"))
TEST_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TESTED_TORCH = "torch==2.13.0"
FRAME_TESTS = [
    f"tests/test_{name}.py"
    for name in ("retry", "timeout_and_parallel", "conversations", "types", "tools", "spec")
]


def conda(session: nox.Session, name: str, *packages: str) -> Path:
    """The `bin` folder of programs from conda-forge, installed on first use."""
    prefix = CACHE / name
    if not (prefix / "ready").exists():
        manager = shutil.which("micromamba") or shutil.which("conda")
        if manager is None:
            session.error("This session needs micromamba or conda on PATH.")
        session.run(
            manager,
            "create",
            "-qy",
            "-p",
            prefix,
            "--override-channels",
            "-c",
            "conda-forge",
            *packages,
            external=True,
            silent=True,
        )
        (prefix / "ready").touch()
    return prefix / "bin"


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextlib.contextmanager
def serving(
    command: list[object], is_ready: Callable[[], object], **options: object
) -> Iterator[None]:
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options)
        try:
            for _ in range(600):
                with contextlib.suppress(OSError, subprocess.CalledProcessError):
                    is_ready()
                    break
                if server.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(log.read().decode(errors="replace"))
                time.sleep(0.1)
            yield
        finally:
            server.send_signal(signal.SIGINT)
            server.wait()


@contextlib.contextmanager
def llama_server(session: nox.Session, model: str, *flags: object) -> Iterator[str]:
    """A llama.cpp server on loopback. Yields its base URL."""
    program = conda(session, "llama", "llama.cpp=*=cpu*") / "llama-server"
    weights = CACHE / f"{model.rpartition('/')[2]}.gguf"
    if not weights.exists():
        session.install("gguf", "huggingface_hub", "safetensors", "ml_dtypes")
        session.run("python", "tests/make_gguf.py", model, weights)
    address = f"http://127.0.0.1:{(port := free_port())}"
    command = [
        program,
        "-m",
        weights,
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "-c",
        4096,
        "-np",
        1,
        "--no-ui",
        *flags,
    ]
    with serving(command, lambda: urllib.request.urlopen(f"{address}/health").close()):
        yield f"{address}/v1"


@contextlib.contextmanager
def postgres_server(session: nox.Session) -> Iterator[str]:
    """A throwaway PostgreSQL server on loopback. Yields its URL."""
    programs, port = conda(session, "postgresql", "postgresql"), free_port()
    with tempfile.TemporaryDirectory() as folder:
        as_user: dict[str, object] = {"cwd": folder}
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # PostgreSQL refuses to run as root
            as_user["user"] = "nobody"
            shutil.chown(folder, "nobody")
            # The cache may lie in a home folder that no one else can enter.
            programs = (
                shutil.copytree(programs.parent, Path(folder, "programs"), symlinks=True) / "bin"
            )
        setup = [
            programs / "initdb",
            "-D",
            "data",
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
        ]
        subprocess.run(setup, check=True, stdout=subprocess.DEVNULL, **as_user)
        command = [
            programs / "postgres",
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-k",
            folder,
            "-N",
            300,
        ]
        probe = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
        with serving(command, lambda: subprocess.run(probe, check=True), **as_user):
            yield f"postgresql://postgres@127.0.0.1:{port}"


@nox.session
def tests(session: nox.Session) -> None:
    """Every test that needs no server, model or browser."""
    session.install("-e", ".[test]")
    session.run("pytest", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff on all code, and strict mypy on the source."""
    session.install("-e", ".[test]", "ruff")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")


@nox.session(venv_backend="none")
@nox.parametrize("version", ["3.12", "3.13", "3.14"])
def frames(session: nox.Session, version: str) -> None:
    """The code that depends on the interpreter, on the other Python versions."""
    python = conda(session, f"python{version}", f"python={version}", "pip") / "python"
    needed = "pytest pytest-asyncio pytest-timeout hypothesis trio ipykernel".split()
    session.run(
        python, "-m", "pip", "install", "-q", "-e", ".", *needed, external=True, silent=True
    )
    session.run(python, "-m", "pytest", *FRAME_TESTS, external=True)


@nox.session
def llama(session: nox.Session) -> None:
    """The HTTP agents against real llama.cpp servers, with and without a template for tools."""
    session.install("-e", ".[test]")
    with (
        llama_server(session, TEST_MODEL) as plain,
        llama_server(
            session, TEST_MODEL, "--chat-template-file", "tests/tools_template.jinja"
        ) as with_tools,
    ):
        session.run(
            "pytest",
            "-m",
            "llama",
            *session.posargs,
            env={"LLAMA_URL": plain, "LLAMA_TOOLS_URL": with_tools},
        )


@nox.session
def postgres(session: nox.Session) -> None:
    """The tests of stores and durable runs, on a real PostgreSQL."""
    session.install("-e", ".[test]")
    with postgres_server(session) as url:
        session.run("pytest", "-m", "postgres", *session.posargs, env={"POSTGRES_URL": url})


@nox.session
def browser(session: nox.Session) -> None:
    """The support desk's page, in the Chromium that is on PATH."""
    session.install("-e", ".[test]", "playwright")
    session.run("pytest", "-m", "browser", *session.posargs)


@nox.session
def model(session: nox.Session) -> None:
    """The local agent and embedder, and the examples, on real models."""
    session.install(TESTED_TORCH)
    session.install("-e", ".[test,local,examples]")
    session.run("pytest", "-m", "model", *session.posargs)


@nox.session(reuse_venv=False)
def package(session: nox.Session) -> None:
    """Installs from a built wheel and from a git URL, and runs outside the checkout."""
    with tempfile.TemporaryDirectory() as folder, session.chdir(folder):
        session.run("python", "-m", "pip", "wheel", "-q", "--no-deps", ROOT)
        for source in (next(Path(folder).glob("*.whl")), f"git+{ROOT.as_uri()}"):
            session.install(str(source))
            session.run("python", shutil.copy(ROOT / "tests" / "installed.py", folder))
            session.run("python", "-m", "pip", "uninstall", "-qy", "ail-sdk")


if __name__ == "__main__":
    sys.exit(nox.main())
