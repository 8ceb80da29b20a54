"""Certifies how often a classifier may answer in the model's place, and audits it later."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from ail._learn.blend import Floats

# The chance that a sample certifies a threshold which does not keep the promise.
_RISK = 0.05
# Fixed before any sample is seen, strictest first.
_THRESHOLDS = (0.9999, 0.999, 0.995, *(step / 100 for step in range(99, 0, -1)))
_LEAST_TO_TRAIN = 20
# With fewer items of a class, one odd answer of the model would send most items back to it.
LEAST_TO_GUARD = 5


def items_needed(agree: float) -> int:
    """Return the size of the smallest sample with which anything can be certified."""
    return _LEAST_TO_TRAIN + _least_to_certify(agree)


def split(count: int, agree: float) -> int:
    """Return how many items of a random sample train. The rest certify."""
    return max(0, min(count * 6 // 10, count - _least_to_certify(agree)))


def certify(confidences: Floats, differs: NDArray[np.bool_], agree: float) -> float | None:
    """Return the least confidence at which to answer locally, or None if nothing may be.

    With 95% confidence, answering the items at or above it changes at most `1 - agree` of all
    answers. The items must be a random sample that the classifier has not seen.
    """
    passed = None
    for threshold in _THRESHOLDS:
        local = confidences >= threshold
        # Stopping at the first failure is what lets every test spend the whole risk.
        if bdtr((local & differs).sum(), len(local), 1 - agree) > _RISK:
            break
        if local.any():
            passed = threshold
    return passed


def confidence(probabilities: Floats, is_familiar: bool) -> float:
    """Return the lead over the second class, or 0 for an item that must go to the model."""
    second, first = np.sort(np.append(probabilities, 0))[-2:]
    return float(first - second) if is_familiar else 0.0


def guard(probabilities: Floats, is_lost: NDArray[np.bool_]) -> float | None:
    """Return the probability of a class from which no other may be answered locally, if needed.

    The arguments are of the class's own held-out items, and lost ones got another answer locally.
    A new item is as likely to take any rank among them. So on average under half of a class with
    no guard is lost, and a third of one with a guard. A guard only sends more items to the
    model, so what was certified still holds.
    """
    lost, ranks = np.sort(probabilities[is_lost]), len(is_lost) + 1
    if len(is_lost) < LEAST_TO_GUARD or len(lost) < ranks // 2:
        return None
    return float(lost[ranks // 3 - 1]) * (1 - 1e-5)  # an equal item counts, however it is rounded


def has_drifted(audited: int, disagreed: int, local_share: float, agree: float) -> bool:
    """Say whether audits of local answers show that more than `1 - agree` of all answers differ.

    It may be asked after every audit. While the promise holds, the chance that it ever says so
    is at most 1%: an average of likelihood ratios is a martingale, so Ville's inequality applies.
    """
    if local_share <= 1 - agree:
        return False
    allowed = (1 - agree) / local_share
    worse = allowed + (1 - allowed) * np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.8])
    ratios = disagreed * np.log(worse / allowed)
    ratios += (audited - disagreed) * np.log((1 - worse) / (1 - allowed))
    return bool(np.logaddexp.reduce(ratios) >= math.log(100 * len(worse)))


def _least_to_certify(agree: float) -> int:
    return math.ceil(math.log(_RISK) / math.log(agree))
