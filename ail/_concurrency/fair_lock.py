"""A fair lock that threads and event loops can share."""

import threading

from ail._concurrency.after_fork import in_child
from ail._concurrency.execution import wait
from ail._concurrency.future import Future

Ticket = Future[None]


class FairLock:
    """Admits one holder at a time, in order of arrival."""

    def __init__(self) -> None:
        self._empty()
        in_child(self, FairLock._empty)  # those in line stay in the parent

    def _empty(self) -> None:
        self._guard = threading.Lock()
        self._line: list[Ticket] = []  # the first is the holder

    async def enter(self, ticket: Ticket) -> None:
        """Wait to be the holder. Whatever comes of it, `leave` must follow."""
        with self._guard:
            self._line.append(ticket)
            if len(self._line) == 1:
                return
        await wait(ticket)

    def leave(self, ticket: Ticket) -> None:
        """Give up the gate, or a place in its line. Any thread may, and more than once."""
        with self._guard:
            if ticket in self._line:
                self._line.remove(ticket)
            if self._line:
                self._line[0].set_result(None)

    def is_held_by(self, ticket: Ticket) -> bool:
        return self._line[:1] == [ticket]

    async def __aenter__(self) -> None:
        ticket: Ticket = Future()
        try:
            await self.enter(ticket)
        except BaseException:
            self.leave(ticket)
            raise

    async def __aexit__(self, *exception: object) -> None:
        if self._line:  # not if the holder has forked
            self.leave(self._line[0])
