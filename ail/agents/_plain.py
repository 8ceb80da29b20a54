"""Speaks the chat protocol to a user's object that has only `send(message)`."""

import inspect
import threading
from collections.abc import AsyncIterable, Callable, Iterable
from contextlib import aclosing
from typing import Any

from ail._concurrency.execution import blocking, invoke, is_async, on_loop
from ail._data.errors import AgentError
from ail._data.fencing import fence, has_role, has_structure
from ail._data.messages import Message, Reply, Request, as_chat
from ail.agents._base import Emit, StreamingAgent, bypasses
from ail.agents._makeup import makeup_of

MODEL_NAMES = ("model", "model_name")


def has(agent: object, *methods: str) -> bool:
    return all(callable(getattr(agent, name, None)) for name in methods)


def as_text(system: str | None, history: tuple[Message, ...], request: Request) -> str:
    """A chat as the specification's `system:` and `user:` lines."""
    lines = [] if system is None else [f"system: {system}"]
    turns = request.turns
    *earlier, latest = as_chat(history + turns, request.frames, False) if history else turns
    for message in earlier:
        risky = has_role if message.role == "user" else has_structure
        lines.append(
            _line(message.role, fence(message.content))
            if risky(message.content)
            else _line(message.role, message.content)
        )
    lines.append(_line(latest.role, latest.content))
    return "\n".join(lines)


def _line(role: str, content: str) -> str:
    is_block = "]\n" in content or content.startswith("```")
    return f"{role}:\n{content}" if is_block else f"{role}: {content}"


class PlainAgent(StreamingAgent):
    """An agent taken as stateless: each message replays the transcript."""

    _drivable = True

    def __init__(self, agent: Any) -> None:
        self.agent = agent
        self.model = type(agent).__name__
        self.awaits = is_async(agent.send)

    def _identity(self) -> list[Any]:
        name = next(filter(None, (getattr(self.agent, n, None) for n in MODEL_NAMES)), None)
        return [*super()._identity(), *([name] if isinstance(name, str) else [])]

    def _makeup(self) -> object:
        return makeup_of(self.agent)

    async def complete_streaming(self, request: Request, emit: Emit | None) -> Reply:
        return await self.answer(request, emit)

    async def answer(self, request: Request, emit: Emit | None) -> Reply:
        return await self.send(as_text(request.system, request.history, request), emit)

    async def method(self, name: str, *args: object) -> Any:
        return await invoke(getattr(self.agent, name), *args, owner=self.agent)

    async def replay(
        self, system: str | None, history: tuple[Message, ...], request: Request, emit: Emit | None
    ) -> Reply:
        """Send to an agent that this call has to itself, using its own `remember`."""
        if has(self.agent, "remember") and self.may_remember(request):
            for entry in history:
                if entry.role == "background":
                    await self.method("remember", entry.content)
            history = tuple(entry for entry in history if entry.role != "background")
        return await self.send(as_text(system, history, request), emit)

    def may_remember(self, request: Request) -> bool:
        return True

    async def outlast(self, running: "threading.Lock") -> None:
        """Wait, if need be, for the thread that holds `running` to leave the agent."""

    async def send(self, message: str, emit: Emit | None) -> Reply:
        if emit and has(self.agent, "stream") and not bypasses(self.agent, "stream", "send"):
            return Reply(await self._stream(message, emit))
        text = await invoke(self.agent.send, message, owner=self.agent, awaits=self.awaits)
        return Reply(_text(text))

    async def _stream(self, message: str, emit: Emit) -> str:
        pieces: list[str] = []

        def take(piece: object) -> None:
            pieces.append(_text(piece))
            emit(pieces[-1])

        source = await self.method("stream", message)
        if isinstance(source, AsyncIterable):
            await on_loop(_drain_async, source, take)
        else:
            abandoned, running = threading.Event(), threading.Lock()

            def drain() -> None:
                with running:
                    _drain(source, take, abandoned)

            try:
                await blocking(drain, owner=self.agent)
            finally:
                abandoned.set()
                await self.outlast(running)
        return "".join(pieces)


def _text(reply: object) -> str:
    if not isinstance(reply, str):
        raise AgentError(f"The agent must reply with a str, not {type(reply).__name__}.")
    return reply


async def _drain_async(source: AsyncIterable[object], take: Callable[[object], None]) -> None:
    async def drain() -> None:
        async for piece in source:
            take(piece)

    if inspect.isasyncgen(source):
        async with aclosing(source):
            await drain()
    else:
        await drain()


def _drain(
    source: Iterable[object], take: Callable[[object], None], abandoned: threading.Event
) -> None:
    try:
        for piece in () if abandoned.is_set() else source:
            if abandoned.is_set():
                break
            take(piece)
    finally:
        if inspect.isgenerator(source):
            source.close()
