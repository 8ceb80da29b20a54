"""Types as a user's editor sees them. test_package.py has mypy check this file."""

from dataclasses import dataclass
from typing import assert_type

import ail

ai = ail.Runtime(agent=object())
aio = ail.AsyncRuntime(agent=object())


@dataclass
class Doc:
    id: str


@ai.tool
def search(query: str) -> list[Doc]:
    return []


@ai.tool(confirm=True)
async def send(to: str) -> bool:
    return True


@ai.skill
@ai.retry(max=2)
def summarise(text: str) -> str:
    return ai.ask("{text}", text=text)


class Calendar:
    def events(self) -> list[str]:
        return []


assert_type(ai.pick("x", [Doc("a")]), Doc)
assert_type(ai.pick("x", options=["a", "b"]), str)
assert_type(ai.extract("x", type=Doc), Doc)
assert_type(ai.extract("x", type=list[str]), list[str])
assert_type(ai.extract([], type=ail.sorted(Doc)), list[Doc])
assert_type(ai.extract("x", type={"a": int}), ail.Record)
assert_type(ai.eval("x", "good"), float)
assert_type(ai.eval("x", type=Doc), Doc)
assert_type(ai.eval("x", type={"a": float}), ail.Record)
assert_type(ai.act("x").finished, bool)
assert_type(ai.memory.get("k", default=None), str | None)
assert_type(search("q"), list[Doc])
assert_type(summarise("q"), str)
assert_type(ai.plugin(Calendar).events(), list[str])
assert_type(ai.type(Doc)("a"), Doc)
search(1)  # type: ignore[arg-type]
ai.context(usr="a")  # type: ignore[call-arg]


async def main() -> None:
    async with aio.context(user="u") as chat, aio.parallel() as p:
        assert_type(await chat.extract("x", type=Doc), Doc)
        assert_type(await aio.pick("x", [1, 2]), int)
        assert_type(p.judge("x"), bool)
        assert_type(p.task(send, "a"), bool)
        assert_type(p.task(search, "a"), list[Doc])
