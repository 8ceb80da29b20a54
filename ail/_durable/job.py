"""`ai.map(..., job=...)`: each item is a workflow in a queue that any number of processes serve.

Every process reads the same items, and enqueues each under an id made from its content. So doing
that again changes nothing, other inputs never meet old results, and no process is in charge.
"""

import functools
import time
from contextlib import suppress
from types import CodeType
from typing import Any

import anyio
from dbos import DBOS
from dbos import error as dbos_errors

from ail._attempt import ATTEMPT
from ail._durable import codec
from ail._durable.backend import FORMAT, Backend, Lease, handing_over, hosts
from ail._durable.journal import JOURNAL, begin
from ail._durable.setting import setting_of
from ail._errors import ConfigError
from ail._execution import settled, to_completion
from ail._feed import END, Channel
from ail._map import Outcome, Work
from ail._metering.budget import BUDGETS
from ail._metering.meter import SHARED_LEDGER
from ail._metering.pace import SHARED_TIMETABLE
from ail._names import check_name
from ail._prompts import jsonable
from ail._store.ledger import JobLedger
from ail._store.questions import Questions

POLL_SECONDS = 0.05
SMALLEST_WINDOW = 256
READER_LAG_SECONDS = 1.0
RECOVERY_SECONDS = 1.0
STOPPING_SECONDS = 3.0  # for an earlier run of the job, whose loop has just been left


class JobWork(Work):
    def __init__(self, job: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        if JOURNAL.get() is not None:
            raise ConfigError("Inside a durable run, map is journalled already. Leave out job=.")
        self._job = check_name("job", job)
        self._database = self.conversation.engine.require_store()[0]
        # All workers share the items within this distance of the first unfinished one.
        self.window = max(SMALLEST_WINDOW, 4 * self.window)
        self._open: dict[str, tuple[int, object]] = {}
        self._read = 0
        self._leases: Channel[Lease] = Channel()
        self._backend: Backend | None = None
        self._is_listening = False
        self._recovered_at = 0.0
        codec.learn_classes(self.function)

    async def run_all(self) -> None:
        setting, model = setting_of(self.start), self.conversation.engine.agent.model
        self._queue = "ail-" + codec.fingerprint(
            self._job, self.name, _particulars(self.function), setting, model
        )
        ledger = JobLedger(self._database, self._job, setting["user"], BUDGETS.get())
        SHARED_TIMETABLE.set(ledger)
        SHARED_LEDGER.set(ledger if ledger.has_caps else None)
        try:
            await to_completion(self._connect, owner=self)
            async with anyio.create_task_group() as group:
                group.start_soon(self._serve, group)
                await self._follow()
                group.cancel_scope.cancel()
        finally:
            await to_completion(self._disconnect, owner=self)

    def _connect(self) -> None:
        self._backend = Backend.acquire(self._database.url)
        patience = time.monotonic() + STOPPING_SECONDS
        while hosts.setdefault(self._queue, self._leases.put) != self._leases.put:
            if time.monotonic() > patience:
                raise ConfigError(f"The job {self._job!r} is already running in this process.")
            time.sleep(POLL_SECONDS)

    def _disconnect(self) -> None:
        if self._backend is not None:
            if hosts.get(self._queue) == self._leases.put:
                self._backend.listen(self._queue, None)
                with handing_over:
                    del hosts[self._queue]
            for lease in list(self._leases.items):
                lease.release().result()
            self._backend.release()

    async def _follow(self) -> None:
        """Enqueue items as the reader supplies them, and collect results, whoever made them."""
        while True:
            supplied = [] if self._open else [await self.inbox.get(timed=False)]
            if supplied and supplied[0] is END:
                return
            while self.inbox.items:
                supplied.append(self.inbox.items.popleft())
            for item in supplied:
                id = f"{self._queue}-{self._read}-{codec.fingerprint(codec.encode(item))}"
                self._open[id] = self._read, item
                self._read += 1
            results = await to_completion(
                self._synchronise, {id: at for id, (at, _) in self._open.items()}, owner=self
            )
            for id, value in results.items():
                if id in self._open:
                    self.finish(self._open.pop(id)[0], Outcome(codec.decode(value)))
            if len(results) < self.window // 2:
                await anyio.sleep(POLL_SECONDS)

    def _synchronise(self, wanted: dict[str, int]) -> dict[str, Any]:
        """See that each item is queued or being worked on. Returns the results of those done."""
        assert self._backend is not None
        found = DBOS.list_workflows(workflow_ids=list(wanted), load_input=False)
        results = {
            w.workflow_id: w.output["value"] for w in found if w.status == "SUCCESS" and w.output
        }
        if len(results) == len(wanted):
            return results
        if not self._is_listening:  # not before, or it would take items that its reader is far from
            self._backend.listen(self._queue, self.limit)
            self._is_listening = True
        dropped = [w.workflow_id for w in found if w.status == "CANCELLED"]
        if resumed := [id for id in dropped if self._is_due(wanted[id])]:
            DBOS.resume_workflows(resumed, queue_name=self._queue)
        known = {workflow.workflow_id for workflow in found}
        missing = [id for id in wanted if id not in known and self._is_due(wanted[id])]
        for id in missing[: 4 * self.limit]:
            options: Any = {
                "workflow_name": "ail.item",
                "queue_name": self._queue,
                "workflow_id": id,
            }
            options |= {
                "app_version": "ail",
                "authenticated_user": self.start.settings.user,
                "priority": wanted[id] + 1,
            }
            DBOS.enqueue_workflow_with_options(
                options, {"host": self._queue, "index": wanted[id], "format": FORMAT}
            )
        if time.monotonic() > self._recovered_at + RECOVERY_SECONDS:
            self._recovered_at = time.monotonic()
            for worker in {w.executor_id for w in found if w.status == "PENDING" and w.executor_id}:
                self._backend.recover_if_dead(worker)
        DBOS.wake_queue(self._queue)
        return results

    def _is_due(self, index: int) -> bool:
        """After a failure that will be raised, only the items before it are still wanted."""
        return index < self.first_failure

    async def _serve(self, group: Any) -> None:
        slots = anyio.Semaphore(self.limit)
        while True:
            group.start_soon(self._carry_on, await self._leases.get(timed=False), slots)

    async def _carry_on(self, lease: Lease, slots: anyio.Semaphore) -> None:
        try:
            index = lease.payload["index"]
            with anyio.move_on_after(READER_LAG_SECONDS):
                while self._read <= index < self._read + self.window:
                    await anyio.sleep(POLL_SECONDS)
            # Otherwise it is an item of other inputs, or one for another worker to try.
            if lease.id in self._open and self._is_due(index):
                async with slots:
                    await self._execute(lease, index, self._open[lease.id][1])
        finally:
            with anyio.CancelScope(shield=True):
                await settled(lease.release())
            with suppress(dbos_errors.DBOSException):
                DBOS.wake_queue(self._queue)

    async def _execute(self, lease: Lease, index: int, item: object) -> None:
        journal = lease.journal(lease.id, self._database, lease.id)
        ATTEMPT.set(None)
        begin(journal)
        outcome = await self.attempt(index, item)
        try:
            if outcome.error is not None:
                raise outcome.error
            lease.finish({"value": codec.encode(outcome.value)})
        except BaseException as error:
            # A failure is not stored. The next run tries the item again, from its journal.
            lease.write(journal.forgetting(error))
            if self._open.pop(lease.id, None):
                self.finish(index, Outcome(error=error))
        else:
            if journal.has_asked:
                await to_completion(Questions(self._database).clear, lease.id, owner=self)


def _particulars(function: Any) -> list[Any]:
    """What tells apart two functions of one name.

    Of what a closure or an object holds, only text counts: the rest is as often a counter or a
    connection, which must not stop the job from being resumed.
    """
    if isinstance(function, functools.partial):
        return [codec.encode([list(function.args), function.keywords]), _particulars(function.func)]
    held = [*getattr(getattr(function, "__self__", function), "__dict__", {}).values()]
    held += getattr(function, "__defaults__", None) or ()
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # a variable that has no value yet
            held.append(cell.cell_contents)
    texts: list[Any] = [value for value in held if isinstance(value, str)]
    if getattr(function, "__name__", "") == "<lambda>":
        texts.append(_code_of(function.__code__))
    return texts


def _code_of(code: CodeType) -> list[Any]:
    constants = [_code_of(c) if isinstance(c, CodeType) else jsonable(c) for c in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]
