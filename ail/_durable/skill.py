"""`@ai.skill(durable=True)`: a call that a later call, or `ai.resume()`, carries on."""

import inspect
import os
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any

from dbos import DBOS

from ail._attempt import ATTEMPT
from ail._conversation import CONTEXTS, Conversation, with_conversation
from ail._durable import codec
from ail._durable.backend import UNFINISHED, Backend, Lease, entries_of
from ail._durable.journal import JOURNAL, Entry, Journal, begin, error_from_data, error_to_data
from ail._engine import Engine
from ail._errors import AgentError, BudgetError, ConfigError, StoreError, TimeoutError
from ail._execution import blocking, invoke, sleep, to_completion
from ail._messages import Message
from ail._position import POSITION
from ail._store.questions import Questions
from ail._transcript import State

POLL_SECONDS = 0.2
_INTERRUPTIONS = (AgentError, BudgetError, ConfigError, StoreError, TimeoutError)


def setting_of(conversation: Conversation) -> Entry:
    """What of a conversation bears on a run's results."""
    settings = conversation.settings
    history = [[m.role, m.content, codec.encode(m.attachments)] for m in conversation.history]
    return {
        "user": settings.user,
        "system": settings.system,
        "model": settings.model,
        "votes": settings.votes,
        "history": history,
    }


async def call_durably(
    engine: Engine, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    conversation = engine.current()
    conversation.require_open()
    await conversation.refresh()
    bound = inspect.signature(engine.durable_skills[name]).bind(*args, **kwargs)
    call = {
        "skill": name,
        "args": codec.encode(list(bound.args)),
        "kwargs": codec.encode(dict(sorted(bound.kwargs.items()))),
    }
    run_name, user = conversation.settings.run, conversation.settings.user
    identity = codec.fingerprint(user, call, run_name)
    payload = call | setting_of(conversation) | {"identity": identity, "name": run_name}
    return await _Run(engine, payload).carry_on()


async def unfinished(engine: Engine) -> list["_Run"]:
    """The runs of this runtime's skills that were interrupted, or that are running elsewhere."""
    user = engine.current().settings.user

    def find() -> list[Entry]:
        backend = Backend.acquire(engine.require_store()[0].url)
        try:
            return [
                w.input["args"][0]
                for w in DBOS.list_workflows(name="ail.run", status=UNFINISHED, user=user)
                if w.input
            ]
        finally:
            backend.release()

    payloads = {
        p["identity"]: p
        for p in await blocking(find, owner=engine)
        if p["skill"] in engine.durable_skills
    }
    return [_Run(engine, payload) for payload in payloads.values()]


class _Run:
    def __init__(self, engine: Engine, payload: Entry) -> None:
        self._engine = engine
        self._payload = payload
        self._identity: str = payload["identity"]
        self._backend: Backend | None = None
        self._lease: Lease | None = None
        self._is_locked = False
        self._seen: str | None = payload.get("run")

    async def carry_on(self, joins: bool = True) -> Any:
        """The run's result. If a live process has it, wait if `joins`, or else give SKIPPED."""
        try:
            while not await to_completion(self._claim, owner=self._engine):
                if not joins:
                    return SKIPPED
                await sleep(POLL_SECONDS)
            outcome = await to_completion(self._lease_or_outcome, owner=self._engine)
            if self._lease is not None:
                return await self._execute(self._lease)
            if outcome is None or not joins:
                return SKIPPED
            if "error" in outcome:
                raise error_from_data(outcome["error"])
            return codec.decode(outcome["value"])
        finally:
            await to_completion(self._let_go, owner=self._engine)

    def _latest(self) -> list[Any]:
        return list(DBOS.list_workflows(workflow_id_prefix=self._identity, sort_desc=True, limit=2))

    def _claim(self) -> bool:
        self._backend = self._backend or Backend.acquire(self._engine.require_store()[0].url)
        self._is_locked = self._backend.locks.acquire(self._identity)
        if not self._is_locked and self._seen is None:
            running = [each for each in self._latest()[:1] if each.status in UNFINISHED]
            self._seen = running[0].input["args"][0]["run"] if running else None
        return self._is_locked

    def _lease_or_outcome(self) -> Entry | None:
        """Take the run over, as a new workflow that starts with the old one's journal."""
        assert self._backend is not None
        workflows = self._latest()
        payload: Entry = self._payload | {"run": os.urandom(12).hex(), "entries": []}
        if workflows:
            latest, earlier = workflows[0], workflows[0].input["args"][0]
            if latest.status in UNFINISHED:
                payload = earlier | {"entries": entries_of(latest.workflow_id, earlier)[0]}
            elif earlier["name"] is not None or self._seen is not None:
                return latest.output  # type: ignore[no-any-return]
        elif "run" in self._payload:
            return None
        self._payload = payload
        id = f"{self._identity}-{os.urandom(8).hex()}"
        self._lease = self._backend.start_run(id, payload["user"], payload).result()
        DBOS.delete_workflows([each.workflow_id for each in workflows])
        return None

    async def _execute(self, lease: Lease) -> Any:
        payload, scopes = self._payload, copy_context()
        journal = Journal(payload["run"], lease.entries, lease.write)
        function = self._engine.durable_skills[payload["skill"]]
        try:
            CONTEXTS.set(with_conversation(self._conversation()))
            ATTEMPT.set(None)
            begin(journal)
            value = await invoke(
                partial(function, *codec.decode(payload["args"]), **codec.decode(payload["kwargs"]))
            )
            outcome = {"value": codec.encode(value)}
        except Exception as error:
            if payload["name"] is not None or isinstance(error, _INTERRUPTIONS):
                lease.write(journal.forgetting(error))
            else:
                await self._finish(lease, {"error": error_to_data(error)})
            raise
        finally:
            for variable in (CONTEXTS, ATTEMPT, JOURNAL, POSITION):
                variable.set(scopes.run(variable.get))  # type: ignore[arg-type]
        await self._finish(lease, outcome)
        return value

    async def _finish(self, lease: Lease, outcome: Entry) -> None:
        def finish() -> None:
            lease.finish(outcome).result()
            Questions(self._engine.require_store()[0]).clear(self._payload["run"])

        await to_completion(finish, owner=self._engine)

    def _conversation(self) -> Conversation:
        payload = self._payload
        if payload["user"] is not None:
            self._engine.admit(payload["user"])
        kept = {name: payload[name] for name in ("user", "system", "model", "votes")}
        settings = replace(self._engine.current().settings, compact_at=None, run=None, **kept)
        history = tuple(
            Message(role, text, codec.decode(files)) for role, text, files in payload["history"]
        )
        return Conversation(
            self._engine, settings, State(history), records=payload["system"] is not None
        )

    def _let_go(self) -> None:
        if self._lease is not None:
            self._lease.release().exception()
        if self._backend is not None:
            if self._is_locked:
                self._backend.locks.release(self._identity)
            self._backend.release()


SKIPPED: Any = object()
