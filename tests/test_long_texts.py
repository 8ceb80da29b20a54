"""`extract` from a text beyond the window, against a model that reads whatever it is sent."""

import json
import random
import re
from typing import Annotated

import anyio
import pydantic
import pytest
from support import both

import ail
from ail.agents import ChatAgent, Reply

ORDER = {"name": str, "count": int}
RECORD = re.compile(r"<(\w+)\s+(?:wants|要)\s+(\d+)>")


def orders(text, task):
    return [{"name": name, "count": int(count)} for name, count in RECORD.findall(text)]


class Reader(ChatAgent):
    """It has a window and a limit on its replies, both in characters, and ends in any order."""

    def __init__(self, read=orders, window=3_000, longest=10**9, tells=True):
        self.read, self.window, self.longest, self.tells = read, window, longest, tells
        self.prompts, self.failures, self.running, self.most = [], 0, 0, 0
        self.random = random.Random(0)

    async def complete(self, request):
        size = sum(len(message.content) for message in request.messages)
        if size > self.window:
            self.failures += 1
            told = f"prompt is too long: {size} tokens > {self.window} maximum"
            raise ail.ContextOverflowError(told if self.tells else "too long")
        self.running += 1
        self.most = max(self.most, self.running)
        for _ in range(self.random.randrange(1, 9)):
            await anyio.lowlevel.checkpoint()
        self.running -= 1
        self.prompts.append(prompt := request.turns[0].content)
        if request.operation == "sort":
            names = re.findall(r"^(\d+)\. (.*)", prompt, re.M)
            return Reply(str([int(n) for n, _ in sorted(names, key=lambda pair: pair[1])]))
        if request.operation != "extract":
            return Reply("Noted.")
        text, task = prompt.split("[Source Text]\n")[1].split("\n[Extraction Task]\n")
        if len(reply := json.dumps(self.read(text, task), ensure_ascii=False)) > self.longest:
            self.failures += 1
            return Reply(reply[: self.longest], "length")
        return Reply(reply)


def listing(count):
    return "".join(f"<n{n} wants {n}>\n" for n in range(count))


@pytest.mark.parametrize("seed", range(60))
def test_no_record_is_lost_doubled_or_moved(seed):
    rng = random.Random(seed)
    gaps = rng.choice(
        [["\n"], ["\r\n"], [" "], [""], ["。"], ["\n\n", ". ", "\n## Next\n", "好" * 90]]
    )
    inner, names = rng.choice([" ", "\n", "\r\n\r\n"]), rng.choice([1, 2, 5, 1_000])
    text = "".join(
        f"<张{rng.randrange(names)}{inner}要{inner}{rng.randrange(min(names, 9))}>"
        + rng.choice(gaps) * rng.choice([1] * 30 + [40])
        for _ in range(rng.randrange(300, 900))
    )
    agent = Reader(orders, rng.randrange(2_000, 6_000), rng.choice([900, 10**9]), seed % 2)
    assert ail.Runtime(agent=agent).extract(text, [ORDER]) == orders(text, "")
    assert agent.most <= 8


@pytest.mark.parametrize("seed", range(20))
def test_a_fragment_at_the_edge_of_a_part_gives_way_to_its_whole_record(seed):
    def read(text, task):
        found = re.findall(r"(?:Name: (\w+)\n)?(?:Phone: (\d+)\n)?", text + "\n")
        return [{"name": n or None, "phone": p or None} for n, p in found if n or p]

    rng = random.Random(seed)
    text = "".join(
        f"Name: p{rng.randrange(999)}\nPhone: {rng.randrange(9**9)}\n"
        + "-\n" * rng.choice([0, 0, 90])
        for _ in range(200)
    )
    ai = ail.Runtime(agent=Reader(read, rng.randrange(2_000, 4_000)))
    assert ai.extract(text, [{"name": str | None, "phone": str | None}]) == read(text, "")


def test_an_item_that_each_call_words_differently_is_kept_once():
    def read(text, task):
        return [order | {"note": f"Wants some ({len(text)})"} for order in orders(text, task)]

    found = ail.Runtime(agent=Reader(read)).extract(listing(500), [ORDER | {"note": str}])
    assert [order.count for order in found] == list(range(500))


@pytest.mark.anyio
@pytest.mark.parametrize("limits", [{}, {"window": 10**9, "longest": 3_000}])
async def test_the_size_that_fits_is_learnt_from_one_failure(limits):
    ai = ail.AsyncRuntime(agent=(agent := Reader(**limits)))
    assert len(await ai.extract(listing(5_000), [ORDER])) == 5_000
    assert (agent.failures, agent.most) == (1, 8)


@pytest.mark.parametrize("rule", ["|---|---|\r\n", ""])
def test_a_part_keeps_its_heading_and_its_table_header(rule):
    def read(text, task):
        rows, team, columns = [], None, None
        for line in text.splitlines():
            cells = line.strip("|").split("|")
            if line.startswith("## "):
                team = line[3:]
            elif "name" in cells:
                columns = cells
            elif len(cells) == 2 and cells[0] != "---":
                rows.append(dict(zip(columns, cells, strict=True), team=team))
        return rows

    text = "".join(
        f"## {team}\r\n```\r\n# no heading\r\n```\r\n\r\n|{header}|\r\n{rule}"
        + "".join(f"|a{n}|b{n}|\r\n" for n in range(300))
        for team, header in [("销售", "name|city"), ("Support", "city|name")]
    )
    found = ail.Runtime(agent=Reader(read)).extract(text, [{"name": str, "city": str, "team": str}])
    assert found == read(text, "")


def test_constraints_and_order_hold_on_the_whole():
    ai = ail.Runtime(agent=Reader(lambda *given: [o["name"] for o in orders(*given)]))
    text = listing(300) * 2
    assert len(ai.extract(text, Annotated[list[str], pydantic.Field(min_length=600)])) == 600
    assert len(ai.extract(text, set[str])) == 300
    with pytest.raises(ail.ParseError, match="at most 599"):
        ai.extract(text, Annotated[list[str], pydantic.Field(max_length=599)])
    text = listing(20).replace("\n", "\n" + "Nothing. " * 50)
    assert ai.extract(text, ail.sorted(str), "by name") == sorted(f"n{n}" for n in range(20))


class Line(pydantic.BaseModel):
    name: ail.quoted(str)
    count: int


class Invoice(pydantic.BaseModel):
    number: str
    total: int
    lines: list[Line] = pydantic.Field(min_length=400)
    payer: str | None
    currency: str = "EUR"

    @pydantic.model_validator(mode="after")
    def is_whole(self, info):
        assert info.context["source"].count("<") == len(self.lines)
        return self


def invoice(text, task):
    if "Parts of one text" in task:
        return 2 if "Correction" in text else None
    if "only the sentence" in task:
        return re.search(r"Total \d+", text)[0]
    number, total = (re.search(rf"{word} (\w+)", text) for word in ("Invoice", "Total"))
    return {"number": number and number[1], "total": total and total[1], "lines": orders(text, "")}


def test_one_record_is_put_together_and_a_conflict_is_settled_or_refused():
    ai, text = ail.Runtime(agent=Reader(invoice, 4_000)), f"Invoice A7\nTotal 1\n{listing(400)}"
    found = ai.extract(text, Invoice)
    assert (found.number, found.total, found.payer, found.currency) == ("A7", 1, None, "EUR")
    assert [line.count for line in found.lines] == list(range(400))
    assert ai.extract(f"{text}Correction: Total 9000", Invoice).total == 9000
    with pytest.raises(ail.ParseError, match=r"disagree about `total`.* 1, 9000"):
        ai.extract(f"{text}Total 9000", Invoice)
    with pytest.raises(ail.ParseError, match="number"):
        ai.extract(text.removeprefix("Invoice A7"), Invoice)


def test_an_item_that_fails_its_validator_is_asked_for_again_in_its_part():
    wrong = [[{"name": "n0", "count": -1}]]
    ai = ail.Runtime(agent=Reader(lambda *given: wrong.pop() if wrong else orders(*given)))
    found = ai.extract(listing(400), [ORDER | {"count": pydantic.NonNegativeInt}])
    assert found == orders(listing(400), "")


@pytest.mark.parametrize("said", [20, 1_900])
def test_a_conversation_keeps_its_turns_and_only_a_short_note(said):
    with ail.Runtime(agent=Reader()).context() as chat:
        chat.ask("x" * said)
        before = list(chat.history)
        assert len(chat.extract(listing(900), [ORDER])) == 900
        assert list(chat.history)[:-1] == before
        assert len(chat.history[-1].content) < 1_200


def test_a_durable_run_and_a_job_replay_parts_that_end_in_another_order(tmp_path):
    agent, crashes, text = Reader(), [ConnectionError()], listing(400) + "<same wants 1>\n" * 900
    with ail.Runtime(agent=agent, store=tmp_path / "store.db") as ai:

        @ai.skill(durable=True)
        def read():
            found = ai.extract(text, [ORDER])
            if crashes:
                raise crashes.pop()
            return found

        with pytest.raises(ConnectionError):
            read()
        paid = len(agent.prompts)
        assert (read(), len(agent.prompts)) == (orders(text, ""), paid)
        for _ in range(2):
            found = list(ai.map(lambda each: ai.extract(each, [ORDER]), [text], job="orders"))
            assert (found, len(agent.prompts)) == ([orders(text, "")], 2 * paid)


def test_a_budget_stops_the_parts():
    ai = ail.Runtime(agent=(agent := Reader()))
    with pytest.raises(ail.BudgetError), ai.budget(calls=5):
        ai.extract(listing(2_000), [ORDER])
    assert len(agent.prompts) <= 5


@pytest.mark.parametrize(
    ("length", "window", "message", "calls"),
    [
        (20_000_001, 3_000, "20,000,000", 0),
        (9_000_000, 3_000, "5,000 parts", 1),
        (9_000, 300, "", 2),
    ],
)
def test_what_splitting_cannot_help_is_refused_quickly(length, window, message, calls):
    agent = Reader(window=window)
    with pytest.raises(ail.ContextOverflowError, match=message or "cannot help"):
        ail.Runtime(agent=agent).extract("x" * length, [ORDER])
    assert agent.failures == calls


def test_a_part_is_never_told_to_be_briefer():
    agent = Reader(window=10**9, longest=40)
    with pytest.raises(ail.ParseError, match="list was cut off"):
        ail.Runtime(agent=agent).extract(listing(400), [ORDER])
    assert agent.failures == 2


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("needs", [all, any])
def test_a_record_longer_than_the_overlap_is_kept_once(seed, needs):
    def read(text, task):
        found = re.findall(r"(?:Name: (\w+)\n)?(?:-\n)*(?:Phone: (\d+)\n)?", text + "\n")
        return [{"name": n or None, "phone": p or None} for n, p in found if needs([n, p])]

    rng = random.Random(seed)
    text = "".join(
        f"Name: p{rng.randrange(9**9)}\n"
        + "-\n" * rng.choice([0, 100, 300, 340])
        + f"Phone: {rng.randrange(9**9)}\n"
        for _ in range(60)
    )
    ai = ail.Runtime(agent=Reader(read, rng.randrange(3_400, 4_400)))
    assert ai.extract(text, [{"name": str | None, "phone": str | None}]) == read(text, "")


class Stuck(Reader):
    """It answers once, and then never."""

    async def complete(self, request):
        if self.prompts:
            await anyio.sleep_forever()
        return await super().complete(request)


@both
async def test_a_deadline_ends_all_the_parts():
    ai = ail.AsyncRuntime(agent=Stuck())
    async with ai.context() as chat:
        with pytest.raises(ail.TimeoutError):
            async with ai.timeout(0.3):
                await chat.extract(listing(2_000), [ORDER])
        assert not chat.history


@both
async def test_a_trace_shows_every_part_and_a_cache_keeps_it(tmp_path):
    agent = Reader()
    async with ail.AsyncRuntime(agent=agent, cache=tmp_path) as ai:
        for is_rerun in (False, True):
            with ai.trace() as trace:
                assert len(await ai.extract(listing(600), [ORDER])) == 600
            (whole,), (overflow, *parts) = trace.children, trace.calls
            assert (whole.name, bool(whole.error), bool(overflow.error)) == ("extract", False, True)
            assert [part.from_cache for part in parts] == [is_rerun] * len(agent.prompts)
