"""What `act` returns."""

from typing import Any, NamedTuple


class ToolUse(NamedTuple):
    """One call of a tool. If it raised `ToolError`, `error` is the message and `result` is None."""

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
