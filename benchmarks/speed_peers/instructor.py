from functools import cached_property

import instructor
import openai
import workloads as w


def said(text, kind=None):
    return {
        "model": w.MODEL,
        "messages": [{"role": "user", "content": text}],
        "response_model": kind,
    }


class Peer:
    def __init__(self, url):
        self.url = url

    client = cached_property(
        lambda self: instructor.from_openai(openai.AsyncOpenAI(base_url=self.url, api_key=w.KEY))
    )
    sync = cached_property(
        lambda self: instructor.from_openai(openai.OpenAI(base_url=self.url, api_key=w.KEY))
    )
    query = cached_property(lambda self: w.query_model())

    async def ask(self):
        return (await self.client.create(**said(w.ASK))).choices[0].message.content

    def ask_sync(self):
        return self.sync.create(**said(w.ASK)).choices[0].message.content

    async def extract(self):
        return await self.client.create(**said(w.EXTRACT, self.query))
