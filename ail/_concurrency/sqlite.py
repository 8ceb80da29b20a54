"""What any SQLite file needs among processes."""

import os
import threading
import weakref
from typing import Any

import tenacity

BUSY_SECONDS = 30


class _Forks:
    """Lets a fork happen only while no connection is open. Enter it to use one.

    A child that inherits a SQLite connection believes that it holds the parent's locks, and its
    writes are lost when the parent closes the file.
    """

    def __init__(self) -> None:
        self.holders: weakref.WeakSet[Any] = weakref.WeakSet()  # each has `dispose`
        self._renew()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._close_all, after_in_parent=self._reopen, after_in_child=self._renew
            )

    def _renew(self) -> None:
        self._changed = threading.Condition()
        self._users = self._forks = 0

    def __enter__(self) -> None:
        with self._changed:
            while self._forks:
                self._changed.wait()
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._changed:
            self._users -= 1
            self._changed.notify_all()

    def _close_all(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: not self._users, 2 * BUSY_SECONDS)
            for holder in list(self.holders):
                holder.dispose()

    def _reopen(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()


FORKS = _Forks()


# Switching to WAL does not wait for other processes that are doing the same.
until_unlocked = tenacity.retry(
    retry=tenacity.retry_if_exception_message(match="database is locked"),
    wait=tenacity.wait_random(0.01, 0.1),
    stop=tenacity.stop_after_delay(BUSY_SECONDS),
    reraise=True,
)
