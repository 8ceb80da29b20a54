"""Durable runs and jobs among the other blocks, and with awkward values and tools."""

import asyncio
import itertools
import json
import math
import os
import sqlite3
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import ail


class Echo:
    stateless = True

    def __init__(self, reply=lambda message: message):
        self.reply, self.sent = reply, []

    def send(self, message):
        self.sent.append(message)
        return self.reply(message)


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "s.db")


@pytest.fixture
def agent():
    return Echo()


@pytest.fixture
def ai(agent, db):
    with ail.Runtime(agent, store=db) as ai:
        yield ai


@pytest.fixture
def keys():
    return []


@pytest.fixture
def pay(ai, keys):
    @ai.tool
    def pay(order: str) -> str:
        keys.append(ai.idempotency_key)
        return f"paid {order}"

    return pay


@pytest.fixture
def mail(ai):
    """Fails the first time."""
    calls = itertools.count()

    @ai.tool
    def mail() -> str:
        if not next(calls):
            raise ConnectionError("down")
        return "mailed"

    return mail


@pytest.fixture
def server():
    """Makes loopback OpenAI mocks, which reply with the given pieces."""
    made = []

    def make(*pieces):
        class Handler(BaseHTTPRequestHandler):
            def log_message(self, *_): ...

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                whole = {"message": {"content": "".join(pieces)}, "finish_reason": "stop"}
                out, kind = json.dumps({"choices": [whole]}), "application/json"
                if body.get("stream"):
                    parts = [{"delta": {"content": p}} for p in pieces]
                    parts.append({"delta": {}, "finish_reason": "stop"})
                    out = "".join(f"data: {json.dumps({'choices': [p]})}\n\n" for p in parts)
                    out, kind = out + "data: [DONE]\n\n", "text/event-stream"
                self.send_response(200)
                self.send_header("content-type", kind)
                self.send_header("content-length", str(len(out)))
                self.end_headers()
                self.wfile.write(out.encode())

        made.append(s := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=s.serve_forever, args=[0.02], daemon=True).start()
        return ail.agents.OpenAIAgent(
            "m", base_url=f"http://127.0.0.1:{s.server_port}", api_key="x"
        )

    yield make
    for s in made:
        s.shutdown()
        s.server_close()


def script(code, *args, **env):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *args],
        env=os.environ | env, capture_output=True, text=True, timeout=40,
    )  # fmt: skip
    assert not done.stderr, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("how", ["run", "job"])
def test_a_set_in_a_dataclass_is_the_same_in_the_next_process(db, how):
    code = """
        import dataclasses, sys, contextlib, ail
        class Agent:
            def send(self, message): return "ok"
        ai = ail.Runtime(Agent(), store=sys.argv[1])
        @dataclasses.dataclass
        class Order:
            tags: set[str]
        @ai.tool
        def pay(): print(ai.idempotency_key)
        @ai.skill(durable=True)
        def refund(order: Order):
            pay()
            raise ConnectionError
        order = Order({"gift", "fragile", "express", "eu"})
        with contextlib.suppress(ConnectionError):
            refund(order) if sys.argv[2] == "run" else list(ai.map(refund, [order], job="j"))
    """
    assert len([key for s in "12" for key in script(code, db, how, PYTHONHASHSEED=s)]) == 1


def test_a_rows_key_order_does_not_repeat_its_tools(ai, pay, keys):
    for row in ({"id": "A", "n": 1}, {"n": 1, "id": "A"}):
        list(ai.map(lambda row: pay(row["id"]), [row], job="j"))
    assert len(keys) == 1


def test_an_undecorated_blocking_tool_that_outlives_a_timeout_runs_once(db):
    ai = ail.AsyncRuntime(Echo(lambda _: '{"tool": "charge", "args": {}}'), store=db)
    events = []

    def charge() -> str:
        events.append("start")
        time.sleep(0.5)
        events.append("end")
        return "charged"

    @ai.skill(durable=True)
    async def settle() -> str:
        return str(await ai.act("Settle"))

    async def main():
        async with ai, ai.context(tools=[charge]):
            first = asyncio.create_task(settle())
            while not events:
                await asyncio.sleep(0.01)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(first, 0.01)
            assert await settle() == "charged"

    asyncio.run(main())
    assert events == ["start", "end"]


@pytest.mark.parametrize("how", ["parallel", "map", "context"])
def test_a_run_in_a_branch_belongs_to_its_stored_conversation(ai, pay, mail, keys, how):
    @ai.skill(durable=True)
    def refund() -> str:
        order = ai.ask("Which order?")
        pay(order)
        mail()
        return order

    def call():
        if how == "map":
            return next(iter(ai.map(lambda _: refund(), [0])))
        if how == "context":
            with ai.context(system="Be brief."):
                return refund()
        with ai.parallel() as p:
            p.task(refund)
        return p.results[0]

    with ai.context(user="ada", id="one") as chat, suppress(ConnectionError):
        chat.remember("order ONE")
        call()
    with ai.context(user="ada", id="two") as chat:
        chat.remember("order TWO")
        assert "order TWO" in call()
    assert len(keys) == 2


def test_a_call_tried_again_in_parallel_joins_its_run(ai, pay, mail, keys):
    @ai.skill(durable=True)
    def refund(order: str) -> list:
        return [pay(order), mail()]

    with ai.context(user="ada", id="one"):
        with suppress(ConnectionError):
            refund("A")
        with ai.parallel() as p:
            p.task(refund, "A")
    assert len(keys) == 1


def test_a_finished_run_that_no_one_received_is_joined_after_another_greeting(ai, pay, mail, keys):
    @ai.skill(durable=True)
    def refund(order: str) -> list:
        return [pay(order), mail()]

    with ai.context(), suppress(ConnectionError):
        ai.ask("Hello")
        refund("A")
    ai.resume()
    with ai.context():
        ai.ask("Good morning")
        refund("A")
    assert len(keys) == 1


def test_a_failed_act_leaves_its_skills_run_to_be_joined(ai, agent, pay, keys):
    use = '{"tool": "refund", "args": {"order": "A"}}'
    replies = [use, None, use, '{"answer": "done"}']
    agent.reply = lambda _: replies.pop(0) or 1 / 0

    @ai.skill(durable=True)
    def refund(order: str) -> str:
        return pay(order)

    with ai.context(user="ada", tools=[refund]):
        with pytest.raises(ail.AgentError):
            ai.act("Refund A", max_steps=2)
        ai.act("Refund A", max_steps=2)
    assert len(keys) == 1


def test_a_retried_skill_whose_turns_were_not_stored_is_joined(ai, pay, keys, db):
    @ai.skill(durable=True)
    def refund(order: str) -> list:
        return [pay(order), ai.ask("Apologise")]

    other = sqlite3.connect(db, check_same_thread=False)

    @ai.retry()
    def handle(is_locked):
        result = refund("A")
        if is_locked:  # another worker holds the store as the attempt is accepted
            other.execute("BEGIN IMMEDIATE")
        return result

    with ai.context(user="ada", id="chat"):
        with pytest.raises(ail.TimeoutError), ai.timeout(0.7):
            handle(True)
        other.close()
        handle(False)
    assert len(keys) == 1


def test_equal_calls_keep_their_own_keys_when_one_fails(ai, keys):
    @ai.tool
    def charge(amount: int) -> str:
        keys.append(ai.idempotency_key)
        if len(keys) == 1:
            raise ConnectionError("The charge went through, and its reply was lost.")
        return "ok"

    @ai.skill(durable=True)
    def two_seats() -> list:
        results = list(ai.map(charge, [5, 5], limit=1, return_exceptions=True))
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results

    with suppress(ConnectionError):
        two_seats()
    two_seats()
    assert keys[2] == keys[0]  # and not the key of the charge that has finished


@pytest.mark.parametrize("how", ["run", "job"])
def test_a_stream_is_replayed_in_the_same_pieces(db, server, how):
    sent, calls = [], itertools.count()
    with ail.Runtime(server("One ", "two ", "three"), store=db) as ai:

        @ai.tool
        def push(piece: str) -> None:
            sent.append(piece)

        @ai.skill(durable=True)
        def write(topic: str) -> str:
            for piece in ai.stream(topic):
                push(piece)
            if not next(calls):
                raise ConnectionError
            return "done"

        def call():
            return write("Count") if how == "run" else list(ai.map(write, ["Count"], job="j"))

        with suppress(ConnectionError):
            call()
        call()
    assert "".join(sent) == "One two three"


def test_a_map_over_a_slow_journalled_source_takes_the_same_path_again(ai, pay, mail, keys):
    @ai.tool
    def fetch(n: int) -> str:
        time.sleep(0.05)
        return str(n)

    @ai.skill(durable=True)
    def pay_all() -> str:
        for order in ai.map(str.upper, (fetch(n) for n in range(6))):
            pay(order)
        return mail()

    with suppress(ConnectionError):
        pay_all()
    assert pay_all() == "mailed"
    assert len(keys) == 6


@pytest.mark.parametrize("held", ["dict", "tuple", "float", "object", "method"])
def test_a_tenant_never_gets_the_results_of_another_tenants_tool(db, held):
    class Client:
        def __init__(self, tenant):
            self.tenant = tenant

        def balance(self, account: str) -> str:
            return f"of {self.tenant}"

    def serve(tenant):
        with ail.Runtime(Echo(), store=db) as ai:
            kinds = {"dict": {"tenant_id": tenant}, "tuple": (tenant,), "float": tenant / 2}
            setting = kinds.get(held) or Client(tenant)

            def balance(account: str) -> str:
                return f"of {getattr(setting, 'tenant', setting)}"

            tool = ai.tool(setting.balance if held == "method" else balance)
            return list(ai.map(tool, ["main"], job="balances"))

    assert serve(1) != serve(2)


def test_a_job_follows_the_prompt_of_a_skill_that_act_calls(ai, agent):
    agent.reply = lambda m: '{"tool": "describe", "args": {}}' if "[Task]" in m else m
    wording = {"prompt": "old wording"}

    @ai.skill
    def describe() -> str:
        return ai.ask(wording["prompt"])

    def results():
        with ai.context(tools=[describe]):
            return list(ai.map(lambda _: str(ai.act("Go")), [0], job="j"))

    results()
    wording["prompt"] = "new wording"
    assert "new wording" in results()[0]


def test_a_job_tells_images_apart_in_a_tools_arguments(ai, tmp_path):
    @ai.tool
    def size(image) -> int:
        return len(image.data)

    file, sizes = tmp_path / "scan.png", []
    for length in (10, 1000):
        file.write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(length))
        sizes += ai.map(lambda path: size(ail.Image(path)), [file], job="j")
    assert sizes[0] != sizes[1]


def test_a_job_tells_servers_apart(db, server):
    results = []
    for text in ("first", "second"):
        with ail.Runtime(server(text), store=db) as ai:
            results += ai.map(ai.ask, ["Who?"], job="j")
    assert results == ["first", "second"]


def test_one_value_that_cannot_be_stored_does_not_stop_all_other_runs(ai, pay):
    @ai.tool
    def factorial(n: int) -> int:
        return math.factorial(n)

    @ai.skill(durable=True)
    def is_even() -> bool:
        return factorial(2000) % 2 == 0

    @ai.skill(durable=True)
    def refund() -> str:
        return pay("A")

    with suppress(ail.AIError):
        is_even()
    assert refund() == "paid A"


def test_a_skill_that_erases_a_user_pays_once(ai, pay, keys):
    @ai.skill(durable=True)
    def close_account(name: str) -> None:
        pay(name)
        ai.erase_user(name)

    with suppress(ail.ConfigError):  # refusing it will do
        try:
            close_account("ada")
        except (ail.StoreError, ail.CancelError):
            close_account("ada")
    assert len(keys) == 1


def test_an_outage_that_was_wrapped_twice_is_not_met_for_ever(ai, mail):
    def notify():
        try:
            return mail()
        except ConnectionError as error:
            ai.ask("Explain the outage for the log")
            raise RuntimeError("mail failed") from error

    @ai.skill(durable=True)
    def ship() -> str:
        try:
            return notify()
        except RuntimeError as error:
            raise LookupError("shipping failed") from error

    for _ in range(3):
        with suppress(LookupError):
            assert ship() == "mailed"
            return
    pytest.fail("The stored outage is replayed each time.")


def test_two_tasks_of_one_item_that_join_a_run_leave_no_stale_result(db):
    code = """
        import asyncio, sys, ail
        class Agent:
            def send(self, message): return "ok"
        ai = ail.AsyncRuntime(Agent(), store=sys.argv[1])
        @ai.skill(durable=True)
        async def stock() -> str:
            await asyncio.sleep(0.1)
            return sys.argv[2]
        async def item(_):
            return (await asyncio.gather(stock(), stock()))[0]
        async def main():
            async with ai:
                print(*[result async for result in ai.map(item, [0])])
        asyncio.run(main())
    """
    assert script(code, db, "monday") + script(code, db, "tuesday") == ["monday", "tuesday"]


@pytest.mark.parametrize("how", ["ask", "parallel"])
def test_a_call_cancelled_as_its_turn_is_stored_does_not_double_it(db, how):
    """Cancels once the turn is on disk, before the loop has woken the caller."""
    ai = ail.AsyncRuntime(Echo(lambda _: "ok"), store=db)

    @ai.skill(durable=True)
    async def greet() -> str:
        return await ai.ask("Hello")

    async def call():
        if how == "ask":
            return await ai.ask("Hello")
        async with ai.parallel() as p:
            p.task(greet)

    async def main():
        async with ai, ai.context(user="ada", id="chat"):
            task = asyncio.create_task(call())
            while not watcher.execute("SELECT 1 FROM ail_changes").fetchall():
                await asyncio.sleep(0)
                time.sleep(0.02)
            task.cancel()
            try:
                await task
            except asyncio.CancelledError:
                await call()
            return [message.content for message in await ai.conversations.read("chat")]

    with closing(sqlite3.connect(db)) as watcher:
        assert asyncio.run(main()) == ["Hello", "ok"]


def test_a_result_that_a_pool_delivered_is_not_given_to_the_next_call(db):
    code = """
        import multiprocessing, os, sys, ail
        class Agent:
            def send(self, message): return "ok"
        ai = ail.Runtime(Agent(), store=sys.argv[1])
        @ai.skill(durable=True)
        def stock(item: str): return os.getpid()
        for _ in range(2):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                print(pool.apply(stock, ["tea"]), flush=True)
    """
    assert len(set(script(code, db))) == 2


async def test_a_cancellation_that_waited_for_a_write_still_ends_the_task(db):
    async def chat():
        async with ai.context(id="chat"):
            await ai.ask("Hello")
            await asyncio.sleep(60)

    async with ail.AsyncRuntime(Echo(lambda _: "ok"), store=db) as ai:
        with closing(sqlite3.connect(db)) as watcher:
            task = asyncio.create_task(chat())
            while not watcher.execute("SELECT 1 FROM ail_changes").fetchall():
                await asyncio.sleep(0)
                time.sleep(0.02)
        task.cancel()
        await asyncio.wait([task], timeout=10)
        assert task.cancelled()
