"""The built-in agents, and the protocol for writing one with real roles."""

from ail._messages import Message, Reply, Request, ToolCall, Usage
from ail.agents._chat import ChatAgent
from ail.agents._local import LocalAgent
from ail.agents._openai import OpenAIAgent

__all__ = [
    "ChatAgent",
    "LocalAgent",
    "Message",
    "OpenAIAgent",
    "Reply",
    "Request",
    "ToolCall",
    "Usage",
]
