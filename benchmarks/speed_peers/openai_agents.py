from functools import cached_property

import workloads as w
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from openai import AsyncOpenAI


class Peer:
    def __init__(self, url):
        client = AsyncOpenAI(base_url=url, api_key=w.KEY)
        self.plain = Agent("plain", model=OpenAIChatCompletionsModel(w.MODEL, client))

    reader = cached_property(lambda self: self.plain.clone(output_type=w.query_model()))
    agent = cached_property(lambda self: self.plain.clone(tools=[function_tool(w.add)]))

    async def ask(self):
        return (await Runner.run(self.plain, w.ASK)).final_output

    def ask_sync(self):
        return Runner.run_sync(self.plain, w.ASK).final_output

    async def extract(self):
        return (await Runner.run(self.reader, w.EXTRACT)).final_output

    async def tool(self):
        return (await Runner.run(self.agent, w.TOOL)).final_output

    async def stream(self):
        events = Runner.run_streamed(self.plain, w.STREAM).stream_events()
        raw = [event.data async for event in events if event.type == "raw_response_event"]
        return [data.delta for data in raw if data.type == "response.output_text.delta"]
