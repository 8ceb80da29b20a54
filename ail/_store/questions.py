"""The questions that durable runs are waiting on."""

import time
from typing import Any

import sqlalchemy as sa

from ail._question import Question
from ail._store.database import Database
from ail._store.schema import questions, runs

_DETAILS = ("tool", "args", "conversation")


class Questions:
    """Every method blocks."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def post(
        self, connection: sa.Connection, user: str, place: str, question: Question, waits: bool
    ) -> None:
        """Add a question whose id starts with `place`, and withdraw any other that was there."""
        run, fields = question.run, question.to_dict()
        details = {name: fields[name] for name in _DETAILS} | {"waits": waits}
        row = {"owner": user, "run": run, "asked": time.time(), "details": details}
        other = questions.c.id.startswith(place) & (questions.c.id != question.id)
        connection.execute(questions.delete().where(questions.c.run == run, other))
        insert = self._database.dialect.insert(questions).values(row | question._asdict())
        connection.execute(
            insert.on_conflict_do_update(index_elements=["id"], set_={"details": details})
        )

    def answer_to(self, id: str) -> tuple[bool, Any]:
        """Whether the question is still there, and its answer if it has one."""
        with self._database.reading() as connection:
            row = connection.execute(
                sa.select(questions.c.answer).where(questions.c.id == id)
            ).first()
        return row is not None, row and row.answer

    def waiting(self, user: str) -> list[Question]:
        with self._database.reading() as connection:
            return unanswered(connection, questions.c.owner == user)

    def answer(self, user: str, id: str, answer: str | bool) -> tuple[bool, Any]:
        """Whether this user had that question waiting, and the answer is of its kind. Then, if its
        run has stopped for it, that run's `id` and `owner`.
        """
        waiting = [questions.c.id == id, questions.c.owner == user, questions.c.answer.is_(None)]
        if isinstance(answer, bool):
            waiting.append(questions.c.kind == "confirm")
        update = questions.update().where(*waiting).values(answer=answer)
        with self._database.writing() as connection:
            row = connection.execute(update.returning(questions.c.run, questions.c.details)).first()
            if row is None or (row.details or {}).get("waits", True):
                return row is not None, None
            run = sa.select(runs.c.id, runs.c.owner).where(runs.c.id == row.run)
            return True, connection.execute(run).first()


def unanswered(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[Question]:
    """The oldest is first. One of format 1 has no details."""
    query = (
        sa.select(questions, runs.c.conversation)
        .outerjoin(runs, runs.c.id == questions.c.run)
        .where(condition, questions.c.answer.is_(None))
        .order_by(questions.c.asked)
    )
    return [
        Question.from_dict(
            {name: getattr(row, name) for name in (*Question._fields, "run", "conversation")}
            | {name: row.details[name] for name in _DETAILS if row.details}
        )
        for row in connection.execute(query)
    ]


def withdraw(connection: sa.Connection, run: str, id: str | None = None) -> None:
    """Delete one of a run's questions or, with None, all."""
    chosen = questions.delete().where(questions.c.run == run)
    connection.execute(chosen.where(questions.c.id == id) if id else chosen)
