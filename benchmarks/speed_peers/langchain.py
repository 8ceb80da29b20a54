from functools import cached_property
from importlib import import_module

import workloads as w
from langchain_openai import ChatOpenAI


class Peer:
    def __init__(self, url):
        self.chat = ChatOpenAI(model=w.MODEL, base_url=url, api_key=w.KEY, use_responses_api=False)

    reader = cached_property(lambda self: self.chat.with_structured_output(w.query_model()))
    agent = cached_property(
        lambda self: import_module("langchain.agents").create_agent(self.chat, [w.add])
    )
    local = cached_property(
        lambda self: import_module("langchain_core.language_models").FakeListChatModel(
            responses=[w.ANSWER]
        )
    )

    async def ask(self):
        return (await self.chat.ainvoke(w.ASK)).content

    def ask_sync(self):
        return self.chat.invoke(w.ASK).content

    async def extract(self):
        return await self.reader.ainvoke(w.EXTRACT)

    async def tool(self):
        return (await self.agent.ainvoke({"messages": [("user", w.TOOL)]}))["messages"][-1].content

    async def stream(self):
        return [chunk.content async for chunk in self.chat.astream(w.STREAM)]

    async def in_process(self):
        return (await self.local.ainvoke(w.ASK)).content

    def in_process_sync(self):
        return self.local.invoke(w.ASK).content
