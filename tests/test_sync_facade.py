import asyncio
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from support import Replies, Slow, both, last_line, python

import ail
from ail.testing import ScriptedAgent


def test_many_threads_keep_their_own_contexts():
    ai = ail.Runtime(Slow(0))

    def converse(n):
        with ai.context(user=str(n)) as ctx:
            return [ai.ask(f"{n}"), ai.user, len(ctx.history)]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(converse, range(100))) == [[str(n), str(n), 2] for n in range(100)]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_inside_a_running_loop(backend):
    async def cell():
        ai = ail.Runtime(Slow(0))
        with ai.timeout("1m"), ai.parallel() as p:
            answer = p.ask("x")
        return answer

    assert anyio.run(cell, backend=backend) == "x"


def test_a_blocking_tool_may_call_either_api_again():
    ai = ail.Runtime(ScriptedAgent(act=("nested", {}), ask="sync"))

    @ai.tool
    def nested():
        return ai.ask("x") + asyncio.run(ail.AsyncRuntime(Slow(0)).ask("async"))

    assert ai.act("Go") == "syncasync"
    with ai.timeout("1m"):
        assert ai.act("Go") == "syncasync"


def test_a_call_from_the_loop_thread_is_refused():
    ai = ail.Runtime(ScriptedAgent(act=("nested", {})))

    @ai.tool
    async def nested():
        return ai.ask("x")

    with pytest.raises(ail.ConfigError, match="deadlock"):
        ai.act("Go")


def test_ctrl_c_cancels_the_call():
    agent = Slow(100)
    ai = ail.Runtime(agent)
    threading.Thread(
        target=lambda: agent.started.wait(30) and os.kill(os.getpid(), signal.SIGINT)
    ).start()
    with ai.context() as ctx:
        with pytest.raises(KeyboardInterrupt):
            ai.ask("x")
        assert agent.cancelled.is_set()
        agent.seconds = 0
        assert (ctx.history, ai.ask("y")) == ([], "y")


def test_exit_in_a_branch_reaches_the_caller_and_spares_the_loop():
    ai = ail.Runtime(Slow(0))
    with pytest.raises(SystemExit), ai.parallel() as p:
        p.task(exit, 3)
    assert ai.ask("x") == "x"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_fork_and_a_clean_exit_with_a_stuck_agent():
    code = """
        import os, time, warnings, ail
        warnings.simplefilter("ignore", DeprecationWarning)
        class Agent:
            def send(self, message):
                time.sleep(1000 if "hang" in message else 0)
                return "ok"
            def reset(self): pass
        ai = ail.Runtime(Agent())
        def ask(prompt, seconds):
            try:
                with ai.timeout(seconds):
                    return ai.ask(prompt)
            except ail.TimeoutError:
                return "late"
        print(ask("x", 30), ask("hang", 0.2), flush=True)
        if os.fork() == 0:
            print(ask("x", 30), flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(code) == "ok late\nok\n"


@both
async def test_a_closed_runtime_refuses_calls():
    async with ail.AsyncRuntime(Replies(last_line)) as ai:
        assert await ai.ask("x") == "x"
    await ai.aclose()
    with pytest.raises(ail.ConfigError, match="closed"):
        await ai.ask("x")
