"""The progress bar of `map`."""

import os
import sys

from ail._calls.budget import Budget, Spend
from ail._calls.settings import Settings
from ail._data.messages import Usage
from ail._scope import scope
from ail.agents._base import ChatAgent


def _unlock_after_fork() -> None:
    """All of tqdm's bars share one lock, which a thread holds while it draws."""
    if lock := getattr(sys.modules.get("tqdm.std"), "TqdmDefaultWriteLock", None):
        lock.th_lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_after_fork)


class Tally(Budget):
    """Counts for the bar and never fails a call: once one has no price, no cost is shown."""

    def __init__(self, settings: Settings) -> None:
        budgets = reversed((*settings.budgets, *scope().budgets))
        super().__init__(prices=next((b.prices for b in budgets if b.prices is not None), {}))
        self.held_to(settings.agent, settings.model)

    def measure(self, agent: ChatAgent, models: tuple[str, ...], usage: Usage) -> Spend:
        try:
            return super().measure(agent, models, usage)
        except Exception:
            self.is_priced = False
            return super().measure(agent, models, usage)


def is_shown_by_default() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """Rate and time left, with failures and what `tally` has seen spent and may come to."""

    def __init__(self, name: str, total: int | None, tally: Budget) -> None:
        from tqdm import tqdm

        self._bar = tqdm(desc=name, total=total, unit=" items", dynamic_ncols=True)
        self._tally = tally
        self._total = total
        self._failures = self._done = self._paid = 0

    def advance(self, failed: bool) -> None:
        self._failures += failed
        tally = self._tally
        self._done += 1
        self._paid += tally.calls > 0  # what a resumed job replays first says nothing of the rest
        spent, form = (tally.tokens, ",.0f") if tally.cost is None else (tally.cost, ".4f")
        amount = f"{spent:{form}}"
        if spent and self._paid and (left := (self._total or 0) - self._done) > 0:
            amount += f" of about {spent * (1 + left / self._paid):{form}}"
        text = f"{self._failures} failed, {tally.calls} calls, "
        text += (
            f"{amount} tokens" if tally.cost is None else f"{tally.tokens:,} tokens, cost {amount}"
        )
        self._bar.set_postfix_str(text, refresh=False)
        self._bar.update()

    def close(self) -> None:
        self._bar.close()
