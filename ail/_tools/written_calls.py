"""Finds tool calls that a model wrote as text, in the forms that chat templates teach."""

import ast
import json
import re
from typing import Any, NamedTuple

from ail._data.errors import UnreadableError
from ail._data.patterns import regex
from ail._text.escapes import with_copied_backslashes
from ail._text.loose_json import MAX_LOOSE_CHARS, json_at
from ail._tools.tools import Toolbox

MAX_CALLS = 100
ARGUMENT_KEYS = ("args", "arguments", "parameters", "input", "action_input")
NAME_KEYS = ("tool", "name", "tool_name", "function", "action")

_NAME = r"(?:functions\.)?(?P<name>[\w.-]{1,200}+)"
_SPACE = r"(?:｜DSML｜|\w{1,20}:)?"
_WRAPPER = (
    rf"</?{_SPACE}(?:tool_?calls?|function_calls?|tool_use|TOOLCALL)>|\[TOOL_CALLS\]"
    r"|<[|｜](?:tool[_▁]calls?(?:[_▁]section)?(?:[_▁](?:begin|start|end))?|python_(?:tag|start|end)"
    r"|(?:START|END)_ACTION)[|｜]>"
)
_FILLER = regex(
    rf"(?:[\s;,]++|{_WRAPPER}|```\w*+|</function>|</s>|<[|｜](?:call|eo[mt]_id|im_end|end▁of▁sentence)[|｜]>)*+"
)
_TAGGED = (
    rf"<function={_NAME}>",  # Llama, Qwen's XML
    rf'<{_SPACE}invoke name="{_NAME}">',  # DeepSeek's DSML, MiniMax
    rf"(?:<\|channel\|>)?commentary to={_NAME} ?(?:<\|constrain\|>)?(?:json)?(?:<\|message\|>)?",
    rf"Action: ?{_NAME}\s++Action Input:",
)
# Each gives a tool's name, and its arguments follow.
_HEADERS = [
    regex(form)
    for form in (
        *_TAGGED,
        rf"function<｜tool▁sep｜>{_NAME}\s*+(?:```\w*+)?",  # DeepSeek V3 and R1
        rf"{_NAME}(?::\d++)?\s*+(?:<｜tool▁sep｜>|<\|tool_call_argument_begin\|>)",  # V3.1, Kimi
        rf"{_NAME}(?:\[CALL_ID\]\w++)?\[ARGS\]",  # Mistral
        rf"{_NAME}\s*+(?=\{{|<arg_key>|</tool_call>)",  # Mistral, GLM
    )
]
_PARAMETER = regex(
    rf'\s*+(?:<parameter=([^>]++)>|<{_SPACE}parameter name="([^"]++)"[^>]*+>'
    r"|<arg_key>([^<]++)</arg_key>\s*+<arg_value>)(?:\r?\n)?"
    rf"((?:(?!<parameter=).)*?)(?:\r?\n)?</(?:{_SPACE}parameter|arg_value)>",
    re.DOTALL,
)
_PARAMETER_TAG = regex(r"parameter>|</arg_value>")
_END_OF_PARAMETERS = regex(rf"\s*+</(?:function|{_SPACE}invoke|tool_call)>")
_MARKER = regex(
    "|".join(
        [_WRAPPER, *(f.replace("?P<name>", "") for f in _TAGGED), r"<\|tool_call>|<function name="]
    )
)
_NAMED = regex(rf"""["']({"|".join(NAME_KEYS)})["']\s*+:\s*+["']{_NAME}["']\s*+(\}})?""")
_HAS_ARGUMENTS = regex(rf"""["'](?:{"|".join(ARGUMENT_KEYS)})["']\s*+:\s*+[{{"']""")
_JSON_START = regex(r"(?:\[\s*+)?\{")
_PYTHON = regex(r"\[?(?P<name>[\w.]{1,200}+)\((?=\s*+(?:\w++ ?=|\)))")
_PYTHON_LINE = regex(rf"^(?:[^\n\[]*+(?=\[))?(?P<call>{_PYTHON.pattern})", re.MULTILINE)


class Written(NamedTuple):
    before: str
    calls: list[dict[str, Any]]
    after: str


def written_calls(text: str, toolbox: Toolbox, source: str = "") -> Written | None:
    """The calls in `text` and the words around them. None if it has nothing like a call."""
    start = _start(text, toolbox)
    if start is None:
        return None
    if not _PARAMETER_TAG.search(text):  # between tags, nothing is escaped
        text = text[:start] + with_copied_backslashes(text[start:], source)
    calls: list[dict[str, Any]] = []
    position = _past_filler(text, start)
    while found := _call_at(text, position):
        calls += found[0]
        position = _past_filler(text, found[1])
        if len(calls) > MAX_CALLS or not found[0]:
            raise UnreadableError("why_call_count", most=MAX_CALLS)
    if not calls:
        raise UnreadableError("why_broken_call")
    return Written(text[:start], calls, text[position:])


def is_templated(text: str) -> bool:
    """Whether a chat template's form of a call comes before any JSON object."""
    head = text.partition("{")[0]
    return bool(_MARKER.search(head) or _PYTHON_LINE.search(head))


def starts_with_marker(text: str, position: int) -> bool:
    return _MARKER.match(text, position) is not None


def _start(text: str, toolbox: Toolbox) -> int | None:
    starts = []
    for marker in _MARKER.finditer(text):
        # In "the `<tool_call>` tag", it is only named.
        if not (text.startswith("`", marker.end()) and text.endswith("`", 0, marker.start())):
            starts.append(marker.start())
            break
    if opening := _JSON_START.search(text):
        has_arguments = bool(_HAS_ARGUMENTS.search(text))
        is_alone = not text[: opening.start()].strip("`json \r\n")
        is_call = is_alone and has_arguments
        if any(
            (is_call and named[1] == "tool")
            or (toolbox.find(named["name"]) and (has_arguments or named[1] == "tool" or named[3]))
            for named in _NAMED.finditer(text)
        ) or (is_call and re.search(r'"name"\s*+:\s*+"[\w.-]++",\s*+"arguments"', text)):
            starts.append(opening.start())
    for line in _PYTHON_LINE.finditer(text):
        if toolbox.find(line["name"]):
            starts.append(line.start("call"))
            break
    return min(starts, default=None)


def _past_filler(text: str, position: int) -> int:
    filler = _FILLER.match(text, position)
    return filler.end() if filler else position


def _call_at(text: str, position: int) -> tuple[list[dict[str, Any]], int] | None:
    if _JSON_START.match(text, position):
        value, end = json_at(text, position)
        if type(value) is dict and type(value.get("tool_calls")) is list:
            value = value["tool_calls"]
        calls = value if type(value) is list else [value]
        return ([_flat(c) for c in calls], end) if all(type(c) is dict for c in calls) else None
    if _PYTHON.match(text, position):
        return _python_calls(text, position)
    header = next(filter(None, (each.match(text, position) for each in _HEADERS)), None)
    if header is None:
        return None
    arguments: Any = {}
    position = header.end()
    if braces := re.compile(r"\s*+(?=\{)").match(text, position):
        arguments, position = json_at(text, braces.end())
        return [{"name": header["name"], "args": arguments}], position
    while parameter := _PARAMETER.match(text, position):
        name = parameter[1] or parameter[2] or parameter[3]
        if arguments.setdefault(name, parameter[4]) != parameter[4]:
            raise UnreadableError("why_argument_twice")
        position = parameter.end()
    closing = _END_OF_PARAMETERS.match(text, position)
    return ([{"name": header["name"], "args": arguments}], closing.end()) if closing else None


def _flat(call: dict[str, Any]) -> dict[str, Any]:
    """A call without the envelope that an API puts around it."""
    inner = call["function"] if type(call.get("function")) is dict else call
    return {
        k: v
        for k, v in inner.items()
        if k not in ("id", "tool_call_id") and (k, v) != ("type", "function")
    }


def _python_calls(text: str, start: int) -> tuple[list[dict[str, Any]], int] | None:
    """Llama's `[add(a=1), add(a=2)]`. Nothing is evaluated but literals."""
    end = text.rfind("]" if text[start] == "[" else ")", start, start + MAX_LOOSE_CHARS) + 1
    try:
        tree: Any = ast.parse(text[start:end], mode="eval").body
        calls = [
            {
                "name": ast.unparse(call.func).removesuffix(".call"),
                "args": json.dumps({k.arg: ast.literal_eval(k.value) for k in call.keywords}),
            }
            for call in getattr(tree, "elts", [tree])
            if not call.args
        ]
    except (AttributeError, MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        return None
    return (calls, end) if len(calls) == len(getattr(tree, "elts", [tree])) else None
