from functools import cached_property

import workloads as w
from pydantic_ai import Agent, ModelResponse, TextPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


class Peer:
    def __init__(self, url):
        self.model = OpenAIChatModel(w.MODEL, provider=OpenAIProvider(base_url=url, api_key=w.KEY))
        self.plain = Agent(self.model)

    reader = cached_property(lambda self: Agent(self.model, output_type=w.query_model()))
    agent = cached_property(lambda self: Agent(self.model, tools=[w.add]))

    @cached_property
    def local(self):
        from pydantic_ai.models.function import FunctionModel

        async def instant(messages, info):
            return ModelResponse([TextPart(w.ANSWER)])

        return Agent(FunctionModel(instant))

    async def ask(self):
        return (await self.plain.run(w.ASK)).output

    def ask_sync(self):
        return self.plain.run_sync(w.ASK).output

    async def extract(self):
        return (await self.reader.run(w.EXTRACT)).output

    async def tool(self):
        return (await self.agent.run(w.TOOL)).output

    async def stream(self):
        async with self.plain.run_stream(w.STREAM) as run:
            return [piece async for piece in run.stream_text(delta=True, debounce_by=None)]

    async def in_process(self):
        return (await self.local.run(w.ASK)).output

    def in_process_sync(self):
        return self.local.run_sync(w.ASK).output
