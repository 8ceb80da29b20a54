from functools import cached_property

import workloads as w

import ail


class Instant:
    def send(self, message):
        return w.ANSWER


class AsyncInstant:
    async def send(self, message):
        return w.ANSWER


class Peer:
    def __init__(self, url):
        agent = ail.agents.OpenAIAgent(w.MODEL, url, w.KEY)
        self.ai, self.sync = ail.AsyncRuntime(agent), ail.Runtime(agent)
        self.local, self.local_sync = ail.AsyncRuntime(AsyncInstant()), ail.Runtime(Instant())
        self.ai.tool(w.add)

    query = cached_property(lambda self: w.query_model())

    async def ask(self):
        return await self.ai.ask(w.ASK)

    def ask_sync(self):
        return self.sync.ask(w.ASK)

    async def extract(self):
        return await self.ai.extract(w.EXTRACT, self.query)

    async def tool(self):
        return await self.ai.act(w.TOOL, max_steps=2)

    async def stream(self):
        return [piece async for piece in self.ai.stream(w.STREAM)]

    async def in_process(self):
        return await self.local.ask(w.ASK)

    def in_process_sync(self):
        return self.local_sync.ask(w.ASK)
