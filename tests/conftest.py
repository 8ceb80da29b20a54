import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.register_profile("fuzz", max_examples=20_000, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch):
    for vendor in ("OPENAI", "ANTHROPIC", "DEEPSEEK"):
        monkeypatch.delenv(f"{vendor}_API_KEY", raising=False)
        monkeypatch.delenv(f"{vendor}_BASE_URL", raising=False)
    monkeypatch.delenv("AIL_DEBUG", raising=False)
    monkeypatch.setenv("AIL_HTTP_CLIENT", "httpx2")
