"""Output is native JSON schema, which a small model manages better than the default output tool."""

from contextlib import suppress
from typing import Any, Literal

from pydantic_ai import Agent, NativeOutput, RunUsage, UsageLimitExceeded, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from accuracy_peers import MAX_TOKENS


class Peer:
    def __init__(self, model: str, base_url: str) -> None:
        provider = OpenAIProvider(base_url=base_url, api_key="none")
        settings: Any = {"temperature": 0, "max_tokens": MAX_TOKENS}
        self.model, self.tokens = OpenAIChatModel(model, provider=provider, settings=settings), 0

    def ask(self, prompt: str, requests: int = 3, **options: Any) -> Any:
        usage, limits = RunUsage(), UsageLimits(request_limit=requests)
        try:
            return (
                Agent(self.model, retries=2, **options)
                .run_sync(prompt, usage=usage, usage_limits=limits)
                .output
            )
        finally:
            self.tokens += usage.total_tokens

    def judge(self, template: str, values: dict[str, str]) -> bool:
        return self.ask(
            f"Is this true? {template.format(**values)}", output_type=NativeOutput(bool)
        )

    def pick(self, template: str, values: dict[str, str], options: list[str]) -> str:
        prompt = f"{template.format(**values)}\nOptions: {options}"
        return self.ask(prompt, output_type=NativeOutput(Literal[tuple(options)]))

    def extract(self, text: str, model: type, hint: str) -> object:
        return self.ask(f"{hint}\n{text}", output_type=NativeOutput(model))

    def act(self, question: str, tools: list[Any]) -> None:
        with suppress(UsageLimitExceeded):  # only the first call is marked
            self.ask(question, requests=1, tools=tools)
