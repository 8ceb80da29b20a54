"""The program that test_cuts.py cuts short. `till.py STORE FOLDER SEED` dies at every write."""

import itertools
import json
import os
import random
import sys
from pathlib import Path

import anyio
from faults import at_commit
from support import last_line

import ail


def steps_for(seed):
    """Each kind of step, in an order that the seed decides."""
    steps = ["ask", "ask", "tool", "tool", "act", "parallel"]
    random.Random(seed).shuffle(steps)
    return steps


class Till:
    """Sales, each in its own conversation. A sale's log has its effects, and what it saw end."""

    stateless = True

    def __init__(self, runtime, store, folder, seed):
        self.ai = ai = runtime(self, store=store)
        self.folder = Path(folder)
        steps = steps_for(seed)

        @ai.tool
        def charge(sale: str, item: int) -> int:
            """Charge for an item."""
            self.note(sale, "effect", item, ai.idempotency_key)
            return item

        def line(sale, item):
            charge(sale, item)
            self.note(sale, "seen", item)

        def blocking(sale):
            for item, step in enumerate(steps):
                if step == "ask":
                    ai.ask(f"Describe {item}")
                elif step == "act":
                    ai.act(f"Ring up <{json.dumps({'sale': sale, 'item': item})}>")
                    self.note(sale, "seen", item)
                elif step == "tool":
                    line(sale, item)
                else:
                    with ai.parallel() as group:
                        group.task(line, sale, item), group.task(line, sale, item + 100)
            return "sold"

        async def awaiting(sale):
            for item, step in enumerate(steps):
                if step == "ask":
                    await ai.ask(f"Describe {item}")
                elif step == "act":
                    await ai.act(f"Ring up <{json.dumps({'sale': sale, 'item': item})}>")
                    self.note(sale, "seen", item)
                elif step == "tool":
                    await async_line(sale, item)
                else:
                    async with ai.parallel() as group:
                        group.task(async_line, sale, item), group.task(line, sale, item + 100)
            return "sold"

        @ai.tool
        async def post(sale: str, item: int) -> None:
            """Post an item."""
            self.note(sale, "effect", item, ai.idempotency_key)
            await anyio.lowlevel.checkpoint()

        async def async_line(sale, item):
            await post(sale, item)
            self.note(sale, "seen", item)

        self.skill = ai.skill(durable=True)(blocking if runtime is ail.Runtime else awaiting)

    def send(self, message):
        if (last := last_line(message)).startswith("Describe"):
            return last.upper()
        arguments = message.rpartition("Ring up <")[2].partition(">")[0]
        return f'{{"tool": "charge", "args": {arguments}}}'

    def note(self, sale, *event):
        with open(self.folder / f"{sale}.log", "a") as log:
            log.write(json.dumps(event) + "\n")

    def log(self, sale):
        path = self.folder / f"{sale}.log"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def sell(self, sale):
        with self.ai.context(user="ada", id=sale):
            return self.skill(sale)

    async def asell(self, sale):
        async with self.ai.context(user="ada", id=sale):
            return await self.skill(sale)


def die_in_a_sale(arguments, number, side):
    def die(connection):
        if side == "after":
            connection.commit()
        os._exit(9)

    till, sale = Till(ail.Runtime, *arguments), f"{side}-{number}"
    with at_commit(number, die):
        till.note(sale, "returned", till.sell(sale))
    os._exit(0)


def die_at_every_write(arguments):
    """A fork is far quicker than a new interpreter."""
    with ail.Runtime(ail.agents.FunctionAgent(str), store=arguments[0]) as ai:
        ai.skill(durable=True)(abs)  # loads what every child needs
    for side in ("before", "after"):
        for number in itertools.count():
            if os.fork() == 0:
                die_in_a_sale(arguments, number, side)
            code = os.waitstatus_to_exitcode(os.wait()[1])
            assert code in (0, 9)
            print(f"{side}-{number}", flush=True)
            if code == 0:
                break


if __name__ == "__main__":
    die_at_every_write([*sys.argv[1:3], int(sys.argv[3])])
