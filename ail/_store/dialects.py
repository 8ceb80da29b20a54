"""All that differs between SQLite and PostgreSQL."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite


@dataclass(eq=False)
class Dialect:
    insert: Callable[[sa.Table], Any]
    # The first statement of a write, and of one that keeps all others out.
    begin: str
    begin_alone: str
    # Makes the transactions that call it follow one another.
    take_turn: Callable[[sa.Connection], object]
    # Seconds since 1970, on a clock that all workers share.
    now: sa.ColumnElement[float]
    create_index: tuple[str, ...]
    add_tokens: str
    # The ids of the memories that have all of `:tokens`, which are separated by spaces.
    matching: str
    newest_first: str
    joined_sketches: str


SQLITE = Dialect(
    sqlite.insert,
    begin="BEGIN IMMEDIATE",
    begin_alone="BEGIN IMMEDIATE",
    take_turn=lambda _: None,
    now=sa.func.ail_now(type_=sa.Double),
    create_index=(
        "CREATE VIRTUAL TABLE ail_memory_tokens USING fts5(tokens, detail=none)",
        "CREATE TRIGGER ail_memory_deleted AFTER DELETE ON ail_memories"
        " BEGIN DELETE FROM ail_memory_tokens WHERE rowid = old.id; END",
    ),
    add_tokens="INSERT INTO ail_memory_tokens (rowid, tokens) VALUES (:id, :tokens)",
    matching="SELECT rowid AS id FROM ail_memory_tokens WHERE ail_memory_tokens MATCH :tokens",
    newest_first="ORDER BY rowid DESC",
    joined_sketches="CAST(group_concat(sketch, '') AS BLOB)",
)

POSTGRESQL = Dialect(
    postgresql.insert,
    begin="SELECT pg_advisory_xact_lock_shared(hashtext('ail_schema'))",
    begin_alone="SELECT pg_advisory_xact_lock(hashtext('ail_schema'))",
    take_turn=lambda connection: connection.exec_driver_sql(
        "SELECT pg_advisory_xact_lock(hashtext('ail_runs'))"
    ),
    now=sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double),
    create_index=(
        "CREATE TABLE ail_memory_tokens"
        " (id bigint PRIMARY KEY REFERENCES ail_memories ON DELETE CASCADE,"
        " tokens text[] NOT NULL)",
        "CREATE INDEX ON ail_memory_tokens USING gin (tokens) WITH (fastupdate = off)",
    ),
    add_tokens="INSERT INTO ail_memory_tokens VALUES (:id, string_to_array(:tokens, ' '))",
    matching="SELECT id FROM ail_memory_tokens WHERE tokens @> string_to_array(:tokens, ' ')",
    newest_first="",  # sorting would read every match of a common word
    joined_sketches="string_agg(sketch, '')",
)
