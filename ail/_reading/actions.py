"""Reads a tool call, or a final answer."""

from typing import Any, NamedTuple

from ail._errors import UnreadableError
from ail._messages import Reply
from ail._patterns import regex
from ail._prompts import render
from ail._reading.loose_json import find_json
from ail._reading.text import folded, read_text
from ail._tools import Tool, Toolbox

_WRITTEN_CALL = regex(r'\s*(?:<tool_call>|(?:```\w*\s*)?\{\s*"(?:tool|name)"\s*:\s*"([^"]*)")')
# Words around a call by which the model may be declining it, or only proposing it.
_HESITATION = regex(
    r"(?:not|n't|never|refuse to|would|could) (?:call|run|use|execute|invoke)\b"
    r"|\b(?:shall i|should i|do you want|would you like|please confirm|for example)\b"
    r"|(?:不[会能应要可]?该?|无法|拒绝|是否需?要?)(?:调用|执行|运行)|吗\?|请确认|例如"
)
_ARGUMENT_KEYS = ("args", "arguments", "parameters")


class Intent(NamedTuple):
    """A tool call whose arguments have been validated."""

    tool: Tool
    arguments: dict[str, Any]


def read_action(reply: str, toolbox: Toolbox) -> str | list[Intent]:
    """The reply to the specification's frame: one call, or an answer."""
    values, prose = find_json(reply)
    objects = [
        each
        for value in values
        for each in (value if type(value) is list else [value])
        if type(each) is dict
    ]
    if not objects:
        raise UnreadableError("it is not a JSON object")
    action = objects[0]
    name = action.get("tool", action.get("name"))
    is_series = any(type(value) is list and len(value) > 1 for value in values)
    if is_series or any(other != action for other in objects) or (name and action.get("answer")):
        raise UnreadableError("it must hold one tool call or one answer")
    if not name:
        if action.get("answer") in (None, "..."):
            raise UnreadableError('it needs either "tool" and "args", or "answer"')
        answer = action["answer"]
        return read_text(getattr(answer, "literal", None) or render(answer))
    if _HESITATION.search(folded(prose)):
        raise UnreadableError('it must be the call alone, or else {"answer": "..."}')
    given = [action[key] for key in _ARGUMENT_KEYS if key in action]
    strays = action.keys() - {"tool", "name", "answer", *_ARGUMENT_KEYS}
    if len(given) > 1 or (strays and not given):
        raise UnreadableError('the arguments belong in "args"')
    intent = intent_of(str(name), given[0] if given else None, toolbox)
    if strays and strays & intent.tool.spec.parameters.get("properties", {}).keys():
        raise UnreadableError('the arguments belong in "args"')
    return [intent]


def read_native_action(reply: Reply, toolbox: Toolbox) -> str | list[Intent]:
    """The reply of a model that was offered tools natively."""
    if reply.tool_calls:
        return [intent_of(call.name, call.arguments, toolbox) for call in reply.tool_calls]
    text = read_text(reply.text)
    written = _WRITTEN_CALL.match(text)
    if written and (written[1] is None or toolbox.find(written[1])):
        return read_action(text, toolbox)
    return text


def intent_of(name: str, arguments: object, toolbox: Toolbox) -> Intent:
    tool = toolbox.find(name.strip())
    if tool is None:
        names = ", ".join(each.name for each in toolbox.tools)
        raise UnreadableError(f"there is no tool {name[:80]!r}; the tools are {names}")
    if isinstance(arguments, str):
        values, prose = find_json(arguments.strip() or "{}")
        if len(values) != 1 or prose.strip():
            raise UnreadableError(f"the arguments of {tool.name} are not one JSON object")
        arguments = values[0]
    try:
        return Intent(tool, tool.target.build({} if arguments is None else arguments))
    except UnreadableError as error:
        raise UnreadableError(f"the arguments of {tool.name} are wrong: {error}") from None
