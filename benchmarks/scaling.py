"""CPU of each verb and feature with an instant agent, on both runtimes, at two sizes."""

import argparse
import asyncio
import inspect
import json
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress

import ail
from ail.agents import ChatAgent, Reply, ToolCall

SECONDS = 0.3
FOLDER = tempfile.TemporaryDirectory()


def instant(reply: str | ChatAgent, is_async: bool) -> object:
    if isinstance(reply, ChatAgent):
        return reply

    async def send(message: str) -> str:
        return reply

    return ail.agents.FunctionAgent(send if is_async else lambda _: reply, stateless=True)


async def done(value):
    """Lets one workload be written for both runtimes."""
    return await value if inspect.isawaitable(value) else value


async def drain(items):
    return [item async for item in items] if hasattr(items, "__aiter__") else list(items)


def verb(reply: str, call: Callable):
    async def prepare(make, _):
        ai = make(reply)
        ai.tool(len_of)
        return lambda: call(ai)

    return prepare


def len_of(text: str) -> int:
    return len(text)


async def long_context(make, turns):
    chat = make("A reply of a dozen words, about as long as a short turn.").conversation()
    for n in range(turns):
        await done(chat.ask(f"Question number {n}, of ordinary length."))
    snapshot = await done(chat.save())

    async def run():
        await done(chat.ask("Next"))
        await done(chat.restore(snapshot))

    return run


async def large_text(make, size):
    text = "Some words on a line.\n" * (size // 22)
    ai = make(text)
    return lambda: ai.ask("Read {text}", text=text)


async def large_json(make, size):
    ai = make(json.dumps([{"name": f"item {n}", "count": n} for n in range(size // 40)]))
    return lambda: ai.extract("text", [{"name": str, "count": int}])


async def many_tools(make, count):
    ai = make('{"tool": "tool_0", "args": {"text": "a"}}')
    for n in range(count):

        def tool(text: str) -> str:
            """Returns its text."""
            return text

        tool.__name__ = f"tool_{n}"
        ai.tool(tool)
    return lambda: ai.act("Go")


async def wide_schema(make, count):
    schema = {f"field_{n}": int for n in range(count)}
    ai = make(json.dumps(dict.fromkeys(schema, 1)))
    return lambda: ai.extract("text", schema)


async def branches(make, count):
    ai = make("ok")

    async def awaiting():
        async with ai.parallel() as p:
            results = [p.ask("x") for _ in range(count)]
        return results

    def blocking():
        with ai.parallel() as p:
            results = [p.ask("x") for _ in range(count)]
        return results

    return blocking if isinstance(ai, ail.Runtime) else awaiting


async def retry_entry(make, _):
    ai = make("ok")

    def run():
        with ai.retry():
            pass

    return run


async def traced(make, _):
    ai = make("ok")

    async def run():
        with ai.trace():
            await done(ai.ask("x"))

    return run


async def mapped(make, count):
    ai = make("ok")
    return lambda: drain(ai.map(ai.ask, ["x"] * count))


async def memories(make, count):
    ai = make(str(list(range(1, 21))))
    for n in range(count):
        await done(ai.memory.save(f"Order {n} was sent to customer {n % 97}."))
    return lambda: ai.memory.search("customer 5")


async def degenerate(make, size):
    units = ["[", "[]", '{"a":', "<think>", "</think>", "'", "1. a\n", "1", " ", "true ", "```"]
    runtimes = [make("x " + unit * (size // len(unit))) for unit in units]
    verbs = [
        lambda ai: ai.judge("x"),
        lambda ai: ai.plan("x"),
        lambda ai: ai.extract("x", list[int]),
        lambda ai: ai.eval("x"),
    ]
    slowest = (0.0, None)
    for call in (lambda ai=ai, verb=verb: verb(ai) for ai in runtimes for verb in verbs):

        async def refused(call=call):
            with suppress(ail.ParseError):
                await done(call())

        started = time.process_time()
        await refused()
        slowest = max(slowest, (time.process_time() - started, refused), key=lambda pair: pair[0])
    return slowest[1]


def new_path() -> str:
    return f"{tempfile.mkdtemp(dir=FOLDER.name)}/kept"


def tickets(count: int) -> list[str]:
    rng = random.Random(count)
    words = ["".join(rng.choices("abcdefghijklmnop", k=6)) for _ in range(2_000)]
    return [" ".join(rng.choices(words, k=12)) for _ in range(count)]


async def hooks(make, count):
    ai = make("ok", around=[lambda call, proceed: proceed(call)] * count)
    return lambda: ai.ask("x")


async def async_hooks(make, count):
    async def hook(call, proceed):
        return await proceed(call)

    ai = make("ok", around=[hook] * count)
    return lambda: ai.ask("x")


class Streaming(ChatAgent):
    """Calls a tool, and then answers in `count` pieces."""

    features = frozenset({"tools", "streaming"})

    def __init__(self, count: int) -> None:
        self.count = count

    async def complete_streaming(self, request, emit):
        if request.turns[-1].role != "tool":
            return Reply(tool_calls=(ToolCall("1", "len_of", '{"text": "a"}'),))
        for _ in range(self.count):
            emit("word ")
        return Reply("word " * self.count)


async def tool_stream(make, count):
    ai = make(Streaming(count))
    ai.tool(len_of)
    return lambda: drain(ai.stream("Go", max_steps=3))


async def cached(make, count):
    ai, texts = make("ok", cache=new_path()), tickets(count)
    return lambda: drain(ai.map(ai.ask, texts))


async def job(make, count):
    ai, texts = make("ok", store=new_path()), tickets(count)
    return lambda: drain(ai.map(ai.ask, texts, job=str(time.monotonic())))


class Narrow(ChatAgent):
    """Has a window of 16,000 characters."""

    async def complete(self, request):
        if len(text := request.turns[-1].content) > 16_000:
            raise ail.ContextOverflowError("The prompt is too long.")
        return Reply(json.dumps([{"word": word} for word in text.split()[100:-100:100]]))


async def long_document(make, size):
    ai, text = make(Narrow()), ".\n\n".join(tickets(size // 86))
    return lambda: ai.extract(text, [{"word": str}])


def learner(make, count):
    ai, texts = make("1", learned=new_path()), tickets(count)
    labels = ["abc"[ord(text[0]) % 3] for text in texts]
    return ai, (lambda text: ai.pick("Which? {text}", ["a", "b", "c"], text=text)), texts, labels


async def measured(make, count):
    ai, *arguments = learner(make, count)
    return lambda: ai.measure(*arguments)


async def learning(make, count):
    ai, *arguments = learner(make, count)
    return lambda: ai.learn(*arguments)


async def learned(make, count):
    ai, function, texts, labels = learner(make, count)
    await done(ai.learn(function, texts, labels, calls=0))
    return lambda: function(texts[0])


WORKLOADS = {
    "ask": (verb("ok", lambda ai: ai.ask("Say {word}", word="ok")), None),
    "judge": (verb("true", lambda ai: ai.judge("It is so.")), None),
    "pick": (verb("2", lambda ai: ai.pick("Which?", ["a", "b", "c"])), None),
    "plan": (verb("1. One\n2. Two", lambda ai: ai.plan("Go")), None),
    "extract": (
        verb('{"a": 1, "b": ["x"]}', lambda ai: ai.extract("text", {"a": int, "b": list[str]})),
        None,
    ),
    "eval": (verb('{"score": 0.5}', lambda ai: ai.eval("text", "good")), None),
    "validate": (verb("pass", lambda ai: ai.validate("text", "good")), None),
    "act": (verb('{"tool": "len_of", "args": {"text": "a"}}', lambda ai: ai.act("Go")), None),
    "stream": (verb("ok", lambda ai: drain(ai.stream("x"))), None),
    "ask, traced": (traced, None),
    "entering retry": (retry_entry, None),
    "ask after N turns": (long_context, 100),
    "prompt and reply of N characters": (large_text, 1_000_000),
    "extract from N characters of JSON": (large_json, 100_000),
    "slowest refusal of N characters": (degenerate, 100_000),
    "act among N tools": (many_tools, 200),
    "schema of N fields": (wide_schema, 100),
    "N parallel branches": (branches, 1_000),
    "map over N items": (mapped, 1_000),
    "search N memories, no store": (memories, 1_000),
    "ask through N blocking hooks": (hooks, 1),
    "ask through N async hooks": (async_hooks, 1),
    "stream of a tool call and N pieces": (tool_stream, 200),
    "map over N cached items": (cached, 1_000),
    "job of N items": (job, 1_000),
    "extract from a document of N characters": (long_document, 200_000),
    "measure N items": (measured, 200),
    "learn from N labels": (learning, 200),
    "pick, having learned from N labels": (learned, 200),
}


async def microseconds(prepare, size: int | None, is_async: bool) -> float:
    kind = ail.AsyncRuntime if is_async else ail.Runtime
    run = await prepare(lambda reply, **options: kind(instant(reply, is_async), **options), size)
    await done(run())
    count, wall, cpu = 0, time.perf_counter(), time.process_time()
    while not count or time.perf_counter() - wall < SECONDS:
        await done(run())
        count += 1
    return (time.process_time() - cpu) / count * 1e6


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="words in the names of the workloads to run")
    only = parser.parse_args().only
    print("| CPU µs | N | async | at 10 N | sync | at 10 N |\n|---|---|---|---|---|---|")
    for name, (prepare, size) in WORKLOADS.items():
        if not only or any(word in name for word in only):
            cells = [f"{size:,}" if size else ""]
            for is_async in (True, False):
                cells.append(f"{await microseconds(prepare, size, is_async):,.0f}")
                cells.append(
                    f"{await microseconds(prepare, size * 10, is_async):,.0f}" if size else ""
                )
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
