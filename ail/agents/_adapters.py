"""Agents made of what a team already has: a function, a LangChain model, a Pydantic AI agent."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

from ail._concurrency.execution import blocking, can_block, on_loop
from ail._data.errors import ConfigError
from ail._data.messages import Reply, Request, Usage
from ail._text.prompts import render
from ail.agents._base import ChatAgent, Emit
from ail.agents._endings import finish_of, uncut
from ail.agents._plain import as_text, has

_REASON_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")


class FunctionAgent:
    """A function from a message to a reply, blocking or async.

    Say `stateless=True` if it keeps no history, which `context(user=...)` requires.
    """

    def __init__(
        self, function: Callable[[str], str | Awaitable[str]], *, stateless: bool = False
    ) -> None:
        self.send = function
        self.stateless = stateless


class LangChainAgent(ChatAgent):
    """Any LangChain chat model. Schemas and tools go in the prompt."""

    _drivable = True
    provider = "langchain"
    features = frozenset({"usage"})

    def __init__(self, chat_model: Any) -> None:
        if not has(chat_model, "invoke", "ainvoke", "astream"):
            raise ConfigError("LangChainAgent takes a LangChain chat model, such as ChatOpenAI().")
        self._chat_model = chat_model
        self.model = str(
            getattr(chat_model, "model_name", None)
            or getattr(chat_model, "model", None)
            or type(chat_model).__name__
        )

    async def complete(self, request: Request) -> Reply:
        messages = [(message.role, message.content) for message in request.messages]
        if can_block():
            return _from_langchain(request, await blocking(self._chat_model.invoke, messages))
        return _from_langchain(request, await on_loop(self._chat_model.ainvoke, messages))

    async def complete_streaming(self, request: Request, emit: Emit) -> Reply:
        async def read() -> Reply:
            chunks = []
            async for chunk in self._chat_model.astream(
                [(m.role, m.content) for m in request.messages]
            ):
                chunks.append(chunk)
                emit(str(chunk.text))
            return _from_langchain(request, chunks[0] + chunks[1:] if chunks[1:] else chunks[0])

        return await on_loop(read)


def _from_langchain(request: Request, message: Any) -> Reply:
    details, counts = message.response_metadata, message.usage_metadata
    reasons = (
        *map(details.get, _REASON_KEYS),
        (details.get("incomplete_details") or {}).get("reason"),
    )
    reason = next(filter(None, reasons), details.get("status") or "")
    if message.additional_kwargs.get("refusal"):
        reason = "refusal"
    # Adding up chunks repeats a reason that came in several: "stopstop".
    reason = re.sub(r"^(\w{3,40}?)\1+$", r"\1", str(getattr(reason, "name", reason)))
    usage = Usage(counts["input_tokens"], counts["output_tokens"]) if counts else None
    reply = Reply(str(message.text), finish_of(reason), usage=usage)
    return uncut(request, reply, is_ollama="done_reason" in details)


class PydanticAIAgent(ChatAgent):
    """A Pydantic AI agent, with its own instructions and tools. `run_options` go to its `run`."""

    provider = "pydantic_ai"
    features = frozenset({"usage"})

    def __init__(self, agent: Any, **run_options: Any) -> None:
        if not has(agent, "run", "run_sync"):
            raise ConfigError("PydanticAIAgent takes a pydantic_ai.Agent.")
        self._agent, self._options = agent, run_options
        self.model = str(getattr(agent.model, "model_name", agent.model))

    async def complete(self, request: Request) -> Reply:
        # As text, because a `message_history` would make it drop its own system prompt.
        _, *messages = request.messages
        prompt = as_text(None, request.history, request) if messages[1:] else messages[0].content
        result = await self._agent.run(prompt, instructions=request.system, **self._options)
        usage = Usage(result.usage.input_tokens, result.usage.output_tokens)
        last = result.response
        # It has no reason of its own where it does not know the provider's.
        reason = last.finish_reason or (last.provider_details or {}).get("finish_reason")
        state = getattr(last, "state", "complete")
        reply = Reply(render(result.output), finish_of(reason if state == "complete" else state))
        reply.usage = Usage(last.usage.input_tokens)  # a run's total would hide a full window
        uncut(request, reply, is_ollama=last.provider_name == "ollama").usage = usage
        return reply
