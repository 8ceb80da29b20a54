"""Agents made of what a team already has: a function, a LangChain model, a Pydantic AI agent."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from ail._concurrency.execution import blocking, can_block, on_loop
from ail._data.errors import ConfigError
from ail._data.messages import Generation, Reply, Request, Usage
from ail._text.prompts import render
from ail.agents._base import OPTIONS, ChatAgent, Emit, Feature
from ail.agents._endings import finish_of, uncut
from ail.agents._plain import as_text, has

_REASON_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
# What LangChain's integrations call each option.
_LANGCHAIN_FIELDS: dict[Feature, tuple[str, ...]] = {
    "temperature": ("temperature",),
    "max_tokens": ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict"),
    "effort": ("reasoning_effort",),
}
# What Pydantic AI calls each field of `Usage`. Its older releases lack the last two.
_PYDANTIC_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_reasoning_tokens",
    "cache_write_1h_tokens",
)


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
    """Any LangChain chat model. Schemas and tools go in the prompt.

    It takes `temperature`, `max_tokens` and `effort` if the model has a field for them.
    """

    _drivable = True
    provider = "langchain"
    features = frozenset({"usage"})

    def __init__(
        self,
        chat_model: Any,
        *,
        temperature: float | None = None,
        max_tokens: int | None = None,
        effort: str | None = None,
    ) -> None:
        if not has(chat_model, "invoke", "ainvoke", "astream"):
            raise ConfigError("LangChainAgent takes a LangChain chat model, such as ChatOpenAI().")
        self._chat_model = chat_model
        self.model = str(
            getattr(chat_model, "model_name", None)
            or getattr(chat_model, "model", None)
            or type(chat_model).__name__
        )
        # Keywords of `invoke` go raw to each provider's client, so only fields are portable.
        fields = getattr(type(chat_model), "model_fields", ())
        self._fields: dict[str, str] = {}
        self._profile = getattr(chat_model, "profile", None) or {}
        for option, names in _LANGCHAIN_FIELDS.items():
            field = next((name for name in names if name in fields), None)
            if field and self._profile.get(option) is not False:
                self._fields[option] = field
                self.features |= {option}
        _adopt(self, Generation(temperature, max_tokens, effort))

    def _model_for(self, request: Request) -> Any:
        """The model, or a copy of it that has the options in force."""
        options = self._generation_for(request)
        levels = self._profile.get("reasoning_effort_levels")
        if options.effort and levels and options.effort not in levels:
            raise ConfigError(
                f"{self.model} takes `effort` {', '.join(levels)}, not {options.effort!r}."
            )
        fields = {self._fields[n]: v for n, v in options.chosen().items() if n in self.features}
        return self._chat_model.model_copy(update=fields) if fields else self._chat_model

    async def complete(self, request: Request) -> Reply:
        messages = [(message.role, message.content) for message in request.messages]
        model = self._model_for(request)
        if can_block():
            return _from_langchain(request, await blocking(model.invoke, messages))
        return _from_langchain(request, await on_loop(model.ainvoke, messages))

    async def complete_streaming(self, request: Request, emit: Emit) -> Reply:
        async def read() -> Reply:
            chunks = []
            async for chunk in self._model_for(request).astream(
                [(m.role, m.content) for m in request.messages]
            ):
                chunks.append(chunk)
                emit(str(chunk.text))
            return _from_langchain(request, chunks[0] + chunks[1:] if chunks[1:] else chunks[0])

        return await on_loop(read)


def _adopt(agent: ChatAgent, options: Generation) -> None:
    """Give an adapter its constructor's options, or raise ConfigError for one that it lacks."""
    agent._generation = options.checked()
    if lacking := options.chosen().keys() - agent.features:
        raise ConfigError(f"{agent.model} cannot honour `{min(lacking)}`. Leave it out.")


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
    reply = Reply(str(message.text), finish_of(reason))
    reply.usage = _langchain_usage(counts) if counts else None
    return uncut(request, reply, is_ollama="done_reason" in details)


def _langchain_usage(counts: Any) -> Usage:
    def part(side: str, name: str) -> int:
        # OpenAI's integration puts a service tier before the name: "priority_cache_read".
        parts = counts.get(f"{side}_token_details") or {}
        return sum(count or 0 for key, count in parts.items() if key.endswith(name))

    # Anthropic's may give writes only by how long they last.
    hour = part("input", "ephemeral_1h_input_tokens")
    written = part("input", "cache_creation") or hour + part("input", "ephemeral_5m_input_tokens")
    read, thinking = part("input", "cache_read"), part("output", "reasoning")
    return Usage(counts["input_tokens"], counts["output_tokens"], read, written, thinking, hour)


class PydanticAIAgent(ChatAgent):
    """A Pydantic AI agent, with its own instructions and tools. `run_options` go to its `run`.

    `temperature`, `max_tokens` and `effort` become model settings, the last as `thinking`.
    """

    provider = "pydantic_ai"
    features = frozenset({"usage"})

    def __init__(
        self,
        agent: Any,
        *,
        temperature: float | None = None,
        max_tokens: int | None = None,
        effort: str | None = None,
        **run_options: Any,
    ) -> None:
        if not has(agent, "run", "run_sync"):
            raise ConfigError("PydanticAIAgent takes a pydantic_ai.Agent.")
        self._agent, self._options = agent, run_options
        self.model = str(getattr(agent.model, "model_name", agent.model))
        model = run_options.get("model") or agent.model
        self._profile: Any = {}
        with suppress(AttributeError, NotImplementedError):  # only a name, or several models
            self._profile = model.profile
        lacking = set(getattr(model, "unsupported_settings", ()))
        if self._profile.get("anthropic_disallows_sampling_settings"):
            lacking.add("temperature")
        if not any(map(self._profile.get, ("supports_thinking", "thinking_always_enabled"))):
            lacking.add("effort")
        self.features |= OPTIONS - lacking
        _adopt(self, Generation(temperature, max_tokens, effort))

    def _run_options(self, request: Request) -> dict[str, Any]:
        """`run_options` with the options in force. Raises for one that Pydantic AI would drop."""
        chosen, profile = self._generation_for(request).chosen(), self._profile
        thinks = profile.get("thinking_always_enabled") or profile.get(
            "thinking_enabled_by_default"
        )
        if effort := chosen.pop("effort", None):
            if effort == "none" and profile.get("thinking_always_enabled"):
                raise ConfigError(f"{self.model} always thinks, so `effort` cannot be 'none'.")
            thinks = chosen["thinking"] = effort != "none" and effort
        if thinks and "temperature" in chosen and profile.get("openai_supports_reasoning"):
            raise ConfigError(f"{self.model} takes no `temperature` while it thinks.")
        if not chosen:
            return self._options
        own = self._options.get("model_settings") or {}
        merged = (lambda run: {**own(run), **chosen}) if callable(own) else {**own, **chosen}
        return self._options | {"model_settings": merged}

    async def complete(self, request: Request) -> Reply:
        # As text, because a `message_history` would make it drop its own system prompt.
        _, *messages = request.messages
        prompt = as_text(None, request.history, request) if messages[1:] else messages[0].content
        options = self._run_options(request)
        result = await self._agent.run(prompt, instructions=request.system, **options)
        usage = Usage(*(getattr(result.usage, name, 0) for name in _PYDANTIC_COUNTS))
        last = result.response
        # It has no reason of its own where it does not know the provider's.
        reason = last.finish_reason or (last.provider_details or {}).get("finish_reason")
        state = getattr(last, "state", "complete")
        reply = Reply(render(result.output), finish_of(reason if state == "complete" else state))
        reply.usage = Usage(last.usage.input_tokens)  # a run's total would hide a full window
        uncut(request, reply, is_ollama=last.provider_name == "ollama").usage = usage
        return reply
