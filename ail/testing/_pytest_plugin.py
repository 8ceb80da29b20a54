"""The `cassette` fixture. pytest loads this wherever ail-sdk is installed."""

import re
import zlib
from collections.abc import Callable, Iterator

import pytest

from ail.testing._cassette import Cassette


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--record-cassettes", action="store_true", help="call real agents, and record them"
    )


@pytest.fixture
def cassette(
    request: pytest.FixtureRequest,
) -> Iterator[Callable[[Callable[[], object]], Cassette]]:
    """`cassette(make_agent)` replays cassettes/<module>/<test>.json beside the test.

    Under `--record-cassettes` it calls `make_agent()` and records instead.
    """
    name = request.node.nodeid.partition("::")[2]
    safe = re.sub(r"[^\w.-]+", "_", name)[:100]
    stem = safe if safe == name else f"{safe}{zlib.crc32(name.encode()):08x}"
    made: list[Cassette] = []

    def make(make_agent: Callable[[], object]) -> Cassette:
        file = f"{stem}.{len(made) + 1}.json" if made else f"{stem}.json"
        path = request.path.parent / "cassettes" / request.path.stem / file
        made.append(
            Cassette(path, make_agent() if request.config.getoption("record_cassettes") else None)
        )
        return made[-1]

    failures = request.session.testsfailed
    yield make
    if request.session.testsfailed == failures:
        for each in made:
            each.assert_all_played()
