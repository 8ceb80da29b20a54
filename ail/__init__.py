"""A language model as part of ordinary code."""

from ail import agents
from ail._act_result import ActResult
from ail._errors import (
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
from ail._media import PDF, Image
from ail._record import Record
from ail._runtime import AsyncConversation, AsyncRuntime
from ail._types import sorted_by_model as sorted
from ail_sync._runtime import Conversation, Runtime

__all__ = [
    "PDF",
    "AIError",
    "ActResult",
    "AgentError",
    "AsyncConversation",
    "AsyncRuntime",
    "BudgetError",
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
