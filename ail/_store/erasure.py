"""Deletes what durable runs and jobs have kept for a user."""

from pathlib import Path

import sqlalchemy as sa

from ail._errors import require
from ail._store.database import Database
from ail._store.schema import JOURNAL_SCHEMA, jobs, questions


def erase_runs(database: Database, user: str) -> None:
    with database.writing() as connection:
        for table in (questions, jobs):
            connection.execute(table.delete().where(table.c.owner == user))
        if database.is_sqlite:
            has_journal = Path(f"{database.url.database}.runs").exists()
        else:
            has_journal = sa.inspect(connection).has_schema(JOURNAL_SCHEMA)
    if has_journal:
        require("durable", "dbos", "filelock")
        from ail._durable.backend import erase

        erase(database.url, user)
