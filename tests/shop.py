"""The program that filled the stores in formats/shop-*, and that the tests carry on from them.

To take samples of a release, run `Shop(store).fill()` on it and dump the store, with what was
printed in the header. A sample knows its skills, tools and prompts by name, so leave those be.
"""

import json
import os
import threading
import time
from contextlib import suppress

import ail

FRUIT = ["apple", "pear", "荔枝"]
PARCELS = ["p0", "p1", "p2", "p3", "p4"]
WORDING = {"label": "Describe"}


class Shop:
    """Its own agent. `effects` has each tool call with its key, and `asked` each request."""

    stateless = True

    def __init__(self, store):
        self.effects, self.asked = [], []
        self.is_filling, self.is_stuck = False, threading.Event()
        self.ai = ai = ail.Runtime(self, store=store)

        @ai.tool
        def pay(order: str) -> str:
            """Pay an order back."""
            self.effects.append([f"pay {order}", ai.idempotency_key])
            return f"paid {order}"

        @ai.tool
        def mail(order: str) -> str:
            """Write to the customer."""
            self.effects.append([f"mail {order}", ai.idempotency_key])
            if self.is_filling and order == "p2":
                self.is_stuck.set()
                threading.Event().wait()
            if self.is_filling and order not in PARCELS:
                raise ConnectionError("The mail server is down.")
            return f"mailed {order}"

        @ai.skill(durable=True)
        def refund(order: str) -> list:
            return [pay(order), ai.ask(f"Apologise for {order}"), mail(order)]

        @ai.skill(durable=True)
        def delegate(order: str) -> list:
            return [str(ai.act(f"Settle {order}")), mail(order)]

        @ai.skill(durable=True)
        def approve(order: str) -> list:
            deposit = pay(f"{order} deposit")
            ai.confirm(f"Refund the rest of {order}?")
            return [deposit, pay(f"{order} rest")]

        @ai.skill(durable=True)
        def payroll(month: str) -> list:
            return [pay(month), ai.ask(f"Announce {month}")]

        def label(fruit):
            text = ai.ask(f"{WORDING['label']} {fruit}")
            return [pay(fruit), text, ai.judge(f"Is {fruit} sweet?")]

        def ship(parcel):
            return [pay(parcel), ai.ask(f"Address {parcel}"), mail(parcel)]

        self.refund, self.delegate, self.approve, self.payroll = refund, delegate, approve, payroll
        self.label, self.ship = label, ship

    def send(self, message):
        self.asked.append(message)
        last = message.splitlines()[-1]
        if "Settle" in message:
            return '{"tool": "pay", "args": {"order": "B2"}}'
        if "sweet?" in message:
            return "true"
        return last.removeprefix("user: ").upper()

    def in_stored_chat(self):
        with self.ai.context(user="ada-lovelace", id="chat"):
            return self.refund("A1-private")

    def in_passing_chat(self):
        with self.ai.context(user="bob") as chat:
            chat.remember("Bob is in a hurry.")
            return self.delegate("B2")

    def with_approval(self):
        with self.ai.context(user="ada-lovelace"):
            return self.approve("A3-private")

    def named(self):
        with self.ai.context(user="ada-lovelace", run="first-payroll"):
            return self.payroll("May-private")

    def finished_job(self):
        return list(self.ai.map(self.label, FRUIT, limit=1, job="labels"))

    def users_job(self):
        with self.ai.context(user="ada-lovelace"):
            return list(self.ai.map(self.label, ["fig-private"], job="own-labels"))

    def unfinished_job(self):
        return list(self.ai.map(self.ship, PARCELS, limit=1, job="parcels"))

    def fill(self):
        """Two runs meet an outage. Then the process dies, in a question and in a job's tool."""
        self.is_filling = True
        with self.ai.context(user="ada-lovelace", id="chat"):
            self.ai.ask("Hello-private")
            self.ai.memory.save("Likes tea-private", key="drink")
        for call in (self.in_stored_chat, self.in_passing_chat):
            with suppress(ConnectionError):
                call()
        self.named(), self.finished_job(), self.users_job()
        threading.Thread(target=self.with_approval).start()
        while not self.ai.questions.list("ada-lovelace"):
            time.sleep(0.05)
        threading.Thread(target=self.unfinished_job).start()
        self.is_stuck.wait()
        time.sleep(1)  # for the rest of the job to be queued
        print(json.dumps(dict(self.effects), ensure_ascii=False), flush=True)
        os._exit(0)
