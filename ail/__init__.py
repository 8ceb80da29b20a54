"""A language model as part of ordinary code."""

from ail import agents
from ail._calls.budget import Budget
from ail._calls.call import Call
from ail._data.errors import (
    AgentError,
    AIError,
    BudgetError,
    CancelError,
    ConfigError,
    ParseError,
    StoreError,
    TimeoutError,
    ToolError,
    ValidationError,
)
from ail._data.frames import FRAMES
from ail._data.media import PDF, Image
from ail._data.record import Record
from ail._data.results import ActResult
from ail._runtime.api import AsyncConversation, AsyncRuntime
from ail._text.schema import sorted_by_model as sorted
from ail_sync._runtime import Conversation, Runtime

__all__ = [
    "FRAMES",
    "PDF",
    "AIError",
    "ActResult",
    "AgentError",
    "AsyncConversation",
    "AsyncRuntime",
    "Budget",
    "BudgetError",
    "Call",
    "CancelError",
    "ConfigError",
    "Conversation",
    "Image",
    "ParseError",
    "Record",
    "Runtime",
    "StoreError",
    "TimeoutError",
    "ToolError",
    "ValidationError",
    "agents",
    "sorted",
]
