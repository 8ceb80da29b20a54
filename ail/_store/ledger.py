"""The rate limit and the budget that a job's workers share."""

import math

import sqlalchemy as sa

from ail._calls.budget import Budget, Spend, spent_error
from ail._calls.rate import CATCH_UP_SECONDS
from ail._concurrency.execution import revocable
from ail._store.database import Database
from ail._store.schema import jobs


class JobLedger:
    """Totals are those of the job's whole life, and the caps are the tightest of `budgets`."""

    def __init__(
        self, database: Database, job: str, user: str | None, budgets: tuple[Budget, ...]
    ) -> None:
        self._database = database
        self._row = {"owner": user or "", "name": job}
        self._caps = (
            Spend(*map(min, zip(Spend(*[math.inf] * 3), *(b.caps for b in budgets), strict=True)))
            if budgets
            else None
        )
        self.has_caps = self._caps is not None and min(self._caps) < math.inf
        self._exists = False

    def _update(
        self, values: dict[str, object], *conditions: sa.ColumnElement[bool]
    ) -> tuple[bool, Spend, float]:
        """Change the job's row if the conditions hold. Returns whether, the totals and the wait."""
        mine = (jobs.c.owner == self._row["owner"]) & (jobs.c.name == self._row["name"])
        columns = (
            jobs.c.calls,
            jobs.c.tokens,
            jobs.c.cost,
            jobs.c.free_at - self._database.dialect.now,
        )
        with self._database.writing(self._row["owner"]) as connection:
            if not self._exists:
                connection.execute(
                    self._database.dialect.insert(jobs).values(self._row).on_conflict_do_nothing()
                )
            changed = connection.execute(
                jobs.update().where(mine, *conditions).values(values).returning(*columns)
            ).first()
            row = changed or connection.execute(sa.select(*columns).where(mine)).one()
        self._exists = True
        return changed is not None, Spend(*row[:3]), float(row[3])

    async def book(self, seconds: float, at_least: float = 0.0) -> float:
        def book() -> float:
            earliest = self._database.dialect.now + (at_least - CATCH_UP_SECONDS)
            start = sa.case((jobs.c.free_at > earliest, jobs.c.free_at), else_=earliest)
            return self._update({"free_at": start + seconds})[2] - seconds

        return await revocable(book, owner=self._database)

    async def admit(self) -> None:
        assert self._caps is not None
        room = [jobs.c[name] < cap for name, cap in self._caps._asdict().items() if cap < math.inf]
        admitted, spent, _ = await revocable(
            self._update, {"calls": jobs.c.calls + 1}, *room, owner=self._database
        )
        if not admitted and (error := spent_error(spent, self._caps)):
            error.add_note("That is the total of this job, over all its runs and workers.")
            raise error

    async def add(self, spend: Spend) -> None:
        values: dict[str, object] = {
            "tokens": jobs.c.tokens + spend.tokens,
            "cost": jobs.c.cost + spend.cost,
        }
        await revocable(self._update, values, owner=self._database)
