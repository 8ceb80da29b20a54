"""Variants: `local` runs in process, `fstring` hides the placeholders, `plain` turns off
every feature, and `labels` leaves the probabilities of labels but not the scoring of whole texts.
`sure` takes a claim as true only at a probability of 0.9, as suits claims true one time in ten.
"""

from typing import Any

import ail
from accuracy_peers import MAX_TOKENS
from ail.agents import ChatAgent, LocalAgent, OpenAIAgent, Reply, Request


class Counting(ChatAgent):
    def __init__(self, agent: Any, hidden: set[str]) -> None:
        self.agent, self.hidden, self.tokens = agent, hidden, 0
        self.features = agent.features - hidden

    async def complete(self, request: Request) -> Reply:
        try:
            reply = await self.agent.complete(request)
        finally:
            self.features = self.agent.features - self.hidden
        self.tokens += reply.usage.input_tokens + reply.usage.output_tokens
        return reply


class Peer:
    def __init__(self, model: str, base_url: str, *variants: str) -> None:
        if "local" in variants:
            agent: ChatAgent = LocalAgent(model)
        else:
            agent = OpenAIAgent(model, base_url, temperature=0, max_tokens=MAX_TOKENS)
        hidden = {"logprobs", "scoring", "schema", "tools"} if "plain" in variants else set()
        self.agent = Counting(agent, hidden | ({"scoring"} if "labels" in variants else set()))
        self.ai = ail.Runtime(self.agent)
        self.fstring, self.sure = "fstring" in variants, "sure" in variants

    @property
    def tokens(self) -> int:
        return self.agent.tokens

    def judge(self, template: str, values: dict[str, str]) -> bool:
        if self.fstring:
            return self.ai.judge(template.format(**values))
        with self.ai.decisions() as made:
            return self.ai.judge(template, **values) and not (
                self.sure and made[0].probability < 0.9
            )

    def pick(self, template: str, values: dict[str, str], options: list[str]) -> str:
        if self.fstring:
            return self.ai.pick(template.format(**values), options)
        return self.ai.pick(template, options, **values)

    def extract(self, text: str, model: type, hint: str) -> object:
        return self.ai.extract(text, model, hint)

    def act(self, question: str, tools: list[Any]) -> str:
        return self.ai.conversation(tools=tools).act(question)
