"""What, of the conversation around a durable run or a job, bears on its results."""

import inspect
import json
from dataclasses import replace
from typing import Any

from ail._calls.journal import Entry
from ail._conversation.conversation import Conversation, Engine
from ail._data import codec
from ail._data.errors import ConfigError
from ail._data.messages import Generation
from ail._data.transcript import State, entry_from_data, entry_to_data
from ail._scope import scope
from ail._tools.tools import Tool, Toolbox, unbound


def setting_of(conversation: Conversation) -> Entry:
    settings = conversation.settings
    history = [
        [
            m.role,
            m.content,
            codec.encode(m.attachments),
            *entry_to_data(m)[2 + len(m.attachments) :],
        ]
        for m in conversation.history
    ]
    return {
        "user": settings.user,
        "system": settings.system,
        "model": settings.model,
        "votes": settings.votes,
        "tools": None if settings.tools is None else [_mark(t) for t in settings.tools.tools],
        "history": history,
    } | {name: value for name, value in _added(conversation).items() if value}


def _added(conversation: Conversation) -> Entry:
    """What format 1 did not have. Each is left out where it is the default, so as to match it."""
    agent = conversation.settings.agent
    is_default = agent is conversation.engine.independent.settings.agent
    return {
        "generation": conversation.settings.generation.chosen(),
        "examples": list(map(list, conversation.settings.examples)),
        "agent": [] if is_default else [agent.provider, agent.model],
        "hooks": [hook.name for hook in scope().hooks],
    }


def describe_call(
    conversation: Conversation, skill: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Entry, list[str]]:
    """A call as a run stores it, and its identities: today's, then the one that format 1 gave."""
    bound = inspect.signature(conversation.engine.durable_skills[skill]).bind(*args, **kwargs)
    setting, name = setting_of(conversation) | {"id": conversation.id}, conversation.settings.run
    call = setting | {
        "skill": skill,
        "args": codec.encode(list(bound.args)),
        "kwargs": codec.encode(dict(sorted(bound.kwargs.items()))),
        "name": name,
        "was_stored": bool(conversation.log_id),
        "log": conversation.log_id,
        "wait": conversation.settings.wait,
        "compact_at": conversation.settings.compact_at,
        "within": conversation.settings.stored_id,
    }
    places = [name] if name else [[conversation.settings.stored_id], setting | {"history": None}]
    same = setting["user"], skill, _arguments(bound)
    return call, [codec.fingerprint(*same, place) for place in places]


def _arguments(bound: inspect.BoundArguments) -> str:
    """The same text for equal arguments, however they were passed."""
    defaults = {name: each.default for name, each in bound.signature.parameters.items()}
    given = {
        name: codec.encode(value, zones=False)
        for name, value in bound.arguments.items()
        if type(value) is not type(defaults[name]) or value != defaults[name]
    }
    return json.dumps(given, sort_keys=True)


def has_same_setting(one: Entry, other: Entry) -> bool:
    names = "system", "model", "votes", "tools", "history", "generation", "agent", "examples"
    return all(one.get(name) == other.get(name) for name in names)


def is_same_chat(earlier: Entry, later: Entry) -> bool:
    """Whether a conversation with no id goes on from an earlier one, whatever the model said."""
    before, now = ([m for m in each["history"] if m[0] != "assistant"] for each in (earlier, later))
    return bool(earlier["system"] == later["system"] and before == now[: len(before)])


def conversation_in(engine: Engine, setting: Entry) -> Conversation:
    """A conversation as `setting_of` described it. Its turns are its own."""
    now = _added(engine.current())
    # Or it would go on with another vendor's model, or without its redaction.
    if setting.get("agent", now["agent"]) != now["agent"] or {*setting.get("hooks", ())} - {
        *now["hooks"]
    }:
        raise ConfigError(
            "This durable run began inside ai.context(agent=...) or ai.around(...). Resume it "
            "inside the same, or make the same call again."
        )
    kept = {name: setting[name] for name in ("user", "system", "model", "votes")}
    tools = (
        None if setting["tools"] is None else _toolbox(engine, setting["user"], setting["tools"])
    )
    kept["generation"] = Generation(**setting.get("generation", {}))
    kept |= {"wait": setting.get("wait", True), "stored_id": setting.get("within", setting["id"])}
    kept["examples"] = tuple(map(tuple, setting.get("examples", ())))
    kept["compact_at"] = setting.get("compact_at")
    settings = replace(engine.settings(), run=None, tools=tools, **kept)
    engine.admit(settings)
    history = tuple(
        entry_from_data([role, text, *rest])._replace(attachments=codec.decode(files))
        for role, text, files, *rest in setting["history"]
    )
    return Conversation(engine, settings, State(history), setting["system"] is not None).branch()


def _mark(tool: Tool) -> list[str]:
    return [tool.name, getattr(unbound(tool.function), "__qualname__", "")]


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
