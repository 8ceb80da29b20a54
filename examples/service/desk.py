"""The assistant. Each reply is a durable run, so any worker can carry it on, even after a kill."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from books import ORDERS, Books

import ail

SYSTEM = "You work at the support desk of a shop. Answer briefly."
CHAT = "desk"
MAX_FACTS = 20
MAX_HISTORY_TOKENS = 2_000
DOING = {
    "list_orders": "Looking up your orders",
    "refund": "Contacting the payment service",
    "remember": "Making a note",
}
DECLINED = "You declined the refund of order {order_id}."
EXPIRED = "The request to refund order {order_id} expired before it was approved."
WITHDRAWN = "The request to refund order {order_id} was withdrawn when you wrote again."

log = logging.getLogger("desk")
# Sends an event to the page whose request is carrying the run on.
to_page: ContextVar[Callable[[dict[str, Any]], None]] = ContextVar("to_page")


class StoppedError(ail.CancelError):
    """Like a refusal, it ends a run for good, with its finished rounds in the conversation."""


async def stop_at_the_model(call: ail.Call, proceed: Callable[[ail.Call], Awaitable[Any]]) -> Any:
    """A hook under which a run finishes what was approved, and thinks no further."""
    if call.kind == "model":
        raise StoppedError
    return await proceed(call)


class Desk:
    def __init__(self, ai: ail.AsyncRuntime, books: Books, approval_seconds: float) -> None:
        self.ai, self.books, self.approval_seconds = ai, books, approval_seconds
        self._durable_reply = ai.skill(self._reply, durable=True)

    # The model's tools. `user` is bound for each request, so the model cannot choose it.

    async def list_orders(self, user: str) -> list[dict[str, Any]]:
        """List the customer's orders."""
        return await self.books.orders(user)

    async def refund(self, user: str, order_id: str) -> str:
        """Refund an order, and give the customer their money back.

        The customer is then asked to approve it, so do not ask them first.
        """
        if order_id not in ORDERS:
            raise ail.ToolError(f"There is no order {order_id}. There are {', '.join(ORDERS)}.")
        return await self.books.refund(user, order_id, self.ai.idempotency_key)

    async def remember(self, user: str, fact: str) -> str:
        """Remember a fact that the customer tells you about themselves."""
        if len(await self.facts(user)) >= MAX_FACTS:
            raise ail.ToolError("The notes are full. The customer can remove some.")
        await self.ai.memory.save(fact, key=fact)
        return "Noted."

    def _serving(self, user: str) -> ail.AsyncContext:
        refund = ail.Tool(partial(self.refund, user), confirm=True)
        tools = [refund, partial(self.list_orders, user), partial(self.remember, user)]
        return self.ai.context(SYSTEM, user=user, tools=tools, wait=False)

    async def _reply(self, user: str, turn: str, message: str) -> None:
        """It runs from the top each time it is carried on, and then writes the same lines again."""
        send, write = to_page.get(), partial(self.books.write, user)
        step, text, tools = 0, "", {}

        async def end_text() -> None:
            nonlocal step, text
            if text.strip():
                await write(f"{turn}/{step}", "assistant", text.strip())
            step, text = step + 1, ""

        try:
            async for item in self.ai.stream("{message}", message=message, max_steps=8):
                match item:
                    case ail.ToolStarted(name=name, id=id):
                        await end_text()
                        tools[id] = f"{turn}/{step}/tool"
                        await write(tools[id], "tool", DOING[name])
                        send({"started": tools[id]})
                    case ail.ToolFinished(name=name, error=error, id=id):
                        if error is not None:
                            await write(tools[id], "tool", f"{DOING[name]}: that did not work")
                        send({"finished": tools[id]})
                    case _:
                        send({"key": f"{turn}/{step}", "text": item, "first": not text})
                        text += item
        except StoppedError:
            await write(f"{turn}/stopped", "note", "This reply was stopped.")
            raise
        except (ail.WaitingError, ail.CancelError):
            await end_text()
            raise
        await end_text()

    # What a visitor can do.

    async def say(self, user: str, message: str) -> None:
        async with self._serving(user) as outer:
            with self.ai.around(stop_at_the_model):
                for run in await self.ai.runs.list():
                    if not run.running:
                        await self._end(user, run.id)
            await self.books.write(user, turn := secrets.token_hex(8), "user", message)
            to_page.get()({"received": True})
            for fact in await self.facts(user):
                await outer.remember(fact)
            async with self.ai.context(id=CHAT, compact_at=MAX_HISTORY_TOKENS):
                await self._see_through(user, partial(self._durable_reply, user, turn, message))

    async def decide(self, user: str, question_id: str, yes: bool) -> None:
        async def answer(question: ail.Question) -> None:
            if yes and not await self._is_late(user, question):
                await self.ai.questions.answer(question.id, True)
            else:
                await self._refuse(user, question, DECLINED)
            await self.ai.runs.result(question.run)

        async with self._serving(user):
            for question in await self.ai.questions.list():
                if question.id == question_id:
                    return await self._see_through(user, partial(answer, question))
        to_page.get()({"error": "That request is no longer open, so your click changed nothing."})

    async def carry_on(self, user: str) -> None:
        async with self._serving(user):
            for run in await self.ai.runs.list():
                await self._see_through(user, partial(self.ai.runs.result, run.id))

    async def facts(self, user: str) -> list[str]:
        return await self.ai.conversation(user=user).memory.search("", top_k=10 * MAX_FACTS)

    async def forget(self, user: str, fact: str) -> None:
        await self.ai.conversation(user=user).memory.delete(fact)

    async def state(self, user: str) -> dict[str, Any]:
        """All that the page shows."""
        runs = await self.ai.runs.list(user)
        waiting = {question.id: question for question in await self.ai.questions.list(user)}
        lines, asking = [], set()
        for line in await self.books.lines(user):
            if line["kind"] == "approval":
                if (question := waiting.get(line["key"])) is None:
                    continue  # it has been answered, and what came of that has its own line
                asking.add(question.run)
                if self._has_expired(line):
                    line |= {"kind": "note", "text": EXPIRED.format_map(question.args)}
            lines.append(line)
        return {
            "lines": lines,
            "orders": await self.books.orders(user),
            "facts": await self.facts(user),
            "working": any(run.running for run in runs),
            "interrupted": any(not run.running and run.id not in asking for run in runs),
        }

    # How a run ends.

    async def _see_through(self, user: str, work: Callable[[], Awaitable[Any]]) -> None:
        """Carry a run on until it ends or needs an approval. A failure leaves it to be retried."""
        try:
            async with self.ai.timeout("2m"):
                await work()
        except ail.WaitingError as waiting:
            id = waiting.question.args["order_id"]
            what = f"{ORDERS[id].price} for order {id} ({ORDERS[id].item})" if id in ORDERS else id
            await self.books.write(user, waiting.question.id, "approval", f"Refund {what}?")
        except ail.CancelError:
            pass
        except asyncio.CancelledError:  # the visitor has pressed Stop, or left
            with self.ai.around(stop_at_the_model):
                await self._see_through(user, work)
            raise

    async def _end(self, user: str, run: str) -> None:
        """End an earlier reply, so that the model knows of all that it did."""
        try:
            await self.ai.runs.result(run)
        except ail.WaitingError as waiting:
            await self._refuse(user, waiting.question, WITHDRAWN)
            await self._end(user, run)
        except ail.CancelError:
            pass
        except Exception:
            log.exception("The run %s cannot be ended, and is given up.", run)
            await self.ai.runs.cancel(run)

    async def _refuse(self, user: str, question: ail.Question, why: str) -> None:
        why = EXPIRED if await self._is_late(user, question) else why
        if await self.ai.questions.answer(question.id, False):  # unless another tab came first
            await self.books.write(user, f"{question.id}/no", "note", why.format_map(question.args))
            told = f"A request to refund order {question.args['order_id']} was not approved."
            await self.ai.conversation(id=CHAT).remember(told)

    async def _is_late(self, user: str, question: ail.Question) -> bool:
        lines = await self.books.lines(user)
        return any(line["key"] == question.id and self._has_expired(line) for line in lines)

    def _has_expired(self, line: dict[str, Any]) -> bool:
        return time.time() > line["at"] + self.approval_seconds
