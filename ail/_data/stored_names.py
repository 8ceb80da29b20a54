"""The names under which journals and cassettes store AIL's own classes.

They were once module paths. When a class moves, only the second column changes.
"""

# The module in a stored name, the module today, and the classes.
_ROWS = (
    ("ail", "ail._data.results", "ToolFinished ToolStarted"),
    ("ail._act_result", "ail._data.results", "ToolUse"),
    (
        "ail._errors",
        "ail.errors",
        "AIError AgentError BudgetError CancelError ConfigError ContextOverflowError "
        "MissingKeyError ParseError StoreError TimeoutError ToolError UnsupportedFeatureError "
        "ValidationError",
    ),
    ("ail._messages", "ail._data.messages", "Message Reply Run ToolCall ToolSpec Usage"),
    ("ail._messages", "ail._question", "Question"),
    ("ail._metering.budget", "ail._calls.budget", "Spend"),
    ("ail._operations.decision", "ail._operations.events", "Decision"),
    ("ail._testing.scripted", "ail.testing._scripted", "Call"),
    ("ail._tracing.spans", "ail._calls.tracing.records", "Span"),
    ("ail.agents._endpoint", "ail.agents._endings", "ProviderError"),
)

CURRENT = {
    f"{stored}:{name}": f"{module}:{name}"
    for stored, module, names in _ROWS
    for name in names.split()
}
STORED = {current: stored for stored, current in CURRENT.items()}
