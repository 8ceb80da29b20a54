"""An agent and a ui whose answers a test writes as plain values."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from ail._concurrency.after_fork import ProcessLock
from ail._concurrency.execution import invoke
from ail._data.errors import ScriptError
from ail._data.messages import Generation, Message, Reply, Request, ToolCall, Usage, estimate_tokens
from ail._text.prompts import jsonable, render
from ail.agents._base import OPTIONS, ChatAgent, Emit

_DONE: Any = object()


class _CallFields(NamedTuple):
    operation: str
    prompt: str
    messages: list[Message]
    model: str = ""


class Call(_CallFields):
    """One request to a `ScriptedAgent`. `prompt` is the last of its `messages`.

    `generation` has the context's `temperature`, `max_tokens` and `effort`.
    """

    generation = Generation()  # outside the tuple, which is stored and unpacked as four values


class _Script:
    """Hands out what was scripted under each name."""

    def __init__(self, entries: dict[str, Any], names: set[str]) -> None:
        if unknown := entries.keys() - names:
            raise TypeError(f"{min(unknown)!r} cannot be scripted. Use {', '.join(sorted(names))}.")
        self.entries = entries
        self._lock = ProcessLock()

    def next(self, name: str, prompt: str, is_series: Callable[[list[Any]], bool]) -> Any:
        with self._lock:
            entry = self.entries.get(name, _DONE)
            if type(entry) is list and is_series(entry):
                entry = self.entries[name] = iter(entry)
            value = next(entry, _DONE) if isinstance(entry, Iterator) else entry
        if value is _DONE:
            problem = "is not scripted" if entry is _DONE else "has used up its script"
            raise ScriptError(f"`{name}` {problem}. It was called with:\n{prompt}")
        if isinstance(value, BaseException):
            raise value
        if isinstance(value, type) and issubclass(value, BaseException):
            raise value("scripted")
        return value


class ScriptedUI:
    """A person who gives the scripted answers. `asked` and `shown` list what they saw."""

    def __init__(self, **script: Any) -> None:
        self._script = _Script(script, {"ask_user", "confirm"})
        self.asked: list[str] = []
        self.shown: list[str] = []

    def answers(self, name: str) -> bool:
        return name in self._script.entries

    def _answer(self, name: str, prompt: str) -> Any:
        self.asked.append(prompt)
        answer = self._script.next(name, prompt, lambda _: True)
        return answer(prompt) if callable(answer) else answer

    def ask_user(self, prompt: str) -> str:
        answer: str = self._answer("ask_user", prompt)
        return answer

    def confirm(self, message: str) -> bool | str:
        answer: bool | str = self._answer("confirm", message)
        return answer

    def show(self, message: str) -> None:
        self.shown.append(message)


class ScriptedAgent(ChatAgent):
    """An agent whose results are scripted by operation. Any other call fails an assertion.

    Give each operation the value that it should return. A list gives one value a call, in turn,
    unless a list is what the operation returns; an iterator always does. A function is given the
    `Call`, and an exception is raised.

    - `ask`, `compact`: a str. `judge`: a bool. `plan`: a list of str. `extract`: the value.
    - `pick`: the option. `sort`: the items in their new order. `eval`: a score, or a dict of them.
    - `validate`: True, False, or the reason for failing.
    - `act`: a str to answer, or `("tool_name", {"argument": value})` to call a tool. One entry
      that is a tuple or list of such pairs makes them in one round, after any str that it starts
      with. With `type=`, any other value is the answer. The outermost list is always a series.
    - `ask_user`, `confirm`: the person's answers, given through `ui`.

    `calls` lists the requests so far.
    """

    features = OPTIONS | {"model", "schema", "tools", "attachments", "usage"}
    model = provider = "scripted"
    _drivable = True

    def __init__(self, **script: Any) -> None:
        people = {name: script.pop(name) for name in ("ask_user", "confirm") if name in script}
        self._script = _Script(script, set(_WRITERS))
        self.ui = self._default_ui = ScriptedUI(**people)
        self.calls: list[Call] = []
        self._long_picks: dict[int, tuple[object, Any]] = {}
        self._drawing = ProcessLock()
        self._numbers = count(1)

    async def complete(self, request: Request) -> Reply:
        messages = request.messages
        call = Call(request.operation, messages[-1].content, messages, request.model)
        call.generation = request.generation
        self.calls.append(call)
        name = request.operation
        if (
            name == "sort"
            and name not in self._script.entries
            and "extract" in self._script.entries
        ):
            name = "extract"
        draw = partial(self._script.next, name, call.prompt, partial(_is_series, request=request))
        if name == "pick" and len(request.among) > len(request.items):
            with self._drawing:  # one value serves all the rounds of a pick among many options
                if id(request.among) not in self._long_picks:
                    self._long_picks[id(request.among)] = request.among, draw()
            value = self._long_picks[id(request.among)][1]
        else:
            value = draw()
        if callable(value):
            value = await invoke(value, call, owner=self)
        written = _WRITERS[request.operation](value, request)
        reply = written if isinstance(written, Reply) else Reply(written)
        if reply.tool_calls:
            taken = {each.id for message in messages for each in message.tool_calls}
            with self._drawing:
                ids = (new for n in self._numbers if (new := f"call_{n}") not in taken)
                reply.tool_calls = tuple(each._replace(id=next(ids)) for each in reply.tool_calls)
        sent = sum(estimate_tokens(message.content) for message in messages)
        reply.usage = Usage(sent, estimate_tokens(reply.text))
        return reply

    async def complete_streaming(self, request: Request, emit: Emit) -> Reply:
        reply = await self.complete(request)
        for word in re.findall(r"\S+\s*|\s+", reply.text):
            emit(word)
        return reply


def _is_series(values: list[Any], request: Request) -> bool:
    field = (request.schema or {}).get("properties", {})
    is_list = list(field) == ["value"] and '"array"' in json.dumps(field["value"])[:40]
    if request.operation == "plan" or (is_list and request.operation != "act"):
        nests = is_list and field["value"].get("items", {}).get("type") == "array"
        return bool(values) and not nests and all(type(value) is list for value in values)
    return True


def _position(value: object, request: Request) -> int:
    if (label := render(value)) in request.items:
        return request.items.index(label) + 1
    if label in request.among:  # it is in another heat, and will beat this one's winner
        return 1
    raise ScriptError(f"{value!r} was scripted, and is not among {list(request.items)}.")


def _order(values: list[object], request: Request) -> str:
    ranks = {label: rank for rank, label in reversed(list(enumerate(map(render, values))))}
    if missing := [label for label in request.items if label not in ranks]:
        raise ScriptError(f"The scripted order leaves out {missing[0]!r}.")
    numbers = range(1, len(request.items) + 1)
    return json.dumps(sorted(numbers, key=lambda number: ranks[request.items[number - 1]]))


def _verdict(value: object, _: Request) -> str:
    if not isinstance(value, bool):
        raise ScriptError(f"Script `judge` with True or False, not {value!r}.")
    return json.dumps(value)


def _action(value: Any, request: Request) -> Reply:
    if isinstance(value, str):
        is_scalar = list((request.schema or {}).get("properties", ())) == ["value"]
        return Reply(_json(value) if is_scalar and not value.startswith(("{", "[")) else value)
    if call := _tool_call(value):
        return Reply(tool_calls=(call,))
    if type(value) in (list, tuple) and value:
        text, *rest = value if isinstance(value[0], str) else ("", *value)
        if rest and len(calls := tuple(filter(None, map(_tool_call, rest)))) == len(rest):
            return Reply(text, tool_calls=calls)
    if request.schema is None:
        raise ScriptError(
            f'Script `act` with a str or with ("tool_name", {{...}}), not {value!r}. '
            "Other values are answers only where it has a `type`."
        )
    return Reply(_json(value))


def _tool_call(value: object) -> ToolCall | None:
    match value:
        case {"tool": name, **rest} if rest.keys() <= {"args"}:
            arguments = rest.get("args", {})
        case (name, Mapping() as arguments) if isinstance(name, str) or callable(name):
            pass
        case _:
            return None
    return ToolCall("", str(getattr(name, "__name__", name)), _json(arguments))


def _json(value: object, _: object = None) -> str:
    return json.dumps(jsonable(value), ensure_ascii=False)


_WRITERS: dict[str, Callable[[Any, Request], str | Reply]] = {
    "ask": lambda value, _: render(value),
    "compact": lambda value, _: render(value),
    "judge": _verdict,
    "pick": lambda value, request: str(_position(value, request)),
    "plan": _json,
    "extract": _json,
    "sort": _order,
    "eval": _json,
    "validate": lambda value, _: "pass" if value is True else f"fail\n{value or ''}",
    "act": _action,
}
