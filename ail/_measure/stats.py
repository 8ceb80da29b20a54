"""How far a measured score can be trusted."""

import math
from collections.abc import Iterable
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)
_ENUMERATED = 16  # the most unequal differences for which every choice of signs is tried


def interval(total: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for `total` right of `count`. For graded scores it errs wide."""
    middle, size = total + _Z**2 / 2, count + _Z**2
    spread = _Z * math.sqrt(total * (count - total) / count + _Z**2 / 4)
    low, high = (middle - spread) / size, (middle + spread) / size
    return low if total else 0.0, high if total < count else 1.0


def paired_p_value(differences: Iterable[float]) -> float:
    """The chance of a sum this far from zero, if each difference were as likely to be its opposite.

    For right and wrong, this is McNemar's exact test. Many graded scores take its normal limit.
    """
    changes = [each for each in differences if each]
    count, total = len(changes), abs(math.fsum(changes))
    if len(set(map(abs, changes))) <= 1:
        ways = tail = 1
        for taken in range(min(rises := sum(each > 0 for each in changes), count - rises)):
            ways = ways * (count - taken) // (taken + 1)
            tail += ways
        return min(1.0, 2 * tail / (1 << count))
    if count > _ENUMERATED:
        return math.erfc(total / math.hypot(*changes) / math.sqrt(2))
    sums = [0.0]
    for change in changes:
        sums = [each + signed for each in sums for signed in (change, -change)]
    return sum(abs(each) >= total - 1e-9 for each in sums) / len(sums)
