"""DBOS, as this process runs it. Each durable run, and each item of a job, is one workflow.

User code does not run in the workflow's thread, where it would lose its scopes and its event loop.
The workflow hands out a `Lease`, and checkpoints the entries sent back through it as its steps.
"""

import concurrent.futures.thread  # noqa: F401 (its exit hook must be registered before ours)
import contextvars
import logging
import os
import queue
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, SetWorkflowID
from dbos import DBOSContextSetAuth as AsUser

from ail._durable.journal import Entry, Journal
from ail._durable.locks import Locks
from ail._errors import ConfigError, StoreError
from ail._promise import Promise
from ail._store.database import Database
from ail._store.erasure import note_holder
from ail._store.schema import JOURNAL_SCHEMA

FORMAT = 1
UNFINISHED = ["PENDING", "ENQUEUED", "CANCELLED"]


class _Released(BaseException):
    """Leaves a workflow without an outcome. DBOS would record an `Exception` as one."""


class _Serializer(DBOSPortableJSONSerializer):
    """DBOS's JSON with lone surrogates escaped, since no database would take them."""

    def name(self) -> str:
        return "ail_json"  # under its own name, DBOS would use its own instance

    def serialize(self, value: Any) -> str:
        return super().serialize(value).encode(errors="backslashreplace").decode()


class Lease:
    """The right to carry one workflow on, until `finish` or `release`."""

    def __init__(self, id: str, payload: Entry, entries: list[Entry]) -> None:
        self.id, self.payload, self.entries = id, payload, entries
        self.ended: Promise[None] = Promise()
        self._orders: queue.SimpleQueue[tuple[str, Any, Promise[None]]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._is_open = True
        _leases.add(self)

    def _order(self, kind: str, content: Any = None) -> Promise[None]:
        done: Promise[None] = Promise()
        with self._lock:
            if self._is_open:
                self._orders.put((kind, content, done))
                self._is_open = kind == "write"
            else:
                done.set_exception(
                    StoreError("This durable run has ended, or another worker has it.")
                )
        return done

    def write(self, entry: Entry) -> Promise[None]:
        return self._order("write", partial(DBOS.run_step, {"name": "ail.step"}, dict, entry))

    def journal(self, run: str, database: Database, workflows: str) -> Journal:
        """`workflows` starts the id of this workflow, and of any that may carry it on."""

        def note_user(user: str) -> None:
            self._order("write", partial(note_holder, database, workflows, user))

        return Journal(run, self.entries, self.write, note_user)

    def finish(self, outcome: Entry) -> Promise[None]:
        self._order("finish", outcome)
        return self.ended

    def release(self) -> Promise[None]:
        """Leave the workflow unfinished, for anyone to resume."""
        self._order("release")
        return self.ended

    def serve(self) -> Entry | None:
        """Checkpoint entries until the holder is done. Returns the outcome, if there is one."""
        while True:
            kind, content, done = self._orders.get()
            if kind != "write":
                return content  # type: ignore[no-any-return]
            try:
                content()
            except BaseException as error:
                self.release()
                done.set_exception(StoreError(f"A step could not be journalled: {error}"))
                while (order := self._orders.get())[0] == "write":
                    order[2].set_exception(done.exception())
                raise
            done.set_result(None)


_leases: weakref.WeakSet[Lease] = weakref.WeakSet()
hosts: dict[str, Callable[[Lease], None]] = {}
"""Who in this process takes the leases of each job or run."""
handing_over = threading.Lock()
"""Held to give a host a lease, and to remove a host, so that none gets one after it has left."""


def entries_of(id: str, payload: Entry) -> tuple[list[Entry], int]:
    """A workflow's journal, and the number of its last step."""
    if payload["format"] > FORMAT:
        raise ConfigError("This durable run was journalled by a newer release. Upgrade ail-sdk.")
    steps = _outside(DBOS.list_workflow_steps, id)
    last = max((step["function_id"] for step in steps), default=0)
    return [*payload.get("entries", ()), *(step["output"] for step in steps)], last


def _outside(function: Callable[..., Any], *args: Any) -> Any:
    """Call DBOS as if from outside the workflow, where the call would itself count as a step."""
    return contextvars.Context().run(function, *args)


def _keep(payload: Entry) -> Entry:
    id, lease = DBOS.workflow_id or "", None
    try:
        entries, last = entries_of(id, payload)
        for _ in range(last):  # new steps go after the old ones, in whatever order they come
            DBOS.reserve_step()
        with handing_over:
            if (host := hosts.get(payload["host"])) is not None:
                host(lease := Lease(id, payload, entries))
        if lease is not None and (outcome := lease.serve()) is not None:
            return outcome
        _outside(DBOS.cancel_workflow, id)
        raise _Released
    finally:
        if lease is not None and "index" in payload:
            lease.ended.set_result(None)


def _release_all() -> None:
    with handing_over:
        hosts.clear()
    for lease in list(_leases):
        lease.release()


# DBOS's threads are joined before `atexit` runs, and a waiting workflow would hang that.
threading._register_atexit(_release_all)  # type: ignore[attr-defined]


def system_url(store: sa.URL) -> str:
    """SQLite has one writer at a time, so the journal gets a file of its own."""
    if store.drivername == "sqlite":
        store = store.set(database=f"{store.database}.runs")
    return store.render_as_string(hide_password=False)


class Backend:
    """DBOS is one for each process, and so serves one store at a time. Every method blocks."""

    _current: ClassVar["Backend | None"] = None
    _switching = threading.RLock()

    @classmethod
    def acquire(cls, store: sa.URL) -> "Backend":
        """The backend for a store, launched if need be. Call `release` when done with it."""
        with cls._switching:
            current = cls._current
            if current is not None and current._pid != os.getpid():
                raise ConfigError(
                    "Durable runs cannot go on after a fork. Start workers as new processes."
                )
            if current is not None and current.store != store:
                if current._users:
                    raise ConfigError(
                        "A process can have durable runs in only one store at a time."
                    )
                current._shut_down()
            cls._current = cls._current or cls(store)
            cls._current._users += 1
            return cls._current

    @classmethod
    def close_if_idle(cls, store: sa.URL) -> None:
        with cls._switching:
            current = cls._current
            if (
                current is not None
                and current.store == store
                and not current._users
                and current._pid == os.getpid()
            ):
                current._shut_down()

    def release(self) -> None:
        with self._switching:
            self._users -= 1

    def __init__(self, store: sa.URL) -> None:
        self.store = store
        self.worker = f"worker-{os.urandom(12).hex()}"
        self.locks = Locks(store)
        self._users, self._pid = 0, os.getpid()
        self.locks.acquire(self.worker)
        _route_logs()
        self._dbos = DBOS(
            config={
                "name": "ail",
                "system_database_url": system_url(store),
                "dbos_system_schema": JOURNAL_SCHEMA,
                "application_version": "ail",  # a run outlives the code that started it
                "executor_id": self.worker,
                "serializer": _Serializer(),
                "sys_db_pool_size": 8,
                "use_listen_notify": False,
                "log_level": "ERROR",
            }
        )
        self._run = DBOS.workflow(name="ail.run", max_recovery_attempts=None)(
            lambda payload: _keep(payload)
        )
        DBOS.workflow(name="ail.item", max_recovery_attempts=None)(lambda payload: _keep(payload))
        DBOS.listen_queues([])
        while not self.locks.acquire("launch"):  # DBOS's SQLite migrations do not take turns
            threading.Event().wait(0.05)
        try:
            DBOS.launch()
        except Exception as error:
            self._shut_down()
            raise StoreError(
                f"The journal in {store.database} could not be opened: {error}"
            ) from error
        self.locks.release("launch")

    def _shut_down(self) -> None:
        Backend._current = None
        DBOS.destroy(destroy_registry=True)
        self.locks.close()

    def listen(self, name: str, limit: int | None) -> None:
        """Take up to `limit` items at a time from a job's queue or, with None, stop taking them."""
        # `listen_queues` works only before launch, though DBOS rereads this list as it runs.
        others = [each for each in self._dbos._listening_queues or () if each != name]
        self._dbos._listening_queues = others if limit is None else [*others, name]
        if limit is not None:
            DBOS.register_queue(
                name,
                worker_concurrency=limit,
                polling_interval_sec=0.1,
                on_conflict="always_update",
            )

    def start_run(self, id: str, user: str | None, payload: Entry) -> Promise[Lease]:
        """Start a workflow here and now. Its lease ends once its outcome is stored."""
        leased: Promise[Lease] = Promise()
        hosts[id] = leased.set_result

        def run() -> None:
            failure = None
            try:
                with SetWorkflowID(id), AsUser(user, None), suppress(_Released):
                    self._run(payload | {"host": id, "format": FORMAT})
            except BaseException as error:
                failure = StoreError(f"The durable run could not be journalled: {error}")
            hosts.pop(id, None)
            waiting: Promise[Any] = leased.result().ended if leased.done() else leased
            waiting.set_exception(failure) if failure else waiting.set_result(None)

        threading.Thread(target=run, name="ail-journal", daemon=True).start()
        return leased

    def recover_if_dead(self, worker: str) -> None:
        if self.locks.acquire(worker):
            try:
                DBOS.recover_workflows([worker])
            finally:
                self.locks.release(worker)


class _ToRootLogger(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logging.getLogger().handle(record)


def _route_logs() -> None:
    """DBOS's own handler would hold on to today's stderr, and fail once that is closed."""
    logger = logging.getLogger("dbos")
    logger.addFilter(_is_news)
    if not logger.handlers:
        logger.addHandler(_ToRootLogger())
        logger.propagate = False


def _is_news(record: logging.LogRecord) -> bool:
    return not (record.exc_info and record.exc_info[0] is _Released)


def erase(store: sa.URL, user: str, prefixes: list[str]) -> None:
    """Delete a user's runs and items, and those whose ids start so, without launching anything."""
    client = DBOSClient(
        system_database_url=system_url(store),
        dbos_system_schema=JOURNAL_SCHEMA,
        serializer=_Serializer(),
    )
    try:
        filters: list[Any] = [{"user": user}, *({"workflow_id_prefix": p} for p in prefixes)]
        for chosen in filters:
            while found := client.list_workflows(
                **chosen, limit=500, load_input=False, load_output=False
            ):
                client.delete_workflows([workflow.workflow_id for workflow in found])
    finally:
        client.destroy()
