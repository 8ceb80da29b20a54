"""Reads a tool call, or a final answer."""

from typing import Any, NamedTuple

from ail._data.errors import UnreadableError
from ail._data.patterns import regex
from ail._text import phrases
from ail._text.conform import Source
from ail._text.escapes import with_copied_backslashes
from ail._text.loose_json import find_json
from ail._text.prompts import render
from ail._text.text import folded, read_text
from ail._tools.tools import Tool, Toolbox
from ail._tools.written_calls import ARGUMENT_KEYS, NAME_KEYS, Written, is_templated, written_calls

_CALL_CHANNEL = "<|channel|>commentary to="
_FENCE = regex(r"```\w*+\s*+\Z")
_CLAUSE_END = regex(r"[.!,;。]\s*+(?=\S)|\n")


class Intent(NamedTuple):
    """A tool call whose arguments have been validated."""

    tool: Tool
    arguments: dict[str, Any]


def read_action(reply: str, toolbox: Toolbox, source: str = "") -> str | list[Intent]:
    """The reply to the specification's frame: one call, or an answer. `source` is the task."""
    text = _spoken(reply)
    # A model may fall back on the form that it was trained on.
    if is_templated(text) and (written := written_calls(text, toolbox, source)):
        return _meant(written, toolbox, source)
    values, prose = find_json(with_copied_backslashes(reply, source))
    action = _sole_action(values)
    if not _name_in(action):
        answer = action["answer"]
        return read_answer(getattr(answer, "literal", None) or render(answer), toolbox)
    if phrases.HESITATION.search(folded(prose)):
        raise UnreadableError("why_hesitant_call")
    return [_intent_in(action, toolbox, source)]


def _sole_action(values: list[Any]) -> dict[str, Any]:
    objects = [
        each
        for value in values
        for each in (value if type(value) is list else [value])
        if type(each) is dict
    ]
    if not objects:
        raise UnreadableError("why_no_object")
    action = objects[0]
    is_series = any(type(value) is list and len(value) > 1 for value in values)
    is_both = _name_in(action) and action.get("answer")
    if is_series or is_both or any(other != action for other in objects):
        raise UnreadableError("why_many_actions")
    if not _name_in(action) and action.get("answer") in (None, "..."):
        raise UnreadableError("why_no_action")
    return action


def read_spoken_action(reply: str, toolbox: Toolbox, source: str = "") -> str | list[Intent]:
    """The text of a model that was offered tools natively, and did not call one that way."""
    text = _spoken(reply)
    written = written_calls(text, toolbox, source)
    return text if written is None else _meant(written, toolbox, source)


def read_answer(reply: str, toolbox: Toolbox) -> str:
    """A final answer, which a tool call never is."""
    answer = read_text(reply)
    if written_calls(answer, toolbox):
        raise UnreadableError("why_call_in_answer")
    return answer


def _spoken(reply: str) -> str:
    """The reply without its reasoning, which gpt-oss ends with a call instead of an answer."""
    is_call = reply.startswith(("<|channel|>", "<|start|>")) and "<|channel|>final" not in reply
    return reply[at:] if is_call and (at := reply.find(_CALL_CHANNEL)) >= 0 else read_text(reply)


def _meant(written: Written, toolbox: Toolbox, source: str) -> list[Intent]:
    """The calls, if they stand alone or are announced. Any other words may be disowning them."""
    before = _FENCE.sub("", written.before).rstrip(" ")
    words = folded(before)
    last = _CLAUSE_END.split(words[-400:])[-1]
    is_announced = (
        phrases.ANNOUNCES.search(words[-400:])
        and not phrases.WITHHOLDS.search(last)
        and not phrases.HESITATION.search(words)
        and not before.endswith(("`", '"', "'", "“", ">", "?", "？"))
    )
    if written.after.strip(".。 \n") or (before.strip() and not is_announced):
        raise UnreadableError("why_call_in_prose")
    intents = [_intent_in(call, toolbox, source) for call in written.calls]
    if any(intent in intents[:at] for at, intent in enumerate(intents)):
        raise UnreadableError("why_call_twice")
    return intents


def _name_in(action: dict[str, Any]) -> Any:
    keys = NAME_KEYS if action.keys() & set(ARGUMENT_KEYS) else ("tool", "name")
    return next((action[key] for key in keys if key in action), None)


def _intent_in(action: dict[str, Any], toolbox: Toolbox, source: str) -> Intent:
    given = [action[key] for key in ARGUMENT_KEYS if key in action]
    strays = action.keys() - {"tool", "name", "answer", *ARGUMENT_KEYS}
    if len(given) > 1 or (strays and not given):
        raise UnreadableError("why_stray_arguments")
    intent = intent_of(str(_name_in(action)), given[0] if given else None, toolbox, source)
    if strays and strays & intent.tool.spec.parameters.get("properties", {}).keys():
        raise UnreadableError("why_stray_arguments")
    return intent


def intent_of(name: str, arguments: object, toolbox: Toolbox, source: str = "") -> Intent:
    tool = toolbox.find(name.strip()) or toolbox.find(name.strip().removeprefix("functions."))
    if tool is None:
        names = ", ".join(each.name for each in toolbox.tools)
        raise UnreadableError("why_no_such_tool", name=repr(name[:80]), tools=names)
    if isinstance(arguments, str):
        values, prose = find_json(with_copied_backslashes(arguments.strip() or "{}", source))
        if len(values) != 1 or prose.strip():
            raise UnreadableError("why_arguments_no_object", tool=tool.name)
        arguments = values[0]
    try:
        said = Source(f"{source}\n{tool.description}")
        return Intent(tool, tool.target.build({} if arguments is None else arguments, said))
    except UnreadableError as error:
        raise UnreadableError("why_wrong_arguments", tool=tool.name, reason=error) from None
