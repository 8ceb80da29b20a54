"""`@ai.skill(durable=True)`: until its caller has the result, the same call joins the same run."""

import itertools
import time
from functools import partial
from typing import Any

import sqlalchemy as sa

from ail._calls.journal import Entry, Journal
from ail._calls.stored_errors import error_from_data, error_to_data
from ail._concurrency.deadline import DEADLINE
from ail._concurrency.execution import invoke, sleep, wait
from ail._conversation.attempt import current_attempt
from ail._conversation.conversation import Conversation, Engine
from ail._conversation.delivery import Delivery
from ail._conversation.draft import Draft
from ail._conversation.erasure import under_way
from ail._data import codec
from ail._data.errors import CancelError, ConfigError, MissingKeyError, WaitingError
from ail._data.transcript import Change
from ail._durable.chat import add_to_chat
from ail._durable.setting import conversation_in, describe_call, has_same_setting, is_same_chat
from ail._operations.compact import summarise_if_long
from ail._scope import Position, scope
from ail._store.leases import read_steps
from ail._store.logs import decode_change, encode_change
from ail._store.questions import unanswered
from ail._store.runs import Row, RunLease, given_up_error, read_run
from ail._store.schema import OPEN, RECEIVED, questions
from ail._store.store import Store

FIRST_POLL_SECONDS = 0.005
LONGEST_POLL_SECONDS = 0.2
# How long to wait for word of whether another worker's caller got the result of a finished run.
RECEIPT_PATIENCE_SECONDS = 1.0
# How long an answer waits for its run to be let go by whoever asked.
ANSWER_PATIENCE_SECONDS = 2.0
SKIPPED: Any = object()


async def call_durably(
    store: Store, engine: Engine, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    with under_way():
        conversation = engine.current()
        conversation.require_open()
        await conversation.refresh()
        if conversation.records:  # the run itself can only add turns
            await summarise_if_long(draft := Draft(conversation))
            await draft.commit()
        return await _CalledRun(store, conversation, name, args, kwargs).carry_on()


class Run:
    """Carries on a stored run for no caller, if no live process has it. Else it gives SKIPPED."""

    _patience = 0.0  # until when, on the monotonic clock, to wait for another worker

    def __init__(self, store: Store, engine: Engine, id: str | None, user: str | None) -> None:
        self._engine = engine
        self._store = store
        self._lease = RunLease(self._store, user)
        self._id = id
        self._entries: dict[str, Entry] = {}

    async def carry_on(self) -> Any:
        try:
            run = await self._claimed()
            return SKIPPED if run is SKIPPED else _result_of(await self._execute(run.call))
        finally:
            self._lease.end()

    async def _claimed(self) -> Any:
        for polls in itertools.count(1):
            if (run := await wait(self._lease.submit(self._claim))) is not None:
                return run
            await sleep(min(FIRST_POLL_SECONDS * polls, LONGEST_POLL_SECONDS))

    def _claim(self, connection: sa.Connection) -> Any:
        """The run's row, or None to try again shortly."""
        run = self._take(connection)
        if run is not None and run.state == OPEN and self._lease.id:
            return run
        is_worth_waiting = run is not None and (
            run.id in self._store.leaving
            or (run.state == OPEN and time.monotonic() < self._patience)
        )
        return None if is_worth_waiting else SKIPPED

    def _take(self, connection: sa.Connection) -> Row | None:
        assert self._id is not None
        if self._lease.take(self._id):
            self._entries = read_steps(connection, self._id)
        return read_run(connection, self._id)

    async def _execute(self, call: Entry) -> Entry:
        """Run the skill to its end. Returns the outcome, once that is stored."""
        journal = Journal(self._lease, self._entries)
        function = self._engine.durable_skills[call["skill"]]
        conversation = conversation_in(self._engine, call)
        change = conversation.make_current(
            journal=journal, position=Position(), attempt=None, step=None
        )
        try:
            bound = partial(function, *codec.decode(call["args"]), **codec.decode(call["kwargs"]))
            # Its own allowance of threads, since it may wait for a person.
            outcome = {"value": codec.encode(await invoke(bound, owner=self))}
        except Exception as error:
            journal.leave_if_paused()
            if not isinstance(error, CancelError) or isinstance(error.__cause__, EOFError):
                journal.fail(error)
                raise
            outcome = {"error": error_to_data(error)}  # the person's refusal stands
        finally:
            change.undo()
        journal.leave_if_paused()
        if turns := conversation.history[len(call["history"]) :]:
            outcome["turns"] = encode_change(Change(turns))
        is_final = current_attempt() is None or not isinstance(self, _CalledRun)
        return await wait(self._lease.submit(partial(self._finish, call, outcome, is_final)))

    def _finish(
        self, call: Entry, outcome: Entry, is_final: bool, connection: sa.Connection
    ) -> Entry:
        """Store the outcome and, in the same transaction, the turns of a stored conversation."""
        turns = outcome.pop("turns", None) if is_final and call["id"] is not None else None
        if not self._lease.finish(connection, outcome, is_named=call["name"] is not None):
            if (run := read_run(connection, self._lease.id)) is None:
                raise given_up_error()
            return dict(run.outcome)
        if turns is not None:
            add_to_chat(connection, self._store, call, decode_change(turns))
        return outcome


class AnsweredRun(Run):
    """Carries on a run that stopped at a question, if this runtime has its skill."""

    async def carry_on(self) -> None:
        self._patience = time.monotonic() + ANSWER_PATIENCE_SECONDS
        try:
            run = await self._claimed()
            if run is not SKIPPED and run.skill in self._engine.durable_skills:
                await self._execute(run.call | {"wait": False})
        except WaitingError:
            pass
        finally:
            self._lease.end()


class AwaitedRun(Run):
    """Carries a user's run on, or waits for whoever has it, and hands over its result."""

    def __init__(self, store: Store, engine: Engine, id: str | None, user: str | None) -> None:
        super().__init__(store, engine, id, user)
        self._user = user or ""
        self._delivery: Delivery | None = scope().delivery

    async def carry_on(self) -> Any:
        try:
            run = await self._claimed()
            outcome = await self._outcome_of(run)
            value = None if "error" in outcome else codec.decode(outcome["value"])
        except BaseException:
            self._lease.end()
            raise
        # Nothing may be awaited, or raised, between here and the caller.
        deadline = DEADLINE.get()
        while deadline is not None:
            deadline.reported, deadline = True, deadline.outer
        is_named = run.name is not None
        receipt = partial(self._lease.settle, is_named=is_named)
        if self._delivery is None or is_named:
            receipt(True)
        else:
            self._delivery.note(run.id, receipt)
        return _result_of(outcome) if "error" in outcome else value

    async def _outcome_of(self, run: Row) -> Entry:
        if run.state == OPEN and run.skill not in self._engine.durable_skills:
            raise ConfigError(
                f"This run is unfinished, and this runtime lacks its durable skill {run.skill}."
            )
        return await self._execute(run.call) if run.state == OPEN else dict(run.outcome)

    def _claim(self, connection: sa.Connection) -> Row | None:
        assert self._id is not None
        if (run := read_run(connection, self._id)) is None or run.owner != self._user:
            raise MissingKeyError(
                f"This user has no run {self._id!r}. It may have been given up, or have expired."
            )
        return self._unless_held(connection, waits=(run.call or {}).get("wait", True))

    def _unless_held(self, connection: sa.Connection, waits: bool) -> Row | None:
        if (run := self._take(connection)) is None:
            raise given_up_error()
        if self._lease.id or run.state != OPEN:
            return run
        if not waits and run.id not in self._store.leaving:
            for question in unanswered(connection, questions.c.run == run.id):
                raise WaitingError(question)
        return None


class _CalledRun(AwaitedRun):
    """Finds or starts the run of a call, and adds its turns to the caller's conversation."""

    def __init__(
        self,
        store: Store,
        caller: Conversation,
        name: str,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        super().__init__(store, caller.engine, None, caller.settings.user)
        self._caller = caller
        self._call, self._identities = describe_call(caller, name, args, kwargs)
        self._is_named = self._call["name"] is not None
        self._delivery = None if self._is_named else self._delivery
        self._patience = time.monotonic() + RECEIPT_PATIENCE_SECONDS
        self._was_received = False

    async def _outcome_of(self, run: Row) -> Entry:
        outcome: Entry = run.outcome
        if run.state == OPEN:
            outcome = await self._execute(run.call | {"wait": self._call["wait"]})
        await self._caller.refresh()
        if "turns" in outcome and not self._was_received:
            await self._caller.commit_run(run.id, decode_change(outcome["turns"]))
        return outcome

    def _claim(self, connection: sa.Connection) -> Row | None:
        if self._lease.has_ended:
            return None
        self._id = self._id or self._choose(connection)
        if self._id is None:
            return None
        if self._delivery is not None:
            self._delivery.note(self._id)
        return self._unless_held(connection, self._call["wait"])

    def _choose(self, connection: sa.Connection) -> str | None:
        """The id of the run that this call is, or None if that cannot be told yet."""
        call, lease = self._call, self._lease
        for run in lease.matching(connection, self._identities):
            if self._is_named:
                self._was_received = run.state == RECEIVED
                return str(run.id)
            if self._delivery is not None and not self._delivery.may_join(run.id):
                continue
            is_theirs = bool(call["user"] or self._caller.settings.stored_id) or is_same_chat(
                run.call, call
            )
            is_settled = run.acted or (run.state != OPEN and call["id"] is not None)
            if has_same_setting(run.call, call) or (is_theirs and is_settled):
                if run.state == OPEN or lease.take(run.id):
                    return str(run.id)
                if time.monotonic() < self._patience or run.id in self._store.leaving:
                    return None
            elif run.acted or (run.state == OPEN and is_theirs):
                # Its effects stand, but it goes on in this call's conversation, not another's.
                if lease.take(run.id):
                    lease.restate(connection, call)
                    return str(run.id)
                if run.id in self._store.leaving:
                    return None
        return lease.start(connection, self._identities[0], call)


def _result_of(outcome: Entry) -> Any:
    if "error" in outcome:
        raise error_from_data(outcome["error"])
    return codec.decode(outcome["value"])
