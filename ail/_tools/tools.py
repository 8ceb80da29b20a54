"""Functions as tools: their names, their argument schemas, and the set that `act` offers."""

import builtins
import functools
import hashlib
import inspect
import re
import typing
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy
from typing import Annotated, Any, NotRequired

from ail._concurrency.execution import is_async
from ail._data.errors import ConfigError
from ail._data.messages import ToolSpec
from ail._data.patterns import regex
from ail._data.wording import say
from ail._text.schema import OutputSchema, for_pydantic, make_target
from ail._tools.held import held_by

_PLUGIN_MARK = "_ail_plugin"
_TOOL_MARK = "_ail_tool"
# What stands before a class's name. A string is matched too, in order to keep it whole.
_MODULE_PATH = regex(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|\b(?:\w+\.|<locals>\.)+(?=[A-Z])""")
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Tool:
    """A function that a model may call, for `context(tools=[...])`. It is registered nowhere.

    With `confirm`, the person must approve each call. What a `functools.partial` binds is hidden
    from the model. The schema is worked out when the tool is first offered.
    """

    is_skill = False

    def __init__(
        self,
        function: Callable[..., Any],
        name: str = "",
        confirm: bool = False,
        scope: dict[str, Any] | None = None,
    ) -> None:
        self.function = function
        self.original = function  # `function` may be wrapped later, to journal its calls
        inner = unbound(function)
        self.name = name or getattr(function, "__name__", "") or getattr(inner, "__name__", "")
        if (
            not callable(function)
            or not self.name.replace(".", "_").replace("-", "_").isidentifier()
        ):
            raise ConfigError(
                f"A tool must be a named function, and {function!r} is not. To name one, use "
                "ail.Tool(function, name=...)."
            )
        has_own_text = "__doc__" in getattr(function, "__dict__", ())
        self.description = inspect.getdoc(function if has_own_text else inner) or ""
        self.confirm = confirm
        self.awaits = is_async(inner)
        self.scope = scope or {}
        if inner is not function and (known := getattr(inner, _TOOL_MARK, None)):
            self._take_after(known)

    def _take_after(self, known: "Tool") -> "Tool":
        self.confirm, self.is_skill = self.confirm or known.confirm, known.is_skill
        self.scope = known.scope | self.scope
        return self

    @functools.cached_property
    def wire_name(self) -> str:
        """The name within what providers allow: 64 ASCII letters, digits, `_` and `-`."""
        plain = re.sub(r"[^A-Za-z0-9_-]", "_", self.name)
        if self.name.isascii() and len(plain) <= 64:
            return plain
        return f"{plain[:55]}_{hashlib.sha256(self.name.encode()).hexdigest()[:8]}"

    @functools.cached_property
    def held(self) -> list[Any]:
        return held_by(self.function)

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        """With only the parameters' annotations evaluated: a model needs no more."""
        inner, args, keywords = _taken_apart(self.original)
        source = inspect.unwrap(inner)
        names = getattr(source, "__globals__", None) or vars(inspect.getmodule(source) or builtins)
        try:
            signature = inspect.signature(
                functools.partial(inner, *args, **keywords) if args or keywords else inner
            )
            parameters = [
                p.replace(annotation=eval(p.annotation, names, self.scope))
                if isinstance(p.annotation, str)
                else p
                for p in signature.parameters.values()
                if p.name not in keywords
            ]
            return signature.replace(parameters=parameters)
        except (AttributeError, NameError, SyntaxError, TypeError, ValueError) as error:
            raise ConfigError(f"The signature of {self.name} cannot be read: {error}.") from error

    @functools.cached_property
    def target(self) -> OutputSchema:
        from pydantic.fields import FieldInfo

        parameters = tuple(
            (
                name,
                Any if p.annotation is p.empty else p.annotation,
                p.default if isinstance(p.default, FieldInfo) else p.default is not p.empty,
            )
            for name, p in self._signature.parameters.items()
            if p.kind not in _VARIADIC
        )
        # The repr tells apart what compares equal but reads differently: two orders of a union.
        key = (self.name, self.wire_name, self.description, parameters, repr(parameters))
        try:
            hash(key)
        except TypeError:
            return _arguments.__wrapped__(*key)
        return _arguments(*key)

    @functools.cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.wire_name, self.description, self.target.as_object)

    @functools.cached_property
    def _heading(self) -> str:
        return self.name + _MODULE_PATH.sub(r"\1", str(self._signature))

    @property
    def listing(self) -> str:
        """The signature and docstring, with the schema of any type that a name does not explain."""
        lines = [self._heading, self.description]
        if "$defs" in self.target.schema:
            lines.append(say("tool_arguments", schema=self.target.text))
        return "\n".join(filter(None, lines))

    def bound(self, arguments: dict[str, Any]) -> Callable[[], Any]:
        named = dict(arguments)
        leading = [p for p in self._signature.parameters.values() if p.kind is p.POSITIONAL_ONLY]
        return functools.partial(
            self.function, *[named.pop(p.name, p.default) for p in leading], **named
        )


@functools.lru_cache(maxsize=512)
def _arguments(
    tool: str, title: str, docstring: str, parameters: tuple[tuple[str, Any, Any], ...], _: str
) -> OutputSchema:
    """Each parameter is a name, a type, and its `Field` or whether it has a default.

    Every context makes its tools anew, and a schema takes longer to build than a turn to run.
    """
    from pydantic import ConfigDict, Field
    from typing_extensions import TypedDict

    fields: dict[str, Any] = {}
    for name, annotation, default in parameters:
        hint = for_pydantic(annotation)
        if description := _documented(name, docstring):
            hint = Annotated[hint, Field(description=description)]
        if default is True:
            hint = NotRequired[hint]
        elif default is not False:
            hint = Annotated[hint, default]
        fields[name] = hint
    arguments = typing.cast(Any, TypedDict)(title, fields)
    arguments.__pydantic_config__ = ConfigDict(extra="forbid")
    return make_target(arguments, f"A parameter of {tool}")


def _taken_apart(function: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The function inside any number of partials, and what they bind."""
    if not isinstance(function, functools.partial):
        return function, (), {}
    inner, args, keywords = _taken_apart(function.func)
    return inner, args + function.args, keywords | function.keywords


def unbound(function: Any) -> Any:
    return _taken_apart(function)[0]


def _documented(name: str, docstring: str) -> str:
    """A parameter's description in a Google, Sphinx or NumPy docstring."""
    more = r"(?:\n\1[ \t]+\S.*)"
    for pattern in (
        rf"^( *):param (?:[^:\n]+ )?{name}:(.*{more}*)",
        rf"^( *){name} : .*({more}+)",
        rf"^( +){name}(?: ?\([^\n]*?\))?[:：](.*{more}*)",
    ):
        if found := re.search(pattern, docstring, re.MULTILINE):
            return " ".join(found[2].split())
    return ""


class Toolbox:
    """An immutable set of tools with distinct names."""

    def __init__(self, tools: Iterable[Tool] = ()) -> None:
        self._named: dict[str, Tool] = {}
        self.tools: list[Tool] = []
        for tool in tools:
            rival = self._named.get(tool.wire_name)
            if rival is None:
                self._named[tool.name] = self._named[tool.wire_name] = tool
                self.tools.append(tool)
            elif rival.function != tool.function or tool.confirm > rival.confirm:
                raise ConfigError(
                    f"Two tools are named {tool.name!r}. Rename one. To give a request tools of "
                    "its own, pass them undecorated to ai.context(tools=[...])."
                )

    def find(self, name: str) -> Tool | None:
        if name in self._named:
            return self._named[name]
        alike = {tool for key, tool in self._named.items() if key.casefold() == name.casefold()}
        return alike.pop() if len(alike) == 1 else None

    def with_tool(self, tool: Tool) -> "Toolbox":
        """These tools and one more, which replaces an earlier definition at module level."""
        rival = self._named.get(tool.wire_name)
        if rival and (rival.original == tool.original or redefines(tool.function, rival.function)):
            return Toolbox(tool if each is rival else each for each in self.tools)
        return Toolbox([*self.tools, tool])

    @functools.cached_property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.spec for tool in self.tools)

    @property
    def listing(self) -> str:
        return "\n".join(f"{number}. {tool.listing}" for number, tool in enumerate(self.tools, 1))


def redefines(new: Any, old: Any) -> bool:
    return all(
        inspect.isfunction(each)
        and each.__qualname__ == each.__name__
        and each.__module__ == new.__module__
        for each in (new, old)
    )


def mark_tool(tool: Tool) -> Tool:
    """Let the function carry its tool, so that `confirm` holds wherever it is offered."""
    with suppress(AttributeError):  # a bound method or a builtin; its runtime still knows it
        setattr(tool.function, _TOOL_MARK, tool)
    return tool


def make_plugin(cls: type[Any], wrap: Callable[[Any, str], Any] | None) -> Any:
    """The one instance of a plugin class, with each public method passed through `wrap`."""
    try:
        inspect.signature(cls).bind()
    except TypeError as error:
        raise ConfigError(f"@ai.plugin needs a class that takes no arguments: {error}.") from error
    setattr(cls, _PLUGIN_MARK, True)
    instance = cls()
    if wrap is not None and hasattr(instance, "__dict__"):
        for name in _methods(cls):
            vars(instance)[name] = wrap(getattr(instance, name), f"{cls.__name__}.{name}")
    return instance


def _methods(kind: type) -> list[str]:
    routines = inspect.getmembers(kind, inspect.isroutine)
    return [name for name, member in routines if callable(member) and not name.startswith("_")]


def toolbox_of(offered: Iterable[object], registered: Toolbox) -> Toolbox:
    """The tools in a list of functions, skills and plugins."""
    if not isinstance(offered, Iterable) or isinstance(offered, str):
        raise ConfigError("`tools` must be a list of functions, skills or plugins.")
    return Toolbox(tool for each in offered for tool in _tools_in(each, registered))


def _tools_in(offered: Any, registered: Toolbox) -> list[Tool]:
    if isinstance(offered, Toolbox):
        return offered.tools
    if isinstance(offered, Tool):
        known = _known(unbound(offered.function), registered)
        return [offered if known in (None, offered) else copy(offered)._take_after(known)]
    kind = type(offered)
    if not getattr(kind, _PLUGIN_MARK, False):
        return [_tool_for(offered, "", registered)]
    return [
        _tool_for(getattr(offered, n), f"{kind.__name__}.{n}", registered) for n in _methods(kind)
    ]


def _known(function: Any, registered: Toolbox) -> Any:
    """The tool that a decorator has made of this function, or None."""
    known = registered.find(getattr(function, "__name__", ""))
    return known if known and known.function == function else getattr(function, _TOOL_MARK, None)


def _tool_for(function: Any, name: str, registered: Toolbox) -> Tool:
    known: Tool | None = _known(function, registered) or _known(unbound(function), registered)
    if known is None:
        return Tool(function, name)
    if known.function == function and not name:
        return known
    return Tool(function, name, known.confirm, known.scope)
