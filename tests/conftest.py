import os
import signal

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.register_profile("fuzz", max_examples=20_000, deadline=None, database=None)
settings.load_profile("quick")

# A shell starts background jobs with Ctrl-C ignored, and several tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch):
    for vendor in ("OPENAI", "ANTHROPIC", "DEEPSEEK"):
        monkeypatch.delenv(f"{vendor}_API_KEY", raising=False)
        monkeypatch.delenv(f"{vendor}_BASE_URL", raising=False)
    monkeypatch.delenv("AIL_DEBUG", raising=False)
    monkeypatch.delenv("AIL_HTTP_CLIENT", raising=False)


DATABASES = ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)]


def new_database(kind, folder):
    if kind == "sqlite":
        return str(folder / "存储 ?.db")
    import psycopg

    server, name = os.environ["POSTGRES_URL"], f"test_{os.urandom(6).hex()}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server}/{name}"


@pytest.fixture(params=DATABASES)
def database(request, tmp_path):
    """A new, empty store."""
    return new_database(request.param, tmp_path)


@pytest.fixture(params=[None, *DATABASES])
def store(request, tmp_path):
    """Like `database`, or no store at all."""
    return request.param and new_database(request.param, tmp_path)
