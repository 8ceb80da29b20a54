"""What `learn` returns."""

from dataclasses import dataclass, field

from ail._data.fencing import printable


@dataclass(repr=False)
class Learned:
    """What was learned for the function's last question. `others` has its other questions.

    From labels, `accuracy` and its 95% interval are those of the chosen `method`, on `tested`
    examples that it was not shown. `before` is the model's alone. For a score, accuracy is 1 less
    the error. From the model, `local_share` of the items need no call, and with 95% confidence at
    least `agree` of all answers are the model's; an input that asks many times counts as one.

    That alone would let a rare answer be lost. The classifier overlooks the `guarded` answers, so
    the model is asked wherever they are possible. The `too_rare` came too seldom to be checked.
    """

    verb: str
    template: str
    method: str
    examples: int
    tested: int = 0
    accuracy: float | None = None
    low: float | None = None
    high: float | None = None
    before: float | None = None
    agree: float | None = None
    local_share: float | None = None
    guarded: list[str | bool] = field(default_factory=list)
    too_rare: list[str | bool] = field(default_factory=list)
    calls: int = 0
    unused: int = 0  # inputs that gave no example
    others: list["Learned"] = field(default_factory=list)

    def __repr__(self) -> str:
        lines = [line for each in (*self.others, self) for line in each._lines()]
        unused = f" {self.unused:,} inputs gave no example." if self.unused else ""
        return "\n".join([*lines, f"Learning took {self.calls:,} model calls.{unused}"])

    def _lines(self) -> list[str]:
        question = printable(" ".join(self.template.split())[:70])
        lines = [
            f'{self.verb} "{question}": {self.examples:,} examples',
            f"  method: {self.method}",
        ]
        if self.accuracy is not None:
            lines.append(
                f"  accuracy: {self.accuracy:.0%} ({self.low:.0%} to {self.high:.0%}) on "
                f"{self.tested:,} held out; the model alone: {self.before:.0%}"
            )
        if self.agree is not None:
            lines.append(
                f"  answered locally: {self.local_share:.0%}, with at least {self.agree * 100:g}% "
                "of all answers the model's.\n  That bounds agreement with the model, not accuracy."
            )
        for answers, fact in (
            (self.guarded, "easily missed, so the model is asked wherever they may apply"),
            (self.too_rare, "too rare in the sample to check, so they may be missed"),
        ):
            if names := ", ".join(repr(each)[:50] for each in answers[:8]):
                more = f" and {len(answers) - 8} more" * (len(answers) > 8)
                lines.append(f"  answers {fact}: {names}{more}")
        return lines
