"""Types as a user's editor sees them. test_package.py has mypy and pyright check this file."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Any, Literal, assert_type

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


@ai.type
class Order:
    id: str


@ai.type
@dataclass
class Refund:
    id: str


class Team(Enum):
    SALES = "sales"


def redact(call: ail.Call, proceed: Callable[[ail.Call], Any]) -> Any:
    assert_type(call.request, ail.agents.Request)
    assert_type(call.args, dict[str, Any])
    return proceed(call.map_text(str.lower))


async def guard(call: ail.Call, proceed: Callable[[ail.Call], Awaitable[Any]]) -> Any:
    return await proceed(call)


class Calendar:
    def events(self) -> list[str]:
        return []


assert_type(ai.pick("x", [Doc("a")]), Doc)
assert_type(ai.pick("x", options=["a", "b"]), str)
assert_type(ai.extract("x", type=Doc), Doc)
assert_type(ai.extract("x", type=list[str]), list[str])
assert_type(ai.extract("x", type=ail.quoted(str)), str)
assert_type(ai.extract("x", type=list[Annotated[str, ail.quoted]]), list[str])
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
assert_type(ai.extract("x", type=Order).id, str)
assert_type(ai.extract("x", type=Doc | None), Doc | None)
assert_type(ai.extract("x", type=Doc | list[Order]), Doc | list[Order])
assert_type(ai.extract("x", type=Literal["a", "b"]), Literal["a", "b"])
assert_type(ai.extract("x", type=Annotated[int, "a year"]), int)
assert_type(ai.pick("x", Literal["a", "b"]), Literal["a", "b"])
assert_type(ai.pick("x", Team), Team)
assert_type(ai.pick("x", {"a": "the first"}), str)
assert_type(ai.stream("x"), ail.Stream[str])
assert_type(ai.act("x", type=Doc), Doc)
assert_type(ai.stream("x", type=Doc), ail.Stream[Doc | ail.Record])
assert_type(ai.stream("x", type=Doc | None), ail.Stream[Doc | ail.Record | None])
assert_type(ai.stream("x", type=list[Doc]), ail.Stream[list[Doc | ail.Record]])
assert_type(ai.stream("x", type={"a": int}), ail.Stream[ail.Record])
assert_type(ai.map(summarise, ["a"]), ail.Stream[str])
assert_type(ai.memory.search("x", top_k=1), list[str])
assert_type(ai.questions.list(user="u"), list[ail.Question])
assert_type(ai.conversation().save(), ail.Snapshot)
with ai.retry():
    reply = ai.ask("x")
assert_type(reply, str)
with ai.around(redact), ai.context(agent=object(), temperature=0, max_tokens=9, effort="low"):
    ail.Runtime(object(), around=[redact, guard], budget=ail.Budget(calls=1))
with ai.context(fresh=True, history=[{"role": "user", "content": "x"}]) as ctx:
    assert_type(ctx.messages, list[dict[str, Any]])
assert_type(Refund(id="a"), Refund)
MYPY = False
if not MYPY:  # mypy takes the name for true. See docs/limits.md.
    assert_type(Order(id="a"), Order)
ai.memory.search("x", top=1)  # type: ignore[call-arg]
ai.context(temperature="hot")  # type: ignore[arg-type]
ai.around(search)  # type: ignore[arg-type]
search(1)  # type: ignore[arg-type]
ai.context(usr="a")  # type: ignore[call-arg]


async def main() -> None:
    async with aio.context(user="u") as chat, aio.parallel() as p:
        assert_type(await chat.extract("x", type=Doc), Doc)
        assert_type(await aio.pick("x", [1, 2]), int)
        assert_type(p.judge("x"), bool)
        assert_type(p.task(send, "a"), bool)
        assert_type(p.task(search, "a"), list[Doc])
    async with aio.retry():
        doc = await aio.extract("x", type=Doc | None)
    assert_type(doc, Doc | None)
    assert_type(await aio.pick("x", Literal["a", "b"]), Literal["a", "b"])
    async for part in aio.stream("x", type=Doc):
        assert_type(part, Doc | ail.Record)
