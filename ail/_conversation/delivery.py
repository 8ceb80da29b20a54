"""Follows durable runs' results through `map`, `parallel`, `retry` and `act`, to their caller.

A run's result counts as received only once the branch or item that called it has been read. Until
then, equal calls of its siblings are runs of their own.
"""

from collections.abc import Callable
from functools import partial

from ail._scope import scope

Receipt = Callable[[bool], None]
"""Is told once whether a run's result reached the caller."""


class Delivery:
    """The durable runs of one block, or of one of its branches."""

    def __init__(self, outer: "Delivery | None") -> None:
        self._outer = outer
        # Who may go on with each run that the outermost block has met. None is no one.
        self._heirs: dict[str, Delivery | None] = outer._heirs if outer else {}
        self._runs: dict[str, Receipt | None] = {}
        self._has_arrived: bool | None = None

    def may_join(self, run: str) -> bool:
        heir, each = self._heirs.get(run, self), self
        while each is not heir and each._outer is not None:
            each = each._outer
        return each is heir

    def note(self, run: str, receipt: Receipt | None = None) -> None:
        """Keep a run from the siblings. With `receipt`, it has ended, and is joined no more."""
        if earlier := self._runs.get(run):  # two tasks of this branch have joined it
            receipt = partial(_tell_both, earlier, receipt) if receipt else earlier
        self._runs[run], self._heirs[run] = receipt, None if receipt else self
        if self._has_arrived is not None:  # this is a thread or a task that was left running
            self.end(self._has_arrived)

    def end(self, has_arrived: bool) -> None:
        """Pass the runs on to the enclosing branch or, if there is none, settle them."""
        self._has_arrived = has_arrived
        outer = self._outer if self._outer and self._outer._outer else None
        while self._runs:
            run, receipt = self._runs.popitem()
            if receipt and not (has_arrived and outer):
                receipt(has_arrived)
                if has_arrived:
                    del self._heirs[run]
            if outer:
                outer.note(run, receipt if has_arrived else None)

    @property
    def is_empty(self) -> bool:
        return not self._runs


def _tell_both(one: Receipt, other: Receipt, has_arrived: bool) -> None:
    one(has_arrived)
    other(has_arrived)


def new_block() -> Delivery:
    """The parent for the deliveries of a block's branches."""
    return scope().delivery or Delivery(None)
