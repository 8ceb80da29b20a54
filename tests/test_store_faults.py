"""A fork, a lock, a full disk or a restart loses nothing, repeats nothing and hangs nothing."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest
from faults import Gate, Postgres, in_background, locked
from support import Replies, both, contents, python
from wire import URL, completion, failure

import ail

needs_unix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and resource limits")


def program(store, body):
    opening = f"""
        import os, sys, time, ail
        ai = ail.Runtime(ail.agents.FunctionAgent(lambda _: "ok", stateless=True), store={store!r})
    """
    return textwrap.dedent(opening) + textwrap.dedent(body)


@contextlib.contextmanager
def running(code, *arguments):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", code, *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@needs_unix
@pytest.mark.parametrize("leaving", ["ai.close()", "sys.exit()"])
def test_forked_workers_keep_every_turn_after_their_parent_lets_go(database, leaving):
    code = f"""
        @ai.skill(durable=True)
        def reply(text):
            return ai.ask(text)

        def chat(id):
            with ai.context(user="ann", id=id):
                ai.ask("plain"), reply("durable")

        chat("parent")
        (has_begun, begun), (is_gone, alive) = os.pipe(), os.pipe()
        for id in "ab":
            if os.fork() == 0:
                os.close(alive)
                chat(id)
                os.write(begun, b".")
                os.read(is_gone, 1)
                chat(id), chat(id)
                print(id, flush=True)
                os._exit(0)
        os.close(begun)
        os.read(has_begun, 1), os.read(has_begun, 1)
        {leaving}
    """
    with running(program(database, code)) as parent:
        assert sorted(parent.communicate(timeout=60)[0].replace("\n", "")) == ["a", "b"]
    with ail.Runtime(Replies(""), store=database) as ai:
        lengths = [len(ai.conversations.read(id, user="ann")) for id in ("parent", "a", "b")]
    assert lengths == [4, 12, 12]


@needs_unix
def test_a_killed_workers_item_is_taken_over_though_its_forked_helper_lives(database):
    code = """
        def work(row):
            if sys.argv[1] == "first":
                if os.fork():
                    print("forked", flush=True)
                time.sleep(100)
            return ai.ask(row)

        print(*ai.map(work, ["row"], job="j"))
    """
    with running(program(database, code), "first") as first:
        assert first.stdout.readline() == "forked\n"
        first.kill()
        with running(program(database, code), "second") as second:
            assert second.communicate(timeout=60)[0] == "ok\n"


@both
async def test_a_timeout_is_on_time_while_the_store_is_locked(database):
    async with ail.AsyncRuntime(Replies("ok"), store=database) as ai:

        async def chat():
            async with ai.context(user="ann", id="c"):
                await ai.ask("Hello")

        async def save():
            async with ai.context(user="ann"):
                await ai.memory.save("tea", key="drink")

        async def job():
            return [result async for result in ai.map(ai.ask, ["row"], job="j")]

        @ai.skill(durable=True)
        async def run():
            await ai.ask("Hello")

        with locked(database):
            for work in (chat, save, job, run):
                start = time.monotonic()
                with pytest.raises(ail.TimeoutError):
                    async with ai.timeout(0.1):
                        await work()
                assert time.monotonic() - start < 5, work.__name__
        await run()
        await chat()
        assert len(await ai.conversations.read("c", user="ann")) == 2


@pytest.mark.parametrize("name", [None, "once"])
def test_a_store_that_is_locked_as_a_run_ends_costs_no_tool_and_no_turn(
    tmp_path, monkeypatch, name
):
    monkeypatch.setattr("ail._store.database.BUSY_SECONDS", 0.2)
    store, paid, lock = str(tmp_path / "a.db"), [], contextlib.ExitStack()
    locks = [locked(store)]
    with ail.Runtime(Replies("ok"), store=store) as ai:
        pay = ai.tool(paid.append)

        @ai.skill(durable=True)
        def refund():
            pay(reply := ai.ask("Hello"))
            if locks:
                lock.enter_context(locks.pop())
            return reply

        with lock, pytest.raises(ail.StoreError), ai.context(user="ann", id="c", run=name):
            refund()
        with ai.context(user="ann", id="c", run=name) as chat:
            assert (refund(), paid, contents(chat)) == ("ok", ["ok"], ["Hello", "ok"])


def test_a_message_that_is_too_long_leaves_the_history_as_it_was(store, httpx2_mock):
    def respond(request):
        is_too_long = len(request.content) > 5000
        return failure(400, "maximum context length") if is_too_long else completion("ok")

    httpx2_mock.post(f"{URL}/chat/completions").side_effect = respond
    with ail.Runtime(ail.agents.OpenAIAgent("m", URL, "key"), store=store) as ai:
        with ai.context(id=store and "c") as chat:
            ai.ask("My order is A1"), ai.ask("It is late")
            for call in (ai.ask, ai.judge, lambda text: list(ai.stream(text))):
                with pytest.raises(ail.AgentError, match="context length"):
                    call("long " * 2000)
        with ai.context(id=store and "c") as later:
            assert contents(later if store else chat) == [
                "My order is A1",
                "ok",
                "It is late",
                "ok",
            ]


@needs_unix
def test_a_full_disk_is_a_store_error_and_the_work_goes_on_afterwards(tmp_path):
    code = """
        import resource

        room, keys = resource.getrlimit(resource.RLIMIT_FSIZE), []

        @ai.tool
        def pay():
            keys.append(ai.idempotency_key)

        def work(text):
            pay()
            if is_full:
                resource.setrlimit(resource.RLIMIT_FSIZE, (1, room[1]))
            return ai.ask(text)

        run = ai.skill(durable=True)(work)
        for call in (work, run, lambda text: next(iter(ai.map(work, [text], job="j")))):
            keys.clear()
            for is_full in (True, False):
                try:
                    with ai.context(id="c"):
                        print(call("Hello"), len(keys))
                except ail.StoreError:
                    print("StoreError")
                resource.setrlimit(resource.RLIMIT_FSIZE, room)
        print(len(ai.conversations.read("c")))
    """
    printed = python(program(str(tmp_path / "a.db"), code), timeout=60).splitlines()
    assert printed == ["StoreError", "ok 2", "StoreError", "ok 1", "StoreError", "ok 1", "4"]


def test_a_file_in_the_place_of_the_lock_folder_is_no_raw_error(tmp_path):
    (tmp_path / "a.db.locks").touch()
    with contextlib.suppress(ail.StoreError):
        with ail.Runtime(Replies(""), store=tmp_path / "a.db") as ai:
            assert list(ai.map(abs, [-1], job="j")) == [1]


@pytest.fixture(scope="module")
def server():
    with Postgres() as started:
        yield started


@pytest.mark.postgres
def test_everything_works_after_a_restart(server):
    with ail.Runtime(Replies("ok"), store=server.url) as ai:

        @ai.skill(durable=True)
        def run():
            return ai.ask("Hello")

        for job in ("before", "after"):
            with ai.context(id="restarted"):
                assert (ai.ask("Hello"), run(), *ai.map(ai.ask, ["row"], job=job)) == ("ok",) * 3
            server.restart()
        assert len(ai.conversations.read("restarted")) == 8


@pytest.mark.postgres
def test_a_run_ends_on_time_while_the_server_is_down_and_is_joined_later(server):
    paid, outages = [], [server.stop]
    with ail.Runtime(Replies("ok"), store=server.url) as ai:
        pay = ai.tool(paid.append)

        @ai.skill(durable=True)
        def refund():
            pay("A1")
            if outages:
                outages.pop()()
            return ai.ask("Hello")

        start = time.monotonic()
        try:
            with pytest.raises((ail.TimeoutError, ail.StoreError)), ai.timeout(1):
                refund()
            assert time.monotonic() - start < 6
        finally:
            server.start()
        with ai.timeout(60):
            assert (refund(), paid) == ("ok", ["A1"])


@pytest.mark.postgres
def test_a_restart_does_not_let_two_workers_run_one_tool(server):
    code = """
        @ai.tool
        def pay():
            print("paid", flush=True)

        @ai.skill(durable=True)
        def ship():
            if sys.argv[1] == "first":
                print("begun", flush=True)
                sys.stdin.readline()
            pay()

        try:
            ship() if sys.argv[1] == "first" else ai.resume()
        except ail.StoreError:
            pass
    """
    with running(program(server.url, code), "first") as first:
        assert first.stdout.readline() == "begun\n"
        server.restart()
        with running(program(server.url, code), "second") as second:
            printed = second.communicate(timeout=60)[0]
        printed += first.communicate("\n", timeout=60)[0]
    assert (printed, first.returncode, second.returncode) == ("paid\n", 0, 0)


@pytest.mark.postgres
def test_a_job_ends_or_raises_when_the_server_restarts_under_it(server):
    gate, keys = Gate(), []
    with ail.Runtime(Replies("ok"), store=server.url) as ai:

        @ai.tool
        def pay(row):
            keys.append((row, ai.idempotency_key))

        def work(row):
            pay(row)
            gate()
            return ai.ask(row)

        def job():
            return list(ai.map(work, ["a", "b", "c"], limit=2, job="restarted"))

        first = in_background(job)
        gate.wait_for(2)
        server.restart()
        gate.open()
        assert isinstance(first.exception(60), ail.StoreError | None)
        assert (in_background(job).result(60), len(keys)) == (["ok"] * 3, 3)
