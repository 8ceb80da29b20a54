"""Deletes what durable runs and jobs have kept for a user."""

from pathlib import Path

import sqlalchemy as sa

from ail._errors import require
from ail._store.database import Database
from ail._store.schema import JOURNAL_SCHEMA, holders, jobs, questions

ERASED = ""  # in place of a user, marks what must not run again though its journal is gone


def note_holder(database: Database, workflows: str, user: str) -> None:
    """Have these workflows erased with `user`, though they are not theirs."""
    row = database.dialect.insert(holders).values(owner=user, workflows=workflows)
    with database.writing() as connection:
        connection.execute(row.on_conflict_do_nothing())


def erase_runs(database: Database, user: str) -> None:
    is_theirs = holders.c.owner == user
    with database.writing() as connection:
        others = list(connection.scalars(sa.select(holders.c.workflows).where(is_theirs)))
        for table in (questions, jobs):
            connection.execute(table.delete().where(table.c.owner == user))
        if database.is_sqlite:
            has_journal = Path(f"{database.url.database}.runs").exists()
        else:
            has_journal = sa.inspect(connection).has_schema(JOURNAL_SCHEMA)
    if has_journal:
        require("durable", "dbos", "filelock")
        from ail._durable.backend import erase

        erase(database.url, user, others)
    marked = sa.select(sa.literal(ERASED), holders.c.workflows).where(is_theirs)
    marks = database.dialect.insert(holders).from_select(["owner", "workflows"], marked)
    with database.writing() as connection:
        connection.execute(marks.on_conflict_do_nothing())
        connection.execute(holders.delete().where(is_theirs))


def was_erased(database: Database, workflows: str) -> bool:
    query = sa.select(holders).where(holders.c.owner == ERASED, holders.c.workflows == workflows)
    with database.reading() as connection:
        return connection.execute(query).first() is not None
