"""A runtime's store: its parts, and what concerns all of them."""

import os
import time

import sqlalchemy as sa

from ail._store import schema, upgrade
from ail._store.clerk import Clerk
from ail._store.database import Database, digest_of
from ail._store.locks import AdvisoryLocks, FileLocks
from ail._store.logs import Logs
from ail._store.schema import erasures, holders, runs, steps

# Longer than the way to a server, by which a writer may misjudge when its work began.
SETTLING_SECONDS = 0.05


class Store:
    """Every method blocks."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.database = database = Database(location)
        try:
            upgrade.prepare(database)
        except BaseException:
            database.close()
            raise
        self.logs = Logs(database)
        self.clerk = Clerk(database)
        self.locks = FileLocks(database) if database.is_sqlite else AdvisoryLocks(database)
        self.leaving: set[str] = set()  # the journals that this process is about to let go of

    def erase(self, user: str) -> None:
        """Delete all that is kept for a user, and refuse whatever has been begun for them."""
        self._erase(user)
        # Work that began during the first pass may have read what that went on to delete.
        time.sleep(0 if self.database.is_sqlite else SETTLING_SECONDS)
        self._erase(user)
        if self.database.is_sqlite:  # its log still has the old pages
            with self.database.reading() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def _erase(self, user: str) -> None:
        insert, now = self.database.dialect.insert, self.database.dialect.now
        held = sa.select(holders.c.workflows).where(holders.c.owner == user)
        named = sa.select(sa.literal(schema.ERASED), runs.c.identity).where(
            runs.c.id.in_(held), runs.c.name.is_not(None)
        )
        marks = insert(holders).from_select(["owner", "workflows"], named)
        stamp = insert(erasures).values(digest=digest_of(user), at=now)
        with self.database.writing(alone=True) as connection:
            connection.execute(marks.on_conflict_do_nothing())
            for column in (runs.c.id, steps.c.journal, schema.questions.c.run):
                connection.execute(column.table.delete().where(column.in_(held)))
            for table in (runs, steps, holders, schema.questions, schema.jobs, schema.memories):
                connection.execute(table.delete().where(table.c.owner == user))
            self.logs.delete_in(connection, user, None)
            connection.execute(
                stamp.on_conflict_do_update(index_elements=["digest"], set_={"at": now})
            )

    def close(self) -> None:
        self.clerk.flush(then=self.locks.close)
        self.database.close()
