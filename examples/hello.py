"""A plain script. It runs a small model on this machine, with no key."""

import ail

ai = ail.Runtime(ail.agents.LocalAgent("HuggingFaceTB/SmolLM2-360M-Instruct"))

message = "I was charged twice for order A17 and I want my money back."
team = ai.pick(
    "Which team should read this? {message}", ["sales", "refunds", "jobs"], message=message
)
order = ai.extract(message, type={"order_id": str})
print(team, order.order_id)
