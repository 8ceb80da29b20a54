"""`ai.runs` on the sync runtime."""

from ail._data.messages import Run
from ail._runtime.skills import AsyncRuns
from ail_sync._loop import run


class Runs:
    """The unfinished durable runs of `user`, who is by default the current context's."""

    def __init__(self, runs: AsyncRuns) -> None:
        self._runs = runs

    def cancel(self, id: str, user: str | None = None) -> bool:
        """Give a run up. False if there is no such run, or it is not this user's."""
        return run(self._runs.cancel(id, user))

    def list(self, user: str | None = None) -> list[Run]:
        """The oldest is first."""
        return run(self._runs.list(user))
