"""One chat with tools, as each library's manual would have it written.

A chat's `turn` gives the answer, and its `stream` passes on each piece of text. Neither library
sends a failed request again, so that a 503 ends the turn.
"""

from contextlib import nullcontext

KEY = "none"
SYSTEM = "You are a support agent."
MOST_STEPS = 120
KEPT_ROUNDS = 4
COMPACT_AT = 24_000


class Declining:
    def confirm(self, question):
        return False

    def ask_user(self, question):
        return "no"

    def show(self, text): ...


class Ail:
    def __init__(self, url, model, tools, guarded, compacts=False):
        import ail

        agent = ail.agents.OpenAIAgent(model, url, KEY, max_retries=0)
        self.ai = self.runtime(ail)(agent, ui=Declining())
        self.errors = (ail.AgentError, ail.BudgetError, ail.CancelError)
        tools = [*tools, self.ai.tool(confirm=True)(guarded)]
        self.options = {"tools": tools, "system": SYSTEM}
        self.options |= {"compact_at": COMPACT_AT} if compacts else {}

    def runtime(self, ail):
        return ail.AsyncRuntime

    def new_chat(self):
        self.chat = self.ai.conversation(**self.options)

    def budget(self, calls):
        return self.ai.budget(calls=calls) if calls else nullcontext()

    async def turn(self, text, calls=None):
        with self.budget(calls):
            return await self.chat.act(text, max_steps=MOST_STEPS)

    async def stream(self, text, take):
        async for piece in self.chat.stream(text, max_steps=MOST_STEPS):
            if isinstance(piece, str):
                take(piece)


class AilSync(Ail):
    """Its coroutines never wait, so they are run without a loop."""

    def runtime(self, ail):
        return ail.Runtime

    async def turn(self, text, calls=None):
        with self.budget(calls):
            return self.chat.act(text, max_steps=MOST_STEPS)

    async def stream(self, text, take):
        for piece in self.chat.stream(text, max_steps=MOST_STEPS):
            if isinstance(piece, str):
                take(piece)


class PydanticAi:
    def __init__(self, url, model, tools, guarded, compacts=False):
        import pydantic_ai
        from openai import AsyncOpenAI
        from pydantic_ai.capabilities import HandleDeferredToolCalls, ProcessHistory
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        async def keep_goal_and_latest(messages):
            return [messages[0], *messages[1:][-2 * KEPT_ROUNDS :]]

        async def decline(context, requests):
            refusals = {call.tool_call_id: False for call in requests.approvals}
            return requests.build_results(approvals=refusals)

        self.library, self.errors = pydantic_ai, (pydantic_ai.AgentRunError,)
        client = AsyncOpenAI(base_url=url, api_key=KEY, max_retries=0)
        self.agent = pydantic_ai.Agent(
            OpenAIChatModel(model, provider=OpenAIProvider(openai_client=client)),
            instructions=SYSTEM,
            tools=[*tools, pydantic_ai.Tool(guarded, requires_approval=True)],
            capabilities=[
                HandleDeferredToolCalls(decline),
                *([ProcessHistory(keep_goal_and_latest)] if compacts else []),
            ],
        )

    def new_chat(self):
        self.history = []

    async def turn(self, text, calls=None):
        limits = self.library.UsageLimits(request_limit=calls or MOST_STEPS)
        with self.library.capture_run_messages() as messages:
            try:
                run = await self.agent.run(text, message_history=self.history, usage_limits=limits)
            finally:
                self.history = list(messages)
        return run.output

    async def stream(self, text, take):
        library = self.library
        async with self.agent.run_stream_events(text, message_history=self.history) as events:
            async for event in events:
                if isinstance(event, library.PartDeltaEvent):
                    if isinstance(event.delta, library.TextPartDelta):
                        take(event.delta.content_delta)
                elif isinstance(event, library.PartStartEvent):
                    if isinstance(event.part, library.TextPart):
                        take(event.part.content)
                elif isinstance(event, library.AgentRunResultEvent):
                    self.history = event.result.all_messages()
