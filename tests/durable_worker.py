"""A process for test_durable.py to kill: durable_worker.py STORE LOG (skill KILL_AT | job NAME)"""

import json
import os
import sys
import threading
import time
from pathlib import Path

import ail

store, log, mode, argument = sys.argv[1:]
counting = threading.Lock()


def note(event):
    """Logs an effect, and dies instead if it is the one to die at."""
    with counting, open(log, "a") as file:
        if mode == "skill" and str(len(Path(log).read_text().splitlines())) == argument:
            time.sleep(0.2)  # for the other branch to journal what it has
            os.kill(os.getpid(), 9)
        file.write(json.dumps([os.getpid(), event, time.time()]) + "\n")


class Agent:
    stateless = True

    def send(self, message):
        last = message.splitlines()[-1]
        note(f"model {message.count(chr(10))} {last}")
        time.sleep(0.02 if mode == "job" or "slow" in last else 0)
        if "[Available Tools]" in message:
            return '{"tool": "charge", "args": {"amount": 7}}'
        if "strict content validator" in message:
            return "pass" if "[Content]\nbetter" in message else "fail\nweak"
        if "precise evaluator" in message:
            return "true" if "cannot be used" in last else "hmm"
        return "better" if "Rejected" in message else last.rpartition(": ")[2].upper()


ai = ail.Runtime(Agent(), store=store, rate="200/s" if mode == "job" else None)


@ai.tool
def charge(amount: int) -> str:
    note(f"charge {amount} {ai.idempotency_key}")
    return f"charged {amount}"


def branch(name):
    return ai.ask(f"{name} then") + str(ai.judge(f"{name}?"))


@ai.skill(durable=True)
def order(item: str) -> tuple:
    with ai.context() as ctx:
        with ai.parallel() as p:
            first, second = p.task(branch, "slow"), p.task(branch, "fast")
        with ai.retry():
            draft = ai.ask(item)
            ai.validate(draft, "Good")
        receipts = ai.act("Charge"), charge(1)
        ai.confirm(f"Ship {draft}?")
        return first, second, draft, receipts, ai.ask("last"), len(ctx.history)


if mode == "skill":
    with ai.context(user="ada"):
        print(order("book"))
else:
    with ai.budget(calls=int(os.environ.get("CALLS", "10000"))):
        results = ai.map(
            lambda n: ai.ask(f"a{n}") + ai.ask(f"b{n}"),
            range(150),
            limit=4,
            job=argument,
            return_exceptions=True,
        )
        print(json.dumps([result if isinstance(result, str) else None for result in results]))
