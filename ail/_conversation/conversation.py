"""A conversation: its settings, its transcript, and the one place where that changes."""

import threading
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ail._concurrency.after_fork import in_child
from ail._conversation.attempt import current_attempt
from ail._data.errors import ConfigError
from ail._data.messages import Message
from ail._data.transcript import EMPTY, Change, State

if TYPE_CHECKING:
    from ail._conversation.engine import Engine
    from ail._conversation.people import UI
    from ail._tools.tools import Toolbox


@dataclass(frozen=True, slots=True)
class Settings:
    """What the enclosing contexts have chosen. `system` is None outside any context."""

    system: str | None = None
    model: str = ""
    user: str | None = None
    tools: "Toolbox | None" = None
    ui: "UI | None" = None
    votes: int = 1
    run: str | None = None
    compact_at: int | None = None


class Visitor(Settings):
    """Settings under an explicit `user=None`, which a missing header gives. They are inherited."""


def require_known_user(settings: Settings, shared: str) -> None:
    if isinstance(settings, Visitor) and settings.user is None:
        raise ConfigError(
            f"`user` is None, so every visitor without a name would share {shared}. Give each a "
            "name of their own, such as a session id. To share on purpose, leave `user` out."
        )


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

    async def refresh(self) -> None:
        """Take in what others have added. Only a stored conversation has others."""

    async def commit(self, change: Change) -> None:
        if not self.records:
            return
        attempt = current_attempt()
        if attempt is None:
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

CONTEXTS: ContextVar[Mapping["Engine", Conversation]] = ContextVar("ail.contexts", default={})  # noqa: B039
"""Each runtime's current conversation. The mapping is replaced, never changed."""


def with_conversation(conversation: Conversation) -> Mapping["Engine", Conversation]:
    """A value for CONTEXTS in which `conversation` is its runtime's current one."""
    return {**CONTEXTS.get(), conversation.engine: conversation}
