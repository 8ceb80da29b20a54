"""Run by `nox -s package`, outside the checkout, with only the core installed."""

from importlib import metadata, resources

import ail
from ail.testing import ScriptedAgent

assert "site-packages" in ail.__file__
assert all((resources.files(name) / "py.typed").is_file() for name in ("ail", "ail_sync"))
packages = {each.name for each in metadata.distributions()} - {"pip", "setuptools", "wheel"}
assert len(packages) <= 23, packages

ai = ail.Runtime(ScriptedAgent(extract=[{"n": 1}, {"n": 2}], validate=["too small", True]))
with ai.timeout("1m"), ai.retry():
    record = ai.extract("text", {"n": int})
    ai.validate(record, "Large")
assert record.n == 2

USES = [
    ("local", lambda: ail.agents.LocalAgent("any")),
    ("local", ail.agents.LocalEmbedder),
    ("store", lambda: ail.Runtime(ScriptedAgent(), store="a.db")),
    ("learn", lambda: ail.Runtime(ScriptedAgent(), learned="learned")),
    ("prices", lambda: ai.budget(cost=1)),
    ("mcp", lambda: ai.mcp(["server"])),
]
for extra, use in USES:
    try:
        use()
    except ail.ConfigError as error:
        message = str(error)
    else:
        message = ""
    assert f'pip install ".[{extra}]"' in message, extra
print(f"ok, with {len(packages)} packages")
