"""`context` and `conversation`: opening one, and the methods that edit its history."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

from ail._blocks.frames.caller import Caller
from ail._calls.journal import idempotency_key
from ail._calls.settings import UI, Settings
from ail._calls.tracing.spans import ActiveSpan
from ail._conversation.conversation import (
    Conversation,
    Engine,
)
from ail._conversation.draft import Draft
from ail._conversation.erasure import began, under_way
from ail._conversation.people import checked_ui
from ail._conversation.shared import SharedConversation
from ail._data.errors import ConfigError
from ail._data.messages import Checkpoint, Generation, Message
from ail._data.names import check_name
from ail._data.openai_messages import from_openai, to_openai
from ail._data.transcript import EMPTY, EVERYTHING, Change, State
from ail._operations.compact import summarise
from ail._scope import scope
from ail._text.examples import checked_examples
from ail._text.prompts import render
from ail._tools.tools import toolbox_of
from ail.agents._base import guarded
from ail.agents._stateful import SnapshotAgent
from ail.agents._wrapping import wrap


class Options(TypedDict, total=False):
    """The keywords of `context` and `conversation`, besides `system` and `model`."""

    user: str | None
    id: str | None
    tools: Iterable[object] | None
    ui: UI | None
    wait: bool | None
    votes: int | None
    examples: Iterable[Any] | None
    compact_at: int | None
    run: str | None
    agent: object
    temperature: float | None
    max_tokens: int | None
    effort: str | None
    fresh: bool
    history: Iterable[Any] | None


_HOW_TO_ASK = ("agent", "examples", *Generation._fields)
_OWN_HISTORY = ("user", "id", "fresh", "history")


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
    outer, id = engine.current(), options.get("id")
    outer.require_open()
    given, told = options.get("history"), ""
    state = EMPTY if options.get("fresh") else State(outer.history, outer.state.checkpoint)
    if given is not None:
        told, entries = from_openai(given)
        state = State(entries)
    settings = _merged(engine, [render(system or ""), told], model, options)
    engine.admit(settings)
    if id is None:
        return Conversation(engine, settings, state)
    settings.require_known_user(f"the conversation {id!r}")
    if given is not None:
        raise ConfigError(
            "A context with an `id` has its history in the store. To bring one in, `restore` there "
            "what `ai.conversation(history=...).save()` returns."
        )
    if scope().journal is not None and idempotency_key() is None:
        raise ConfigError(
            "A durable skill or a job would store its turns again each time it is resumed. "
            "Open context(id=...) around the skill's call, or inside an @ai.tool."
        )
    is_again = (outer.id, outer.settings.user) == (id, settings.user) and state is not EMPTY
    preface = outer.preface if is_again else state.entries
    return engine.stored_conversation(
        replace(settings, stored_id=check_name("id", id)), id, preface
    )


def _merged(engine: Engine, system: list[str], model: str, options: Mapping[str, Any]) -> Settings:
    """The current settings, with what a context has chosen in their place."""
    outer = engine.settings()
    given = {name: value for name, value in options.items() if value is not None}
    changes: dict[str, Any] = {
        name: given[name] for name in ("votes", "compact_at") if name in given
    }
    for name, count in changes.items():
        if type(count) is not int or count < 1:
            raise ConfigError(f"`{name}` must be a whole number from 1 up, not {count!r}.")
    changes |= {name: check_name(name, given[name]) for name in ("user", "run") if name in given}
    if "agent" in given:  # a model's name means nothing to another agent
        changes |= {"agent": wrap(given["agent"]), "model": model}
    elif model:
        changes["model"] = model
    if chosen := {name: given[name] for name in Generation._fields if name in given}:
        changes["generation"] = outer.generation._replace(**chosen).checked()
    if "examples" in given or given.get("fresh"):
        changes["examples"] = checked_examples(given.get("examples", ()))
    if "tools" in given:
        changes["tools"] = toolbox_of(given["tools"], engine.tools)
    if "ui" in given:
        changes["ui"] = checked_ui(given["ui"])
    if "wait" in given:
        if not isinstance(given["wait"], bool):
            raise ConfigError(f"`wait` must be True or False, not {given['wait']!r}.")
        changes["wait"] = given["wait"]
    if "user" in options and "user" not in given:
        changes["is_visitor"] = True
    inherited = "" if given.get("fresh") else outer.system or ""
    # A history from `ctx.messages` brings the system text that is in force already.
    texts = [inherited, system[0]]
    texts += [] if system[1] in (*texts, "\n\n".join(filter(None, texts))) else system[1:]
    return replace(outer, system="\n\n".join(filter(None, texts)), **changes)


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
        engine, system, _, options = self._arguments
        outer, start = engine.current(), began()
        conversation = open_conversation(*self._arguments)
        if outer.records and not system and _only_changes_the_asking(options):
            conversation = SharedConversation(outer, conversation.settings)
        await conversation.refresh()
        is_first_for_user = conversation.settings.user is not None and scope().began is None
        self._change = conversation.make_current(**({"began": start} if is_first_for_user else {}))
        self._span = ActiveSpan("block", "context").open()
        self._conversation = conversation
        return conversation

    def exit(self) -> None:
        self._conversation.closed = True
        self._span.close()
        if not self._change.undo():
            raise ConfigError(
                "This context was entered in one task or thread and left in another, so the code "
                "between did not run in it. In FastAPI, make the dependency `async def`."
            )


def _only_changes_the_asking(options: Mapping[str, object]) -> bool:
    given = {name for name, value in options.items() if value is not None and value is not False}
    return not given.isdisjoint(_HOW_TO_ASK) and given.isdisjoint(_OWN_HISTORY)


def messages(conversation: Conversation) -> list[dict[str, Any]]:
    settings = conversation.settings
    return to_openai(settings.system, conversation.history, settings.frames)


def history(conversation: Conversation) -> list[Message]:
    return list(conversation.history)


async def remember(conversation: Conversation, content: object) -> None:
    conversation.require_open()
    with under_way():
        await conversation.refresh()
        await conversation.commit(Change((Message("background", render(content)),)))


async def reset(conversation: Conversation) -> None:
    conversation.require_open()
    agent, checkpoint = conversation.settings.agent, None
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
    agent = conversation.settings.agent
    if isinstance(agent, SnapshotAgent) and agent.offers("compact"):
        if start := agent.usable(conversation.state.checkpoint, conversation.history):
            snapshot = await guarded(agent.transform("compact", start))
            return await conversation.commit(
                Change((), start._replace(snapshot=snapshot, system=None))
            )
    with under_way():
        await summarise(draft := Draft(conversation))
        await draft.commit()
