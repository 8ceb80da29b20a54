"""The constants that were chosen by measuring models. See docs/accuracy.md."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Calibration:
    # A model this sure of a label is believed. Correcting it for bias could only make it worse.
    confident: float = 0.9
    # A model this sure has made up its mind, and what it says of a blank input cannot change that.
    decided: float = 2 / 3
    # If the labels together are less likely than this, the model was going to say something else.
    on_format: float = 0.5
    rotations: int = 4  # orders in which options are shown

    # Taking off all of an option's prior favours rare wordings, so part of it stays. Past
    # `short_label` characters the prior is mostly the length, and all of it goes.
    prior_weight: float = 0.8
    short_label: int = 60

    # The evidence for a claim: a weight for each question, and for the surprise that it explains.
    question_weights: tuple[float, ...] = (1.5, 3.0)
    share_weight: float = 10.0
    evidence_needed: float = 3.6
    # A claim explains only so much of a text, so a long one counts as this long.
    long_text_nats: float = 80.0
    long_text_chars: int = 300

    # In nats of support for "The text mentions the <field>."
    possible: float = 0.5
    clear: float = 4.0
    # A task given to `act` usually does want a tool, so it takes clear evidence to use none.
    fit_needed: float = 0.5

    @property
    def sure(self) -> float:
        """`confident`, as log-odds."""
        return math.log(self.confident / (1 - self.confident))


FITTED = Calibration()
