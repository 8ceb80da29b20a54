import json
import os
import signal

import pytest
from hypothesis import settings
from official import request_faults

from ail.agents._http.endpoint import Endpoint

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


@pytest.fixture(autouse=True)
def request_check(request):
    """Fails a test that sent what the official types lack, whatever the transport or the mock.

    It gives a function that returns the faults so far, and forgets them.
    """
    sent, exchange = set(), Endpoint._exchange
    allowed = [place for mark in request.node.iter_markers("unofficial") for place in mark.args]

    def note(endpoint, path, payload, headers, *rest, **options):
        version = (headers or {}).get("anthropic-version")
        sent.add((endpoint.host, path, json.dumps(payload, default=repr), version))
        return exchange(endpoint, path, payload, headers, *rest, **options)

    def take():
        found = set()
        while sent:
            host, path, text, version = sent.pop()
            found.update(request_faults(host, path, json.loads(text), allowed, version))
        return sorted(found)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Endpoint, "_exchange", note)
        yield take
    if found := take():
        pytest.fail(
            "\n".join(found) + "\nList a vendor's own field in official.EXTENSIONS. Mark a test "
            'that passes one of its own with @pytest.mark.unofficial("the.place").',
            pytrace=False,
        )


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
