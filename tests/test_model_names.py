"""The models that the manual, the examples and the source name are in service, with no end set."""

import re

import pytest
from genai_prices.data import providers
from pydantic_ai.providers import _model_deprecations
from support import ROOT

PLACES = ["README*.md", "docs/*.md", "examples/**/*", "benchmarks/**/*.py", "ail*/**/*.py"]
# In quotes or after a space, and not the start of a regular expression or of an address.
NAME = re.compile(
    r"""(?<=["'` ])(?:gpt-\d|o\d-|claude-[a-z]|gemini-\d|deepseek-[a-z]|text-embedding-)"""
    r"""[\w.-]*\w(?=\\?["'`]|[\s,]|\.\s)"""
)
PRICED = [
    m for p in providers if p.id in ("openai", "anthropic", "google", "deepseek") for m in p.models
]
DEPRECATED = {
    name
    for title, table in vars(_model_deprecations).items()
    if title.endswith("_DEPRECATIONS")
    for name in table
}


def is_current(name):
    """An alias goes with its dated snapshot. DeepSeek's retirements are only in comments."""
    if any(re.fullmatch(rf"{re.escape(name)}(-[\d-]{{8,10}})?", each) for each in DEPRECATED):
        return False
    model = next((model for model in PRICED if model.is_match(name)), None)
    return bool(model) and not (model.deprecated or "retirement" in (model.price_comments or ""))


def test_every_model_that_is_named_is_current():
    named = {
        name: str(path.relative_to(ROOT))
        for place in PLACES
        for path in ROOT.glob(place)
        if path.suffix in (".md", ".py", ".ipynb")
        for name in NAME.findall(path.read_text("utf-8"))
    }
    assert {name.split("-")[0] for name in named} >= {"gpt", "claude", "deepseek", "text"}
    assert {name: path for name, path in named.items() if not is_current(name)} == {}


@pytest.mark.parametrize("name", ["gpt-4o-mini", "claude-sonnet-4-5", "deepseek-chat", "gpt-0-x"])
def test_the_check_knows_a_model_that_is_not(name):
    assert NAME.findall(f'Agent("{name}")') == [name]
    assert not is_current(name)
