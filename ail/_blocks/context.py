"""`context` and `conversation`: opening one, and the methods that edit its history."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import TypedDict

from ail._blocks.frames.caller import Caller
from ail._calls.journal import JOURNAL, idempotency_key
from ail._calls.tracing.spans import ActiveSpan
from ail._conversation.conversation import (
    CONTEXTS,
    Conversation,
    Visitor,
    require_known_user,
    with_conversation,
)
from ail._conversation.engine import Engine
from ail._conversation.erasure import BEGAN, UnderWay, began
from ail._conversation.people import UI, checked_ui
from ail._data.errors import ConfigError
from ail._data.messages import Checkpoint, Message
from ail._data.names import check_name
from ail._data.transcript import EVERYTHING, Change, State
from ail._operations.compact import summarise
from ail._text.prompts import render
from ail._tools.tools import toolbox_of
from ail.agents._base import guarded
from ail.agents._stateful import SnapshotAgent


class Options(TypedDict, total=False):
    """The keywords of `context` and `conversation`, besides `system` and `model`."""

    user: str | None
    id: str | None
    tools: Iterable[object] | None
    ui: UI | None
    votes: int | None
    compact_at: int | None
    run: str | None


@dataclass(frozen=True)
class Snapshot:
    """A conversation as it was. It can be restored any number of times, for the same user."""

    state: State = field(repr=False)
    user: str | None
    taken: float = field(default_factory=began, repr=False, compare=False)


def open_conversation(engine: Engine, system: str, model: str, options: Options) -> Conversation:
    """A new conversation that starts from the current one."""
    if unknown := options.keys() - Options.__optional_keys__:
        raise ConfigError(f"A context has no option `{min(unknown)}`.")
    outer = engine.current()
    outer.require_open()
    settings, user, tools = outer.settings, options.get("user"), options.get("tools")
    for name in ("votes", "compact_at"):
        count = options.get(name)
        if count is not None and (type(count) is not int or count < 1):
            raise ConfigError(f"`{name}` must be a whole number from 1 up, not {count!r}.")
    if model and "model" not in engine.agent.features:
        raise ConfigError(
            f"{engine.agent.model or 'This agent'} cannot switch to the model {model!r}. "
            "Make another runtime with an agent for it."
        )
    if user is not None:
        engine.admit(user)
    elif "user" in options and settings.user is None:
        settings = Visitor(**{each.name: getattr(settings, each.name) for each in fields(settings)})
        if engine.durable_skills:
            require_known_user(settings, "this runtime's durable runs")
        if not engine.agent._isolates:
            require_known_user(settings, "the history that this agent may keep")
        engine.has_served_a_user = True  # from now on, memory refuses calls that have no user
    settings = replace(
        settings,
        system="\n\n".join(filter(None, (settings.system, render(system or "")))),
        model=model or settings.model,
        user=user or settings.user,
        tools=settings.tools if tools is None else toolbox_of(tools, engine.tools),
        ui=checked_ui(options.get("ui")) or settings.ui,
        run=settings.run if options.get("run") is None else check_name("run", options["run"]),
        votes=options.get("votes") or settings.votes,
        compact_at=options.get("compact_at") or settings.compact_at,
    )
    if (id := options.get("id")) is not None:
        require_known_user(settings, f"the conversation {id!r}")
        engine.require_store()
        if JOURNAL.get() is not None and idempotency_key() is None:
            raise ConfigError(
                "A durable skill or a job would store its turns again each time it is resumed. "
                "Open context(id=...) around the skill's call, or inside an @ai.tool."
            )
        from ail._store.conversation import StoredConversation

        is_again = (outer.id, outer.settings.user) == (id, settings.user)
        preface = outer.preface if is_again else outer.history
        return StoredConversation(engine, settings, check_name("id", id), preface)
    return Conversation(engine, settings, State(outer.history, outer.state.checkpoint))


class ContextBlock:
    """Makes a conversation the current one of its runtime for the length of a block."""

    def __init__(self, engine: Engine, system: str, model: str, options: Options) -> None:
        self._arguments = engine, system, model, options
        self._unused = iter([True])  # taken in one step, so only one task or thread gets it

    async def enter(self) -> Conversation:
        if not next(self._unused, False):
            raise ConfigError("This context has been entered. Call ai.context() for each block.")
        if Caller(through_contextlib=True).would_yield_from_block():
            raise ConfigError(
                "A `with ai.context()` block that yields would leak into the generator's caller. "
                "Use `chat = ai.conversation(...)`, and call chat.ask(...) and so on."
            )
        self._conversation = open_conversation(*self._arguments)
        self._outer_began, start = BEGAN.get(), began()
        await self._conversation.refresh()
        if self._conversation.settings.user is not None:
            BEGAN.set(start)
        self._token = CONTEXTS.set(with_conversation(self._conversation))
        self._scope = ActiveSpan("block", "context").open()
        return self._conversation

    def exit(self) -> None:
        self._conversation.closed = True
        self._scope.close()
        try:
            CONTEXTS.reset(self._token)
            if self._outer_began is None:
                BEGAN.set(None)
        except ValueError:
            raise ConfigError(
                "This context was entered in one task or thread and left in another, so the code "
                "between did not run in it. In FastAPI, make the dependency `async def`."
            ) from None


def history(conversation: Conversation) -> list[Message]:
    return list(conversation.history)


async def remember(conversation: Conversation, content: object) -> None:
    conversation.require_open()
    with UnderWay():
        await conversation.refresh()
        await conversation.commit(Change((Message("background", render(content)),)))


async def reset(conversation: Conversation) -> None:
    conversation.require_open()
    agent, checkpoint = conversation.engine.agent, None
    if isinstance(agent, SnapshotAgent) and agent.offers("reset"):
        snapshot = await guarded(agent.transform("reset", None))
        checkpoint = Checkpoint(agent.agent, None, (), snapshot)
    await conversation.commit(Change((), checkpoint, replaces=EVERYTHING))


async def save(conversation: Conversation) -> Snapshot:
    conversation.require_open()
    await conversation.refresh()
    state = State(conversation.history, conversation.state.checkpoint)
    return Snapshot(state, conversation.settings.user)


async def restore(conversation: Conversation, snapshot: Snapshot) -> None:
    conversation.require_open()
    if not isinstance(snapshot, Snapshot):
        raise ConfigError("`restore` takes what `save` returned.")
    if snapshot.user not in (None, conversation.settings.user):
        raise ConfigError("This snapshot belongs to another user.")
    await conversation.commit(Change(*snapshot.state, replaces=EVERYTHING, began=snapshot.taken))


async def compact(conversation: Conversation) -> None:
    conversation.require_open()
    await conversation.refresh()
    agent = conversation.engine.agent
    if isinstance(agent, SnapshotAgent) and agent.offers("compact"):
        if start := agent.usable(conversation.state.checkpoint, conversation.history):
            snapshot = await guarded(agent.transform("compact", start))
            return await conversation.commit(
                Change((), start._replace(snapshot=snapshot, system=None))
            )
    with UnderWay():
        await summarise(conversation)
