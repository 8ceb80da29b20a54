"""A conversation, which is settings and a transcript, and the engine that it belongs to."""

import threading
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from ail._calls.settings import Settings
from ail._concurrency.after_fork import ProcessLock, in_child
from ail._concurrency.future import Future
from ail._conversation.attempt import current_attempt
from ail._data.errors import ConfigError
from ail._data.messages import Message
from ail._data.names import check_name
from ail._data.transcript import EMPTY, Change, State
from ail._scope import ScopeChange, scope
from ail._tools.tools import Tool, Toolbox


class Conversation:
    """A transcript that is safe to share between tasks and threads.

    Changes made inside `retry` are provisional: visible at once, but final only if the attempt is
    accepted. A rollback therefore removes that attempt's turns and no one else's.
    """

    id: str | None = None  # only a stored conversation has one
    preface: tuple[Message, ...] = ()
    _runs: frozenset[str] = frozenset()
    _lock = threading.Lock()  # one for all, since it is held only for an instant

    def __init__(
        self, engine: "Engine", settings: Settings, state: State = EMPTY, records: bool = True
    ) -> None:
        self.engine = engine
        self.settings = settings
        self.records = records
        self.is_branch = False
        self.closed = False
        self.state = self._settled = state
        self._provisional: list[Change] = []

    @property
    def history(self) -> tuple[Message, ...]:
        return self.state.entries

    @property
    def is_loaded(self) -> bool:
        return True

    @property
    def log_id(self) -> str:
        """What a store knows its turns by, if it has any."""
        return ""

    def require_open(self) -> None:
        if self.engine.closed:
            raise ConfigError("This runtime has been closed.")
        if self.closed:
            raise ConfigError(
                "This context's `with` block has ended. Finish the work inside the block, or use "
                "ai.conversation() for a conversation that outlives one."
            )

    def branch(self, records: bool = True) -> "Conversation":
        """A copy that sees the history so far, and keeps its own turns to itself."""
        state = State(self.history, self.state.checkpoint)
        settings = self.settings
        if settings.compact_at is not None:
            settings = replace(settings, compact_at=None)
        branch = Conversation(self.engine, settings, state, records and self.records)
        branch.is_branch = True
        return branch

    def aside(self) -> "Conversation":
        """An empty one that records nothing, for a call that AIL makes by itself."""
        return Conversation(self.engine, self.settings.aside(), records=False)

    def make_current(self, **changes: Any) -> ScopeChange:
        """Have its runtime's bare calls join it, and make other changes of the scope with that."""
        return ScopeChange(conversations={**scope().conversations, self.engine: self}, **changes)

    async def refresh(self) -> None:
        """Take in what others have added. Only a stored conversation has others."""

    async def commit(self, change: Change) -> None:
        if not self.records:
            return
        attempt = current_attempt()
        if attempt is None or (attempt.rejected and change.has_effects):
            await self.settle([change])
        elif not attempt.rejected:
            with self._lock:
                self._provisional.append(change)
                self.state = change.apply(self.state)
            attempt.changes.setdefault(self, []).append(change)

    async def commit_run(self, run: str, change: Change) -> None:
        """Add a durable run's turns once, however many of this conversation's calls joined it."""
        if self.records and run not in self._runs:
            await self.commit(change)
            if current_attempt() is None:  # otherwise they may yet be rolled back
                self._runs |= {run}

    async def settle(self, changes: list[Change]) -> None:
        """Make changes final."""
        with self._lock:
            for change in changes:
                self._settled = change.apply(self._settled)
            self._rebuild(without=changes)

    def discard(self, changes: list[Change]) -> None:
        """Forget provisional changes."""
        with self._lock:
            self._rebuild(without=changes)

    def _rebuild(self, without: list[Change]) -> None:
        state = self._settled
        if self._provisional:
            gone = set(map(id, without))
            self._provisional = [change for change in self._provisional if id(change) not in gone]
            for change in self._provisional:
                state = change.apply(state)
        self.state = state


in_child(Conversation, lambda kind: setattr(kind, "_lock", threading.Lock()))


class Engine:
    """What a runtime's conversations share. The runtime adds the methods that need a store."""

    def __init__(self, settings: Settings) -> None:
        self.tools = Toolbox()
        self.durable_skills: dict[str, Callable[..., Any]] = {}
        self.independent = Conversation(self, settings, records=False)
        self._agents_own = Conversation(self, replace(settings, system=""))
        self.has_served_a_user = self.closed = False
        self._registering = ProcessLock()
        # The streams that have been left and are recording their last tools, each with its user.
        self.closing: dict[Future[None], str | None] = {}

    def current(self) -> Conversation:
        """The conversation that a bare call joins."""
        conversation: Conversation = scope().conversations.get(self, self.independent)
        return conversation

    def settings(self) -> Settings:
        return self.current().settings

    def agent_conversation(self) -> Conversation:
        if self.settings().user is not None:
            raise ConfigError("ai.agent has one history for everyone. Use the user's context.")
        return self._agents_own

    def register(self, tool: Tool) -> None:
        with self._registering:
            self.tools = self.tools.with_tool(tool)

    def acting_for(self, user: str | None) -> str | None:
        """The user that a call concerns: the one named, who must be the context's if it has one."""
        settings = self.settings()
        if user is None:
            settings.require_known_user("what is stored for no user")
        elif settings.user not in (None, check_name("user", user)):
            raise ConfigError("Code in a user's context cannot change `user`. Do this outside it.")
        elif settings.user is None and (journal := scope().journal):
            journal.lease.note_user(user)
        return user or settings.user

    def admit(self, settings: Settings) -> None:
        """Check the settings of a new context, and note whom it serves."""
        if settings.user is not None:
            self.acting_for(settings.user)
        if self.durable_skills:
            settings.require_known_user("this runtime's durable runs")
        settings.check_agent()
        # From then on, memory refuses calls that have no user.
        self.has_served_a_user |= settings.is_visitor or settings.user is not None

    def stored_conversation(
        self, settings: Settings, id: str, preface: tuple[Message, ...]
    ) -> Conversation:
        raise NotImplementedError

    def job(self, name: str, *arguments: Any) -> Any:
        """The `Work` of a `map` that has a job's name."""
        raise NotImplementedError

    def stored_answer(
        self, conversation: Conversation, kind: str, about: dict[str, Any], text: str
    ) -> Awaitable[Any]:
        """Keep a durable run's question in the store, and wait for its answer."""
        raise NotImplementedError
