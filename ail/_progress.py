"""The progress bar of `map`."""

import sys

from ail._metering.budget import Budget


def is_shown_by_default() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """Rate and time left, with failures and what `tally` has seen spent."""

    def __init__(self, name: str, total: int | None, tally: Budget) -> None:
        from tqdm import tqdm

        self._bar = tqdm(desc=name, total=total, unit=" items", dynamic_ncols=True)
        self._tally = tally
        self._failures = 0

    def advance(self, failed: bool) -> None:
        self._failures += failed
        tally = self._tally
        cost = "" if tally.cost is None else f", cost {tally.cost:.4f}"
        text = f"{self._failures} failed, {tally.calls} calls, {tally.tokens:,} tokens{cost}"
        self._bar.set_postfix_str(text, refresh=False)
        self._bar.update()

    def close(self) -> None:
        self._bar.close()
