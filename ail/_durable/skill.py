"""`@ai.skill(durable=True)`: a call that a later call, or `ai.resume()`, carries on."""

import inspect
import json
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
from ail._durable.setting import conversation_in, setting_of
from ail._engine import Engine
from ail._errors import AgentError, BudgetError, CancelError, ConfigError, StoreError, ToolError
from ail._execution import blocking, invoke, sleep, to_completion
from ail._messages import Message
from ail._position import POSITION
from ail._store.conversation import StoredConversation
from ail._store.erasure import was_erased
from ail._store.questions import Questions
from ail._transcript import Change

POLL_SECONDS = 0.2
_INTERRUPTIONS = (AgentError, BudgetError, ConfigError, StoreError, ConnectionError, TimeoutError)
_REJECTIONS = (ToolError, ValueError, LookupError, TypeError)  # the same call would fail again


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
    setting: Entry = setting_of(conversation) | {"id": conversation.id}
    run_name = conversation.settings.run
    where = run_name or setting | {"history": None}
    identity = codec.fingerprint(setting["user"], name, _arguments(bound), where)
    if run_name is None and conversation.id is None:
        identity = await _in_this_conversation(engine, identity, setting["history"])
    was_stored = len(conversation.history) > len(conversation.preface)
    payload = call | setting | {"identity": identity, "name": run_name, "was_stored": was_stored}
    return await _Run(engine, payload, conversation).carry_on()


async def _in_this_conversation(engine: Engine, call: str, history: list[Any]) -> str:
    """A conversation with no id is known by its history, which may have grown since a run began."""
    for run in await _unfinished(engine, workflow_id_prefix=call) if history else ():
        if run["history"] == history[: len(run["history"])]:
            return str(run["identity"])
    return call + codec.fingerprint(history)[:16]


def _arguments(bound: inspect.BoundArguments) -> str:
    """The same text for equal arguments, however they were passed."""
    defaults = {name: each.default for name, each in bound.signature.parameters.items()}
    given = {
        name: codec.encode(value)
        for name, value in bound.arguments.items()
        if type(value) is not type(defaults[name]) or value != defaults[name]
    }
    return json.dumps(given, sort_keys=True)


async def unfinished(engine: Engine) -> list["_Run"]:
    """The runs of this runtime's skills that were interrupted, or that are running elsewhere."""
    found = await _unfinished(engine, user=engine.current().settings.user)
    payloads = {p["identity"]: p for p in found if p["skill"] in engine.durable_skills}
    return [_Run(engine, payload) for payload in payloads.values()]


async def _unfinished(engine: Engine, **filters: Any) -> list[Entry]:
    def find() -> list[Entry]:
        backend = Backend.acquire(engine.require_store()[0].url)
        try:
            workflows = DBOS.list_workflows(name="ail.run", status=UNFINISHED, **filters)
            return [workflow.input["args"][0] for workflow in workflows if workflow.input]
        finally:
            backend.release()

    return await blocking(find, owner=engine)


class _Run:
    def __init__(self, engine: Engine, payload: Entry, caller: Conversation | None = None) -> None:
        self._caller = caller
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
        elif payload["name"] and was_erased(self._engine.require_store()[0], self._identity):
            raise ConfigError(
                f"The run {payload['name']!r} has been made, and its journal was erased with a "
                "user whose data it held. To make it again, give it another name."
            )
        self._payload = payload
        id = f"{self._identity}-{os.urandom(8).hex()}"
        self._lease = self._backend.start_run(id, payload["user"], payload).result()
        DBOS.delete_workflows([each.workflow_id for each in workflows])
        return None

    async def _execute(self, lease: Lease) -> Any:
        payload, scopes = self._payload, copy_context()
        journal = lease.journal(payload["run"], self._engine.require_store()[0], self._identity)
        function = self._engine.durable_skills[payload["skill"]]
        try:
            CONTEXTS.set(with_conversation(conversation := conversation_in(self._engine, payload)))
            ATTEMPT.set(None)
            begin(journal)
            value = await invoke(
                partial(function, *codec.decode(payload["args"]), **codec.decode(payload["kwargs"]))
            )
            outcome = {"value": codec.encode(value)}
        except Exception as error:
            if _leaves_unfinished(error, journal, is_named=payload["name"] is not None):
                lease.write(journal.forgetting(error))
            else:
                await self._finish(lease, {"error": error_to_data(error)})
            raise
        finally:
            for variable in (CONTEXTS, ATTEMPT, JOURNAL, POSITION):
                variable.set(scopes.run(variable.get))  # type: ignore[arg-type]
        await self._finish(lease, outcome)
        await self._record(conversation.history[len(payload["history"]) :])
        return value

    async def _finish(self, lease: Lease, outcome: Entry) -> None:
        def finish() -> None:
            lease.finish(outcome).result()
            Questions(self._engine.require_store()[0]).clear(self._payload["run"])

        await to_completion(finish, owner=self._engine)

    async def _record(self, turns: tuple[Message, ...]) -> None:
        """Add the run's turns to the conversation that it was called in, if that is still there."""
        conversation, payload = self._caller, self._payload
        if conversation is None and payload["id"] is not None:
            settings = replace(self._engine.current().settings, user=payload["user"])
            conversation = StoredConversation(self._engine, settings, payload["id"], ())
            await conversation.refresh()
            if payload["was_stored"] and not conversation.history:
                return
        if conversation is not None and turns:
            await conversation.commit(Change(turns))

    def _let_go(self) -> None:
        if self._lease is not None:
            self._lease.release().exception()
        if self._backend is not None:
            if self._is_locked:
                self._backend.locks.release(self._identity)
            self._backend.release()


def _leaves_unfinished(error: Exception, journal: Journal, is_named: bool) -> bool:
    if isinstance(error, CancelError):  # the person's answer stands
        return False
    # A tool may fail in any way for an outage, and a new run would repeat the tools before it.
    is_tools = journal.failed_in_a_tool(error) and not isinstance(error, _REJECTIONS)
    return is_named or is_tools or isinstance(error, _INTERRUPTIONS)


SKIPPED: Any = object()
