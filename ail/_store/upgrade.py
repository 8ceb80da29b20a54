"""Makes a new store's tables, and brings a store of format 1 up to date.

Format 1 kept journals in the tables of the DBOS library: in the file `<store>.runs` beside a SQLite
store, or in the schema `ail_dbos`. They move into the store itself.
"""

import ast
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ail._calls.journal import FORMER_RUN, SPARE
from ail._data.errors import ConfigError
from ail._store import schema
from ail._store.database import Database
from ail._store.schema import holders, runs, steps

_WORKFLOWS = """
    SELECT workflow_uuid, status, authenticated_user, created_at, executor_id, i.inputs, o.output
    FROM {0}workflow_status JOIN {0}workflow_input i USING (workflow_uuid)
    LEFT JOIN {0}workflow_output o USING (workflow_uuid) ORDER BY priority, created_at
"""
_STEPS = "SELECT output FROM {0}operation_outputs WHERE workflow_uuid = :id ORDER BY function_id"


def prepare(database: Database) -> None:
    with database.reading() as connection:
        version = _version(connection)
    if version is None or version < schema.VERSION:
        with database.writing(alone=True) as connection:
            if (version := _version(connection)) in (None, 1):  # another worker may have been first
                _upgrade(database, connection, version)
    if version is not None and version > schema.VERSION:
        raise ConfigError(
            f"The store {database.url.database} has format version {version}, and this release "
            f"reads version {schema.VERSION}. Upgrade ail-sdk; the store has not been changed."
        )
    for suffix in ("", "-wal", "-shm") if database.is_sqlite else ():
        with suppress(OSError):
            Path(f"{database.url.database}.runs{suffix}").unlink()


def _version(connection: sa.Connection) -> int | None:
    has_tables = sa.inspect(connection).has_table(schema.meta.name)
    return connection.scalar(sa.select(schema.meta.c.version)) if has_tables else None


def _upgrade(database: Database, connection: sa.Connection, version: int | None) -> None:
    schema.metadata.create_all(connection)
    added = ["ALTER TABLE ail_questions ADD COLUMN details TEXT"]
    for statement in added if version else database.dialect.create_index:
        connection.exec_driver_sql(statement)
    connection.execute(schema.meta.delete())
    connection.execute(schema.meta.insert().values(version=schema.VERSION))
    file = Path(f"{database.url.database}.runs")
    if database.is_sqlite and file.exists():
        with _reading(database.url.set(database=str(file))) as source:
            if sa.inspect(source).has_table("workflow_input"):
                _import(database, source, "", connection)
    elif not database.is_sqlite and sa.inspect(connection).has_table("workflow_input", "ail_dbos"):
        _import(database, connection, "ail_dbos.", connection)
        connection.exec_driver_sql("DROP SCHEMA ail_dbos CASCADE")


@contextmanager
def _reading(url: sa.URL) -> Iterator[sa.Connection]:
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        yield connection


def _import(database: Database, source: sa.Connection, prefix: str, target: sa.Connection) -> None:
    equal_items: Counter[str] = Counter()
    renamed: dict[str, str] = {}
    workflows = source.exec_driver_sql(_WORKFLOWS.format(prefix)).all()
    for worker in {workflow.executor_id for workflow in workflows} - {None}:
        _require_stopped(database, target, worker)
    for id, status, user, created, _, inputs, output in workflows:
        arguments = json.loads(inputs)
        call = (arguments.get("args") or arguments["positionalArgs"])[0]
        later = source.scalars(sa.text(_STEPS.format(prefix)), {"id": id})
        entries = _surviving([*call.pop("entries", ()), *map(json.loads, filter(None, later))])
        if "index" in call:  # a job's item, which was known by its position
            item = f"{call['host']}-{id.rpartition('-')[2]}"
            equal_items[item] += 1
            journal = renamed[id] = f"{item}-{equal_items[item]}"
            entries = {SPARE + key: entry for key, entry in entries.items()}
            asked = schema.questions.update().where(schema.questions.c.run == id)
            target.execute(asked.values(run=journal))
            entries |= {} if status == "SUCCESS" else {FORMER_RUN: {"run": id}}
        else:
            journal = renamed[call["identity"]] = call["run"]
            for column in (runs.c.id, steps.c.journal):  # a later workflow carried an earlier on
                target.execute(column.table.delete().where(column == journal))
            if status == "SUCCESS" and not call["name"]:
                continue
            row = schema.run_row(journal, call["identity"][:32], call, created / 1000)
            if status == "SUCCESS":
                row |= {"state": schema.RECEIVED, "outcome": json.loads(output), "call": None}
                entries = {}
            target.execute(runs.insert(), row | {"acted": True})
        if rows := [{"key": key, "entry": entry} for key, entry in entries.items()]:
            target.execute(steps.insert().values(journal=journal, owner=user or ""), rows)
    for user, old in target.execute(sa.select(holders).where(holders.c.owner != "")).all():
        row = database.dialect.insert(holders).values(owner=user, workflows=renamed.get(old, old))
        target.execute(row.on_conflict_do_nothing())


def _surviving(written: list[dict[str, Any]]) -> dict[str, Any]:
    """The entries that were not forgotten, and are not part of a call that has ended."""
    entries: dict[str, Any] = {}
    for order, entry in enumerate(written):
        for key in entry.get("forget", ()):
            entries.pop(key, None)
        if key := entry.pop("key", None):
            entries[key] = entry | {"order": order}
    paths = {key: ast.literal_eval(key.partition("/")[0]) or () for key in entries}
    ended = {paths[key] for key, entry in entries.items() if "call" in entry}
    return {
        key: entries[key]
        for key, path in paths.items()
        if not any(path[:length] in ended for length in range(1, len(path)))
    }


def _require_stopped(database: Database, connection: sa.Connection, worker: str) -> None:
    """A worker of format 1 held a lock for life. It would go on with runs that have been moved."""
    is_stopped = True
    if not database.is_sqlite:
        probe = sa.text("SELECT pg_try_advisory_xact_lock(hashtextextended(:worker, 0))")
        is_stopped = connection.scalar(probe, {"worker": worker})
    else:
        with suppress(FileNotFoundError, ImportError):
            import fcntl

            with open(Path(f"{database.url.database}.locks", worker)) as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    is_stopped = False
    if not is_stopped:
        raise ConfigError(
            f"An earlier release still has durable runs or jobs in {database.url.database}. Stop "
            "its workers, so that the store can be upgraded. It has not been changed."
        )
