"""The variant `local` runs the model in process."""

from typing import Any

import ail
from accuracy_peers import MAX_TOKENS
from ail.agents import ChatAgent, LocalAgent, OpenAIAgent, Reply, Request


class Counting(ChatAgent):
    def __init__(self, agent: Any) -> None:
        self.agent, self.tokens = agent, 0
        self.features = agent.features

    async def complete(self, request: Request) -> Reply:
        try:
            reply = await self.agent.complete(request)
        finally:
            self.features = self.agent.features
        self.tokens += reply.usage.input_tokens + reply.usage.output_tokens
        return reply


class Peer:
    def __init__(self, model: str, base_url: str, *variants: str) -> None:
        if "local" in variants:
            agent: ChatAgent = LocalAgent(model)
        else:
            agent = OpenAIAgent(model, base_url, temperature=0, max_tokens=MAX_TOKENS)
        self.agent = Counting(agent)
        self.ai = ail.Runtime(self.agent)

    @property
    def tokens(self) -> int:
        return self.agent.tokens

    def judge(self, template: str, values: dict[str, str]) -> bool:
        return self.ai.judge(template, **values)

    def pick(self, template: str, values: dict[str, str], options: list[str]) -> str:
        return self.ai.pick(template, options, **values)

    def extract(self, text: str, model: type, hint: str) -> object:
        return self.ai.extract(text, model, hint)

    def act(self, question: str, tools: list[Any]) -> str:
        return self.ai.conversation(tools=tools).act(question)
