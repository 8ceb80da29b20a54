"""Predict with the JSON adapter, and one step of ReAct for `act`."""

from typing import Any, Literal

import dspy

from accuracy_peers import MAX_TOKENS


class Peer:
    def __init__(self, model: str, base_url: str) -> None:
        self.lm = dspy.LM(
            f"openai/{model}",
            api_base=base_url,
            api_key="none",
            cache=False,
            temperature=0,
            max_tokens=MAX_TOKENS,
        )
        dspy.configure(lm=self.lm, adapter=dspy.JSONAdapter())

    @property
    def tokens(self) -> int:
        return sum(call["usage"].get("total_tokens", 0) for call in self.lm.history)

    def ask(self, instructions: str, text: str, kind: Any) -> Any:
        fields = {"text": (str, dspy.InputField()), "answer": (kind, dspy.OutputField())}
        return dspy.Predict(dspy.Signature(fields, instructions))(text=text).answer

    def judge(self, template: str, values: dict[str, str]) -> bool:
        return self.ask("Is this true?", template.format(**values), bool)

    def pick(self, template: str, values: dict[str, str], options: list[str]) -> str:
        return self.ask("Choose one option.", template.format(**values), Literal[tuple(options)])

    def extract(self, text: str, model: type, hint: str) -> object:
        return self.ask(hint, text, model)

    def act(self, question: str, tools: list[Any]) -> None:
        agent = dspy.ReAct("question -> answer", tools=tools)
        step = agent.react(
            question=question,
            history=dspy.History(messages=[]),
            tools=list(agent.tools.values()),
            **agent._turn_budget_inputs(0, agent.max_iters),
        )
        for call in step.tool_calls.tool_calls[:1]:
            if call.name != "submit":
                agent.tools[call.name](**call.args)
