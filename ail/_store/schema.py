"""The stored format. A change to it needs a new VERSION and a tested migration."""

import json
from typing import Any

import sqlalchemy as sa

VERSION = 2
OPEN, DONE, RECEIVED = "open", "done", "received"
ERASED = ""  # in place of a holder's user, marks a named run that must not be made again


class JSONText(sa.TypeDecorator[Any]):
    """JSON in a text column. Its escapes let any string through, NUL and lone surrogates too."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: object) -> str:
        return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()

    def process_result_value(self, value: Any, dialect: object) -> Any:
        return None if value is None else json.loads(value)


metadata = sa.MetaData()

meta = sa.Table("ail_meta", metadata, sa.Column("version", sa.Integer, nullable=False))

# `log` is new each time a conversation is created, so a worker can tell that one was deleted.
conversations = sa.Table(
    "ail_conversations",
    metadata,
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("log", sa.Text, nullable=False),
    sa.Column("length", sa.Integer, nullable=False),
    sa.Column("updated", sa.Double, nullable=False),
)

# Only ever appended to. A reset, restore or compaction is one more change.
changes = sa.Table(
    "ail_changes",
    metadata,
    sa.Column("log", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("change", JSONText, nullable=False),
)

memories = sa.Table(
    "ail_memories",
    metadata,
    sa.Column(
        "id",
        sa.BigInteger().with_variant(sa.Integer, "sqlite"),
        primary_key=True,
        autoincrement=False,
    ),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("key_digest", sa.Text, nullable=False),
    sa.Column("space", sa.Text, nullable=False),
    sa.Column("sketch", sa.LargeBinary),
    sa.Column("item", JSONText, nullable=False),
    sa.Column("vector", sa.LargeBinary),
    sa.Index("ail_memories_by_key", "owner", "key_digest", unique=True),
    sa.Index("ail_memories_by_age", "owner", "id"),
    sa.Index("ail_memories_sketches", "owner", "space", "sketch"),
)

# `free_at` is when the job's rate limit next has room, in seconds since 1970.
jobs = sa.Table(
    "ail_jobs",
    metadata,
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    *(
        sa.Column(name, sa.Double, nullable=False, default=0)
        for name in ("calls", "tokens", "cost", "free_at")
    ),
)

questions = sa.Table(
    "ail_questions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, nullable=False, index=True),
    sa.Column("run", sa.Text, nullable=False, index=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("text", JSONText, nullable=False),
    sa.Column("asked", sa.Double, nullable=False),
    sa.Column("answer", JSONText),
    sa.Column("details", JSONText),
)

# The durable runs and job items that hold a user's data without being that user's own.
# `workflows` is the id of the journal.
holders = sa.Table(
    "ail_holders",
    metadata,
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("workflows", sa.Text, primary_key=True),
)

# `identity` is what makes two calls the same, `acted` whether an effect has started, and `ended`
# the time from which the row may be pruned.
runs = sa.Table(
    "ail_runs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("identity", sa.Text, nullable=False, index=True),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("skill", sa.Text, nullable=False),
    sa.Column("name", sa.Text),
    sa.Column("conversation", sa.Text),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("acted", sa.Boolean, nullable=False),
    sa.Column("started", sa.Double, nullable=False),
    sa.Column("ended", sa.Double, index=True),
    sa.Column("call", JSONText),
    sa.Column("outcome", JSONText),
    sa.Index("ail_runs_by_owner", "owner", "state"),
)

# The journal of each open run, and of each item of a job.
steps = sa.Table(
    "ail_steps",
    metadata,
    sa.Column("journal", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, nullable=False, index=True),
    sa.Column("entry", JSONText, nullable=False),
    sa.Index("ail_steps_by_key", "key", "journal"),
)

# When each user was last erased, by the store's clock.
erasures = sa.Table(
    "ail_erasures",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
)


def run_row(id: str, identity: str, call: dict[str, Any], started: float) -> dict[str, Any]:
    return {
        "id": id,
        "identity": identity,
        "owner": call["user"] or "",
        "skill": call["skill"],
        "name": call["name"],
        "conversation": call["id"],
        "state": OPEN,
        "acted": False,
        "started": started,
        "call": call,
    }
