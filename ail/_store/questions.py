"""The questions that durable runs are waiting on."""

import time
from typing import Any

import sqlalchemy as sa

from ail._data.messages import Question
from ail._store.database import Database
from ail._store.schema import questions


class Questions:
    """Every method blocks."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def post(
        self, connection: sa.Connection, user: str, run: str, place: str, question: Question
    ) -> None:
        """Add a question whose id starts with `place`, and withdraw any other that was there."""
        row = {"owner": user, "run": run, "asked": time.time(), **question._asdict()}
        other = questions.c.id.startswith(place) & (questions.c.id != question.id)
        connection.execute(questions.delete().where(questions.c.run == run, other))
        insert = self._database.dialect.insert(questions).values(row)
        connection.execute(insert.on_conflict_do_nothing())

    def answer_to(self, id: str) -> tuple[bool, Any]:
        """Whether the question is still there, and its answer if it has one."""
        with self._database.reading() as connection:
            row = connection.execute(
                sa.select(questions.c.answer).where(questions.c.id == id)
            ).first()
        return row is not None, row and row.answer

    def waiting(self, user: str) -> list[Question]:
        query = sa.select(*(questions.c[name] for name in Question._fields)).order_by(
            questions.c.asked
        )
        with self._database.reading() as connection:
            rows = connection.execute(
                query.where(questions.c.owner == user, questions.c.answer.is_(None))
            )
            return [Question(*row) for row in rows]

    def answer(self, user: str, id: str, answer: str | bool) -> bool:
        """False unless this user has that question waiting, and the answer is of its kind."""
        waiting = [questions.c.id == id, questions.c.owner == user, questions.c.answer.is_(None)]
        if isinstance(answer, bool):
            waiting.append(questions.c.kind == "confirm")
        with self._database.writing() as connection:
            return (
                connection.execute(
                    questions.update().where(*waiting).values(answer=answer)
                ).rowcount
                > 0
            )


def withdraw(connection: sa.Connection, run: str, id: str | None = None) -> None:
    """Delete one of a run's questions or, with None, all."""
    chosen = questions.delete().where(questions.c.run == run)
    connection.execute(chosen.where(questions.c.id == id) if id else chosen)
