"""The tools of an MCP server, as tools for `act`."""

import functools
import json
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from ail._concurrency.deadline import DEADLINE
from ail._concurrency.execution import Driver, settled, spawn, wait
from ail._concurrency.future import Future
from ail._data.errors import AIError, ConfigError, ToolError, UnreadableError, require
from ail._data.secrets import redact
from ail._data.wording import say
from ail._text.schema import OutputSchema
from ail._tools.tools import Tool, Toolbox

MAX_PAGES = 1_000


class MCPServer:
    """A connection for the length of a block. Entering gives the tools."""

    def __init__(
        self,
        server: Any,
        allow: Iterable[str] | None,
        confirm: bool | Iterable[str],
        prefix: str,
        drive: Driver[Any] | None,
    ) -> None:
        library = require("mcp", "mcp", "jsonschema")
        if isinstance(server, list | tuple) and server:
            server = library.StdioServerParameters(
                command=str(server[0]), args=list(map(str, server[1:]))
            )
        elif isinstance(server, str) and not server.startswith(("http://", "https://")):
            raise ConfigError(
                'Give an MCP server as a URL, or as a command in a list: ["python", "server.py"].'
            )
        self._library, self._server = library, server
        self._allow = None if allow is None else _names(allow)
        self._confirm = confirm if isinstance(confirm, bool) else _names(confirm)
        self._prefix = prefix
        self._drive = drive
        self._client: Any = None

    def _connect(self) -> Any:
        library, server = self._library, self._server
        if isinstance(server, library.StdioServerParameters):
            # A notebook's or a test's `sys.stderr` is no file that a child process could write to.
            server = library.stdio_client(server, errlog=sys.__stderr__)
        return library.Client(server)

    async def _serve(self, ready: Future[Toolbox]) -> None:
        """The client's whole life, in one task, as its cancel scopes require."""
        DEADLINE.set(None)
        async with self._connect() as client:
            listed, cursor = [], None
            for _ in range(MAX_PAGES):
                page = await client.list_tools(cursor=cursor)
                listed += page.tools
                if not (cursor := page.next_cursor):
                    break
            else:
                raise ToolError(f"The MCP server lists more than {MAX_PAGES} pages of tools.")
            self._client = client
            ready.set_result(self._toolbox(listed))
            await settled(self._closing)

    def _toolbox(self, listed: list[Any]) -> Toolbox:
        names = {tool.name for tool in listed}
        guarded = (
            (names if self._confirm else set())
            if isinstance(self._confirm, bool)
            else self._confirm
        )
        if unknown := (guarded | (self._allow or set())) - names:
            raise ConfigError(
                f"The MCP server has no tool {min(unknown)!r}. It has: {', '.join(sorted(names))}."
            )
        return Toolbox(
            _RemoteTool(
                self._caller(tool.name), self._prefix + tool.name, tool, tool.name in guarded
            )
            for tool in listed
            if self._allow is None or tool.name in self._allow
        )

    def _caller(self, name: str) -> Callable[..., Any]:
        async def call(**arguments: Any) -> Any:
            if self._client is None:
                raise ConfigError("This MCP server's `with` block has ended.")
            if self._pid != os.getpid():
                raise ConfigError(
                    "This MCP connection was opened before a fork. Open one in each process."
                )
            try:
                result = await self._client.call_tool(name, arguments)
            except Exception as error:
                raise _failure(error) from error
            if result.is_error:
                raise ToolError(_as_text(result))
            data = result.structured_content
            if data is None or _besides_data(result):
                return _as_text(result) or None
            if _is_wrapped(data):
                return data["result"]
            return _as_text(result) if result.content else data

        return call

    async def __aenter__(self) -> Toolbox:
        ready: Future[Toolbox] = Future()
        self._closing: Future[None] = Future()
        self._pid = os.getpid()
        self._ended, cancel = await spawn(functools.partial(self._serve, ready))

        def fail_if_not_ready(ended: Future[None]) -> None:
            ready.set_exception(_failure(ended.exception()))

        self._ended.add_done_callback(fail_if_not_ready)
        try:
            return await wait(ready)
        except BaseException:
            cancel()
            raise

    async def __aexit__(self, *exception: object) -> None:
        self._client = None
        if self._pid == os.getpid():  # a forked child leaves the connection to its parent
            self._closing.set_result(None)
            await settled(self._ended)

    def __enter__(self) -> Toolbox:
        if self._drive is None:
            raise ConfigError("With AsyncRuntime, write `async with ai.mcp(...) as tools:`.")
        toolbox: Toolbox = self._drive(self.__aenter__())
        return toolbox

    def __exit__(self, *exception: object) -> None:
        assert self._drive is not None
        self._drive(self.__aexit__())


def _names(names: Iterable[str]) -> set[str]:
    return {names} if isinstance(names, str) else set(names)


def _text(part: Any) -> str:
    if part.type == "resource_link":
        about = filter(None, (part.title or part.name, part.mime_type, part.description))
        return say("mcp_link", uri=part.uri, about="; ".join(about))
    resource = getattr(part, "resource", part)
    if (text := getattr(resource, "text", None)) is not None:
        return str(text) if resource is part else say("mcp_resource", uri=resource.uri, text=text)
    return say("mcp_hidden", what=getattr(resource, "uri", part.type))


def _is_wrapped(data: object) -> bool:
    """That is how the official SDK sends a list or a scalar, whose text alone is ambiguous."""
    return isinstance(data, dict) and list(data) == ["result"]


def _besides_data(result: Any) -> bool:
    """Whether the content is anything but the structured content over again."""
    data, texts = result.structured_content, [_text(part) for part in result.content]
    value = data["result"] if _is_wrapped(data) else data
    spellings = [[], [data], [value], value if isinstance(value, list) else []]
    return not any(
        len(texts) == len(values) and all(map(_spells, texts, values)) for values in spellings
    )


def _spells(text: str, value: object) -> bool:
    try:
        return text == value or bool(json.loads(text) == value)
    except (ValueError, RecursionError):
        return False


def _as_text(result: Any) -> str:
    """All that a result says, and none of it twice."""
    lines, data = [_text(part) for part in result.content], result.structured_content
    if data is not None and not any(_spells(line, data) for line in lines):
        lines.append(json.dumps(data, ensure_ascii=False))
    return "\n".join(lines)


def _failure(error: BaseException | None) -> AIError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, AIError):
        return error
    return ToolError(redact(say("mcp_failed", error=f"{type(error).__name__}: {error}")))


class _RemoteTool(Tool):
    def __init__(self, function: Callable[..., Any], name: str, listed: Any, confirm: bool) -> None:
        super().__init__(function, confirm=confirm)
        self.name, self.description = name, listed.description or ""
        self.target = OutputSchema(
            {"type": "object", "properties": {}} | listed.input_schema, self._validated
        )

    @property
    def listing(self) -> str:
        return f"{self.name}\n{self.description}\n{say('tool_arguments', schema=self.target.text)}"

    def _validated(self, text: str, context: object) -> Any:
        import jsonschema
        import referencing

        schema, arguments = self.target.schema, json.loads(text)
        # The empty registry keeps a `$ref` in the server's schema from being fetched.
        validator = jsonschema.validators.validator_for(schema)(
            schema, registry=referencing.Registry()
        )
        if problem := jsonschema.exceptions.best_match(validator.iter_errors(arguments)):
            raise UnreadableError("why_invalid", problems=problem.message[:300])
        return arguments

    def bound(self, arguments: dict[str, Any]) -> Callable[[], Any]:
        return functools.partial(self.function, **arguments)
