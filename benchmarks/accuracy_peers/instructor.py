"""It has no tool loop, so `act` extracts a union of the tools' arguments."""

import inspect
from typing import Any, Literal, Union

import instructor
import openai
import pydantic

from accuracy_peers import MAX_TOKENS


class Peer:
    def __init__(self, model: str, base_url: str) -> None:
        self.model, self.tokens = model, 0
        client = openai.OpenAI(base_url=base_url, api_key="none")
        self.client = instructor.from_openai(client, mode=instructor.Mode.JSON_SCHEMA)
        self.client.on("completion:response", self.count)

    def count(self, response: Any) -> None:
        self.tokens += response.usage.total_tokens

    def ask(self, prompt: str, kind: Any) -> Any:
        messages = [{"role": "user", "content": prompt}]
        return self.client.create(
            model=self.model,
            messages=messages,
            response_model=kind,
            max_retries=2,
            temperature=0,
            max_tokens=MAX_TOKENS,
        )

    def one(self, prompt: str, kind: Any) -> Any:
        return self.ask(prompt, pydantic.create_model("Answer", answer=(kind, ...))).answer

    def judge(self, template: str, values: dict[str, str]) -> bool:
        return self.one(f"Is this true? {template.format(**values)}", bool)

    def pick(self, template: str, values: dict[str, str], options: list[str]) -> str:
        return self.one(f"{template.format(**values)}\nOptions: {options}", Literal[tuple(options)])

    def extract(self, text: str, model: type, hint: str) -> object:
        return self.ask(f"{hint}\n{text}", model)

    def act(self, question: str, tools: list[Any]) -> None:
        models = {}
        for tool in tools:
            parameters = inspect.signature(tool).parameters.values()
            fields = {
                p.name: (p.annotation, ... if p.default is p.empty else None) for p in parameters
            }
            tag = (Literal[tool.__name__], ...)
            models[
                pydantic.create_model(tool.__name__, __doc__=tool.__doc__, tool=tag, **fields)
            ] = tool
        listing = "\n".join(f"{tool.__name__}: {tool.__doc__}" for tool in tools)
        call = self.one(
            f"{listing}\nCall a tool, or give null if none fits: {question}", Union[*models, None]
        )
        if call is not None:
            models[type(call)](**call.model_dump(exclude={"tool"}))
