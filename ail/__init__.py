"""A language model as part of ordinary code."""

import typing as _typing

from ail import agents, errors
from ail._blocks.context import Snapshot
from ail._blocks.parallel import Parallel
from ail._blocks.retry import Retry, Trial
from ail._blocks.timeout import Timeout
from ail._calls.budget import Budget, Spend
from ail._calls.cache.layer import Uncached
from ail._calls.call import Call
from ail._calls.hooks import Hook
from ail._calls.settings import UI
from ail._calls.tracing.records import Span
from ail._calls.tracing.trace import Trace
from ail._concurrency.iterators import AsyncStream
from ail._data.frames import FRAMES
from ail._data.media import PDF, Image
from ail._data.messages import Message, Run
from ail._data.record import Record
from ail._data.results import ActResult, ToolFinished, ToolStarted, ToolUse
from ail._memory.api import AsyncMemory
from ail._memory.search import Embedder
from ail._operations.events import Decision, Decisions
from ail._question import Question
from ail._runtime.api import AsyncAgentView, AsyncContext, AsyncConversation, AsyncRuntime
from ail._runtime.skills import AsyncRuns
from ail._runtime.stored import AsyncArchive, AsyncInbox
from ail._text.quotes import quoted
from ail._text.schema import sorted_by_model as sorted
from ail._tools.mcp import MCPServer
from ail._tools.tools import Tool, Toolbox
from ail.errors import (
    AgentError,
    AIError,
    BudgetError,
    CancelError,
    ConfigError,
    ContextOverflowError,
    MissingKeyError,
    ParseError,
    StoreError,
    TimeoutError,
    ToolError,
    ValidationError,
    WaitingError,
)
from ail_sync._parts import Archive, Inbox, Memory, Runs, Stream
from ail_sync._runtime import AgentView, Context, Conversation, Runtime

if _typing.TYPE_CHECKING:
    from ail._learn.report import Learned
    from ail._measure.report import Comparison, Measured, Report
else:

    def __getattr__(name: str) -> object:
        if name == "Learned":
            from ail._learn.report import Learned

            return Learned
        if name not in ("Comparison", "Measured", "Report"):
            raise AttributeError(f"module 'ail' has no attribute {name!r}")
        from ail._measure import report

        return getattr(report, name)


__all__ = [
    "FRAMES",
    "PDF",
    "UI",
    "AIError",
    "ActResult",
    "AgentError",
    "AgentView",
    "Archive",
    "AsyncAgentView",
    "AsyncArchive",
    "AsyncContext",
    "AsyncConversation",
    "AsyncInbox",
    "AsyncMemory",
    "AsyncRuns",
    "AsyncRuntime",
    "AsyncStream",
    "Budget",
    "BudgetError",
    "Call",
    "CancelError",
    "Comparison",
    "ConfigError",
    "Context",
    "ContextOverflowError",
    "Conversation",
    "Decision",
    "Decisions",
    "Embedder",
    "Hook",
    "Image",
    "Inbox",
    "Learned",
    "MCPServer",
    "Measured",
    "Memory",
    "Message",
    "MissingKeyError",
    "Parallel",
    "ParseError",
    "Question",
    "Record",
    "Report",
    "Retry",
    "Run",
    "Runs",
    "Runtime",
    "Snapshot",
    "Span",
    "Spend",
    "StoreError",
    "Stream",
    "Timeout",
    "TimeoutError",
    "Tool",
    "ToolError",
    "ToolFinished",
    "ToolStarted",
    "ToolUse",
    "Toolbox",
    "Trace",
    "Trial",
    "Uncached",
    "ValidationError",
    "WaitingError",
    "agents",
    "errors",
    "quoted",
    "sorted",
]
