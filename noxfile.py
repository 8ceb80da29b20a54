"""`nox` runs the tests that need only Python. `nox --list` shows the sessions that need more."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

import nox

nox.options.sessions = ["tests"]
nox.options.reuse_venv = "yes"
nox.options.default_venv_backend = "uv|virtualenv"

ROOT = Path(__file__).parent
CACHE = Path(os.environ.get("AIL_CACHE", ROOT / ".cache"))
TEST_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MEASURED_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
TOOLS_TEMPLATE = ("--chat-template-file", "tests/tools_template.jinja")
TESTED_TORCH = "torch==2.13.0"
FRAME_TESTS = [
    f"tests/test_{name}.py"
    for name in ("retry", "timeout_and_parallel", "conversations", "types", "tools", "spec")
]


def conda(session: nox.Session, prefix: Path, *packages: str) -> Path:
    """The `bin` folder of programs from conda-forge, installed under `prefix` on first use."""
    if not (prefix / "ready").exists():
        manager = shutil.which("micromamba") or shutil.which("conda")
        if manager is None:
            session.error("This session needs micromamba or conda on PATH.")
        create = "create -qy --override-channels -c conda-forge -p".split()
        session.run(manager, *create, prefix, *packages, external=True, silent=True)
        (prefix / "ready").touch()
    return prefix / "bin"


def install_with_torch(session: nox.Session, *packages: str) -> None:
    """pip installs torch, since its settings may name a build for CPUs, which uv would not read."""
    session.install("pip")
    session.run("python", "-m", "pip", "install", "--no-compile", TESTED_TORCH, silent=True)
    session.install(*packages)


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
    program = conda(session, CACHE / "llama", "llama.cpp=*=cpu*") / "llama-server"
    weights = CACHE / f"{model.rpartition('/')[2]}.gguf"
    if not weights.exists():
        session.install("gguf", "huggingface_hub", "safetensors", "ml_dtypes")
        session.run("python", "tests/make_gguf.py", model, weights)
    address = f"http://127.0.0.1:{(port := free_port())}"
    options = f"--host 127.0.0.1 --port {port} -c 4096 -np 1 --temp 0 --no-ui".split()
    command = [program, "-m", weights, *options, *flags]
    with serving(command, lambda: urllib.request.urlopen(f"{address}/health").close()):
        yield f"{address}/v1"


@contextlib.contextmanager
def postgres_server(session: nox.Session) -> Iterator[str]:
    """A throwaway PostgreSQL server on loopback. Yields its URL."""
    with tempfile.TemporaryDirectory() as folder:
        # Not in the cache, which may lie in a home folder that the server's user cannot enter.
        # A copy would not do either: the programs hold the path that they were installed under.
        programs, port = conda(session, Path(folder, "programs"), "postgresql"), free_port()
        session.env["POSTGRES_PROGRAMS"] = str(programs)  # for tests that stop a server
        as_user: dict[str, object] = {"cwd": folder}
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # PostgreSQL refuses to run as root
            as_user["user"] = "nobody"
            shutil.chown(folder, "nobody")
        setup = [programs / "initdb", *"-D data -U postgres -A trust -E UTF8 --no-locale".split()]
        subprocess.run(setup, check=True, stdout=subprocess.DEVNULL, **as_user)
        options = f"-D data -h 127.0.0.1 -p {port} -N 300".split()
        command = [programs / "postgres", *options, "-k", folder]
        probe = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
        with serving(command, lambda: subprocess.run(probe, check=True), **as_user):
            yield f"postgresql://postgres@127.0.0.1:{port}"


def pytest(session: nox.Session, *arguments: str, **env: str) -> None:
    """Runs pytest, and leaves its coverage data for the `coverage` session."""
    session.run("coverage", "run", "-m", "pytest", *arguments, *session.posargs, env=env)


@nox.session
def tests(session: nox.Session) -> None:
    """Every test that needs no server, model or browser."""
    session.install("-e", ".[test]")
    pytest(session)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff on all code, and strict mypy and the layers on the source."""
    session.install("-e", ".[test]", "ruff", "import-linter")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports", "--no-cache")


@nox.session
@nox.parametrize("version", ["3.12", "3.13", "3.14"])
def frames(session: nox.Session, version: str) -> None:
    """The code that depends on the interpreter, on the other Python versions."""
    python = conda(session, CACHE / f"python{version}", f"python={version}") / "python"
    session.install("uv")
    packages = "-e . pytest pytest-asyncio pytest-timeout hypothesis trio ipykernel".split()
    session.run("uv", "pip", "install", "-q", "-p", python, *packages)
    session.run(python, "-m", "pytest", *FRAME_TESTS, *session.posargs, external=True)


@nox.session
def llama(session: nox.Session) -> None:
    """The HTTP agents against real llama.cpp servers, with and without a template for tools."""
    session.install("-e", ".[test]")
    with (
        llama_server(session, TEST_MODEL) as plain,
        llama_server(session, TEST_MODEL, *TOOLS_TEMPLATE) as with_tools,
    ):
        pytest(session, "-m", "llama", LLAMA_URL=plain, LLAMA_TOOLS_URL=with_tools)


@nox.session
def postgres(session: nox.Session) -> None:
    """The tests of stores and durable runs, on a real PostgreSQL."""
    session.install("-e", ".[test]")
    with postgres_server(session) as url:
        pytest(session, "-m", "postgres", POSTGRES_URL=url)


@nox.session
def browser(session: nox.Session) -> None:
    """The support desk's page, in the Chromium that is on PATH."""
    session.install("-e", ".[test]", "playwright")
    pytest(session, "-m", "browser")


@nox.session
def model(session: nox.Session) -> None:
    """The local agent and embedder, and the examples, on real models."""
    install_with_torch(session, "-e", ".[test,local]")
    pytest(session, "-m", "model")


@nox.session(reuse_venv=False, venv_backend="virtualenv")
def package(session: nox.Session) -> None:
    """Installs from a built wheel and from a git URL, and runs outside the checkout."""
    with tempfile.TemporaryDirectory() as folder, session.chdir(folder):
        session.run("python", "-m", "pip", "wheel", "-q", "--no-deps", ROOT)
        # A repository of the files as they are now, committed or not.
        git = ["git", "--git-dir", "repo/.git", "-c", "user.name=t", "-c", "user.email=t@t.test"]
        session.run("git", "init", "-q", "repo", external=True)
        for step in ("add -A", "commit -qm snapshot"):
            session.run(*git, "--work-tree", ROOT, *step.split(), external=True)
        for source in (next(Path(folder).glob("*.whl")), f"git+{Path(folder, 'repo').as_uri()}"):
            session.install(str(source))
            session.run("python", shutil.copy(ROOT / "tests" / "installed.py", folder))
            session.run("python", "-m", "pip", "uninstall", "-qy", "ail-sdk")


@nox.session
def coverage(session: nox.Session) -> None:
    """Branch coverage of the sessions that have been run since the last report."""
    session.install("coverage")
    session.run("coverage", "combine", "-q")
    session.run("coverage", "report")


@nox.session
def speed(session: nox.Session) -> None:
    """CPU a call, beside six other libraries."""
    session.install("uv")
    environments = ("--environments", CACHE / "peers")
    session.run("python", "benchmarks/speed.py", *environments, *session.posargs)


@nox.session
def benchmark(session: nox.Session) -> None:
    """Another script of benchmarks/. An argument POSTGRES stands for a server started for it."""
    script, *arguments = session.posargs or ["scaling"]
    install_with_torch(session, "-e", ".[test,local]", "psutil")
    with contextlib.ExitStack() as stack:
        if "POSTGRES" in arguments:
            url = stack.enter_context(postgres_server(session))
            arguments[arguments.index("POSTGRES")] = f"{url}/postgres"
        session.run("python", f"benchmarks/{script}.py", *arguments)


@nox.session
def accuracy(session: nox.Session) -> None:
    """Accuracy on labelled files, beside three other libraries on one llama.cpp server."""
    install_with_torch(session, "-e", ".[local]", "uv")
    with llama_server(session, MEASURED_MODEL, *TOOLS_TEMPLATE) as url:
        options = ("--base-url", url, "--environments", CACHE / "peers")
        session.run("python", "benchmarks/accuracy.py", *options, *session.posargs)


@nox.session
def decisions(session: nox.Session) -> None:
    """Decisions beside a plain call, on llama.cpp. A first argument names the model."""
    arguments = list(session.posargs)
    model = arguments.pop(0) if arguments and arguments[0][0] != "-" else MEASURED_MODEL
    session.install("-e", ".")
    # A new folder unless --out names one, since saved results would hide a change to the code.
    out = CACHE / "decisions" / f"{model.rpartition('/')[2]}-{time.strftime('%Y%m%d-%H%M%S')}"
    with llama_server(session, model) as url:
        options = ("--base-url", url, "--out", out)
        session.run("python", "benchmarks/decisions.py", *options, *arguments)
