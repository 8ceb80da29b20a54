"""The built-in agents, and the protocol for writing one with real roles."""

from ail._messages import Message, Reply, Request, ToolCall, Usage
from ail.agents._adapters import FunctionAgent, LangChainAgent, PydanticAIAgent
from ail.agents._anthropic import AnthropicAgent
from ail.agents._chat import ChatAgent
from ail.agents._embedders import LocalEmbedder, OpenAIEmbedder
from ail.agents._fallback import FallbackAgent
from ail.agents._local import LocalAgent
from ail.agents._openai import OpenAIAgent

__all__ = [
    "AnthropicAgent",
    "ChatAgent",
    "FallbackAgent",
    "FunctionAgent",
    "LangChainAgent",
    "LocalAgent",
    "LocalEmbedder",
    "Message",
    "OpenAIAgent",
    "OpenAIEmbedder",
    "PydanticAIAgent",
    "Reply",
    "Request",
    "ToolCall",
    "Usage",
]
