"""What, of the conversation around a durable run or a job, bears on its results."""

from dataclasses import replace

from ail._conversation import Conversation
from ail._durable import codec
from ail._durable.journal import Entry
from ail._engine import Engine
from ail._errors import ConfigError
from ail._messages import Message
from ail._tools import Tool, Toolbox
from ail._transcript import State


def setting_of(conversation: Conversation) -> Entry:
    settings = conversation.settings
    history = [[m.role, m.content, codec.encode(m.attachments)] for m in conversation.history]
    return {
        "user": settings.user,
        "system": settings.system,
        "model": settings.model,
        "votes": settings.votes,
        "tools": None if settings.tools is None else [_mark(t) for t in settings.tools.tools],
        "history": history,
    }


def conversation_in(engine: Engine, setting: Entry) -> Conversation:
    """A conversation as `setting_of` described it. Its turns are its own."""
    if setting["user"] is not None:
        engine.admit(setting["user"])
    kept = {name: setting[name] for name in ("user", "system", "model", "votes")}
    tools = (
        None if setting["tools"] is None else _toolbox(engine, setting["user"], setting["tools"])
    )
    settings = replace(engine.current().settings, compact_at=None, run=None, tools=tools, **kept)
    history = tuple(
        Message(role, text, codec.decode(files)) for role, text, files in setting["history"]
    )
    return Conversation(engine, settings, State(history), setting["system"] is not None).branch()


def _mark(tool: Tool) -> list[str]:
    return [tool.name, getattr(tool.function, "__qualname__", "")]


def _toolbox(engine: Engine, user: str | None, marks: list[list[str]]) -> Toolbox:
    current = engine.current().settings
    # Another user's closure of the same name would act for that user.
    offered = (current.tools if current.user == user else None) or Toolbox()
    known = {tuple(_mark(tool)): tool for tool in (*engine.tools.tools, *offered.tools)}
    if missing := [name for name, function in marks if (name, function) not in known]:
        raise ConfigError(
            f"This durable run began with the tool {missing[0]}. Resume it inside "
            "its user's ai.context(tools=[...]) with that tool, or make the same call again."
        )
    return Toolbox(known[name, function] for name, function in marks)
