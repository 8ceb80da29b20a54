"""What `act` returns, and what a stream tells of its tools."""

from typing import Any, NamedTuple


class ToolUse(NamedTuple):
    """One call of a tool. If it raised, `error` is the message and `result` is None."""

    name: str
    args: dict[str, Any]
    result: Any
    error: str | None = None


class ActResult(str):
    """The model's answer or, if the steps ran out (`finished` is False), the last tool's result."""

    calls: list[ToolUse]
    finished: bool


def act_result(text: str, calls: list[ToolUse], finished: bool) -> ActResult:
    result = ActResult(text)
    result.calls, result.finished = calls, finished
    return result


class ToolStarted(NamedTuple):
    """In a stream, a tool is about to run. `id` is also that of its `ToolFinished`."""

    name: str
    args: dict[str, Any]
    id: str


class ToolFinished(NamedTuple):
    """In a stream, a tool has ended. If it raised, `error` is the message and `result` is None."""

    name: str
    args: dict[str, Any]
    result: Any
    error: str | None
    id: str
