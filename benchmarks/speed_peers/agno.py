from functools import cached_property, partial

import workloads as w
from agno.agent import Agent
from agno.models.openai import OpenAIChat


class Peer:
    def __init__(self, url):
        self.make = partial(
            Agent, model=OpenAIChat(w.MODEL, base_url=url, api_key=w.KEY), telemetry=False
        )
        self.plain = self.make()

    reader = cached_property(lambda self: self.make(output_schema=w.query_model()))
    agent = cached_property(lambda self: self.make(tools=[w.add]))

    async def ask(self):
        return (await self.plain.arun(w.ASK)).content

    def ask_sync(self):
        return self.plain.run(w.ASK).content

    async def extract(self):
        return (await self.reader.arun(w.EXTRACT)).content

    async def tool(self):
        return (await self.agent.arun(w.TOOL)).content

    async def stream(self):
        return [event.content or "" async for event in self.plain.arun(w.STREAM, stream=True)]
