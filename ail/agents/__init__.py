"""The built-in agents, and the protocol for writing one with real roles."""

from ail._data.messages import (
    Attachment,
    ClosedQuestion,
    Generation,
    Message,
    Reply,
    Request,
    ToolCall,
    ToolSpec,
    Usage,
)
from ail.agents._adapters import FunctionAgent, LangChainAgent, PydanticAIAgent
from ail.agents._base import ChatAgent
from ail.agents._fallback import FallbackAgent
from ail.agents._local.agent import LocalAgent
from ail.agents._providers.anthropic import AnthropicAgent
from ail.agents._providers.embedders import LocalEmbedder, OpenAIEmbedder
from ail.agents._providers.openai import OpenAIAgent

__all__ = [
    "AnthropicAgent",
    "Attachment",
    "ChatAgent",
    "ClosedQuestion",
    "FallbackAgent",
    "FunctionAgent",
    "Generation",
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
    "ToolSpec",
    "Usage",
]
