"""The rows of durable runs. A run is open, then done, and at last received by its caller."""

import os
import sys
import time
from typing import Any

import sqlalchemy as sa

from ail._data.errors import CancelError, ConfigError, StoreError
from ail._data.messages import Run
from ail._store.leases import Entries, Lease, read_steps
from ail._store.questions import withdraw
from ail._store.schema import DONE, ERASED, OPEN, RECEIVED, holders, questions, run_row, runs, steps
from ail._store.store import Store

Row = sa.Row[*tuple[Any, ...]]
KEPT_SECONDS = 7 * 86_400  # for the result of a run that has no name
# A kill just after a run's last write must find it not yet received.
RECEIPT_SECONDS = 0.05

_IS_IT = runs.c.id == sa.bindparam("run")
_READ = sa.select(runs).where(_IS_IT)
_STATE = sa.select(runs.c.state).where(_IS_IT)
_UPDATE = runs.update().where(_IS_IT)
_MATCHING = (
    sa.select(runs)
    .where(runs.c.identity.in_(sa.bindparam("identities", expanding=True)))
    .order_by(runs.c.started)
)
_PRUNE = runs.delete().where(runs.c.ended < sa.bindparam("before")).returning(runs.c.id)
_CLEAR = [
    column.table.delete().where(column == sa.bindparam("run_id"))
    for column in (steps.c.journal, questions.c.run)
]


def given_up_error() -> CancelError:
    return CancelError("This durable run was given up with ai.runs.cancel, or has been erased.")


def read_run(connection: sa.Connection, id: str) -> Row | None:
    return connection.execute(_READ, {"run": id}).first()


def _clear(connection: sa.Connection, id: str) -> None:
    for statement in _CLEAR:
        connection.execute(statement, {"run_id": id})


class RunLease(Lease):
    """The lease of a durable run, which also finds, starts and finishes its row."""

    def matching(self, connection: sa.Connection, identities: list[str]) -> list[Row]:
        """The runs that a call may join. No other worker starts one until the transaction ends."""
        self._store.database.dialect.take_turn(connection)
        return list(connection.execute(_MATCHING, {"identities": identities}))

    def start(self, connection: sa.Connection, identity: str, call: dict[str, Any]) -> str:
        mark = sa.select(holders).where(holders.c.owner == ERASED, holders.c.workflows == identity)
        if call["name"] and connection.execute(mark).first():
            raise ConfigError(
                f"The run {call['name']!r} has been made, and its journal was erased with a "
                "user whose data it held. To make it again, give it another name."
            )
        self.take(os.urandom(12).hex())
        connection.execute(runs.insert(), run_row(self.id, identity, call, time.time()))
        return self.id

    def restate(self, connection: sa.Connection, call: dict[str, Any]) -> None:
        connection.execute(_UPDATE, {"run": self.id, "call": call, "state": OPEN, "ended": None})

    def require_wanted(self, connection: sa.Connection) -> None:
        state = connection.scalar(_STATE, {"run": self.id})
        if state is None:
            raise given_up_error()
        if state != OPEN:
            raise StoreError("Another worker has finished this durable run.")

    def _permit(self, connection: sa.Connection, entries: Entries) -> None:
        super()._permit(connection, entries)
        connection.execute(_UPDATE.where(~runs.c.acted), {"run": self.id, "acted": True})

    def finish(self, connection: sa.Connection, outcome: dict[str, Any], is_named: bool) -> bool:
        """False if it is not open any more."""
        ending = {"state": DONE, "outcome": outcome, "ended": None if is_named else time.time()}
        is_open = _UPDATE.where(runs.c.state == OPEN)
        if not connection.execute(is_open, {"run": self.id, **ending}).rowcount:
            return False
        withdraw(connection, self.id)  # its steps stay until it is received
        return True

    def settle(self, is_received: bool, is_named: bool) -> None:
        """End the lease. A run that has been received is joined no more, unless it is named."""

        def receive(connection: sa.Connection) -> None:
            self._store.database.dialect.take_turn(connection)
            changes = {"state": RECEIVED, "call": None} | ({} if is_named else {"identity": ""})
            connection.execute(_UPDATE, {"run": self.id, **changes})
            pruned = connection.scalars(_PRUNE, {"before": time.time() - KEPT_SECONDS})
            for id in (self.id, *pruned):
                _clear(connection, id)

        if is_received and self._token is not None:
            # A pool may end its worker as soon as it has the result.
            library = sys.modules.get("multiprocessing")
            is_urgent = library is not None and "PoolWorker" in library.current_process().name
            stored = self.submit(receive, is_owed=True, delay=0 if is_urgent else RECEIPT_SECONDS)
            if is_urgent:
                stored.exception()
        self.end()


def unfinished(connection: sa.Connection, store: Store, user: str | None) -> list[Run]:
    """The open runs of a user, of no user ("") or of anyone (None). It is work for the clerk."""
    columns = runs.c.id, runs.c.skill, runs.c.owner, runs.c.conversation, runs.c.name
    query = sa.select(*columns, runs.c.started).where(runs.c.state == OPEN)
    query = query if user is None else query.where(runs.c.owner == user)
    store.database.dialect.take_turn(connection)  # or a worker would take the probe for a holder
    found = []
    for id, skill, owner, *rest in connection.execute(query.order_by(runs.c.started)).all():
        if (token := store.locks.acquire(id)) is not None:
            store.locks.release(id, token)
        found.append(Run._make([id, skill, owner or None, *rest, token is None]))
    return found


def give_up(connection: sa.Connection, id: str, user: str | None) -> tuple[Row, Entries] | None:
    """Delete an open run. Returns what it was, and its steps."""
    chosen = runs.delete().where(runs.c.id == id, runs.c.state == OPEN).returning(runs)
    run = connection.execute(chosen.where(runs.c.owner == user) if user else chosen).first()
    if run is None:
        return None
    entries = read_steps(connection, id)
    _clear(connection, id)
    return run, entries
