"""What `measure` found, how it compares with an earlier finding, and its stored form."""

import json
import math
import os
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple, Self

from ail._data.errors import ConfigError
from ail._measure import views
from ail._measure.labels import is_right, matched
from ail._measure.stats import interval, paired_p_value

FORMAT, VERSION = "ail-report", 1
SIGNIFICANCE = 0.05


class Measured(NamedTuple):
    """One item, as JSON data. `score` is from 0 to 1, and `error` is the exception, if it raised.

    `confidence` is the probability of the decision that the function returned, if it has one.
    """

    position: int
    input: Any
    label: Any
    result: Any
    score: float
    confidence: float | None
    error: str | None
    seconds: float


class Comparison(NamedTuple):
    """Two reports, on the `paired` items that have the same input and label in both.

    `before` and `after` are their accuracies on those. The `verdict` needs a `p_value` under 0.05.
    """

    verdict: Literal["better", "worse", "cannot tell"]
    p_value: float
    fixed: list[Measured]
    broke: list[Measured]
    paired: int
    before: float
    after: float


@dataclass(repr=False)
class Report:
    """How often a function was right. `calls`, `tokens`, `cost` and `seconds` are for one item.

    `cost` is None where no price is known. `metric` is the name of the metric, if one was given.
    """

    items: list[Measured]
    calls: float
    tokens: float
    cost: float | None
    metric: str | None
    comparison: Comparison | None = field(default=None, compare=False)

    @property
    def accuracy(self) -> float:
        """The share that is right or, with a graded metric, the mean score."""
        return fmean(each.score for each in self.items)

    @property
    def low(self) -> float:
        """The lower end of the accuracy's 95% interval."""
        return interval(sum(each.score for each in self.items), len(self.items))[0]

    @property
    def high(self) -> float:
        """The upper end of the accuracy's 95% interval."""
        return interval(sum(each.score for each in self.items), len(self.items))[1]

    @property
    def seconds(self) -> float:
        return fmean(each.seconds for each in self.items)

    @property
    def errors(self) -> list[Measured]:
        """The items that are not wholly right."""
        return [each for each in self.items if each.score < 1]

    @property
    def baseline(self) -> float | None:
        """The accuracy of always giving the commonest label. It is None with a metric."""
        counts = Counter(repr(each.label) for each in self.items)
        return None if self.metric else max(counts.values()) / len(self.items)

    @property
    def recall(self) -> dict[Any, float]:
        """The accuracy on each label, worst first. It is empty unless the labels are classes."""
        scores = defaultdict(list)
        if not self._is_continuous() and self._labels_are(str, bool, int, type(None)):
            for each in self.items:
                scores[each.label].append(each.score)
        return dict(sorted(((k, fmean(v)) for k, v in scores.items()), key=lambda pair: pair[1]))

    @property
    def confusions(self) -> list[tuple[Any, Any, int]]:
        """Each label, a wrong result for it, and how often that was given, commonest first."""
        wrong = [each for each in self.errors if each.error is None] if self.recall else []
        keys = [repr((each.label, each.result)) for each in wrong]
        one = dict(zip(keys, wrong, strict=True))
        return [(one[key].label, one[key].result, n) for key, n in Counter(keys).most_common()]

    @property
    def fields(self) -> dict[str, float]:
        """For records, the accuracy of each field. A record is right only if all of them are."""
        return {
            name: fmean(not e.error and is_right(e.result[name], e.label[name]) for e in self.items)
            for name in (self.items[0].label if self._labels_are(dict) and not self.metric else ())
        }

    @property
    def mean_error(self) -> float | None:
        """For numbers, the mean distance from the label, of the results that are numbers."""
        found = [d for d in map(_distance, self.items) if d < math.inf]
        return fmean(found) if found and self._labels_are(int, float) else None

    def _labels_are(self, *kinds: type) -> bool:
        return all(type(each.label) in kinds for each in self.items)

    def _is_continuous(self) -> bool:
        has_fractions = any(float in (type(e.label), type(e.result)) for e in self.items)
        return has_fractions and self._labels_are(int, float)

    def compare(self, earlier: "Report") -> Comparison:
        """What was fixed and what broke. A number with a fraction is fixed by coming closer."""
        require_comparable(earlier, self.metric, [each.input for each in self.items])
        old, new = matched([e.label for e in earlier.items], [e.label for e in self.items])
        waiting: dict[str, deque[Measured]] = defaultdict(deque)
        for each, label in zip(earlier.items, old, strict=True):
            waiting[_key([each.input, label])].append(each)
        pairs = [
            (same.popleft(), each)
            for each, label in zip(self.items, new, strict=True)
            if (same := waiting[_key([each.input, label])])
        ]
        changes = [now.score - then.score for then, now in pairs]
        if not self.metric and (self._is_continuous() or earlier._is_continuous()):
            distances = [(_distance(then), _distance(now)) for then, now in pairs]
            changes = [(now < then) - (now > then) for then, now in distances]
        p_value = paired_p_value(changes)
        return Comparison(
            "cannot tell" if p_value >= SIGNIFICANCE else "better" if sum(changes) > 0 else "worse",
            p_value,
            [now for (_, now), change in zip(pairs, changes, strict=True) if change > 0],
            [now for (_, now), change in zip(pairs, changes, strict=True) if change < 0],
            len(pairs),
            fmean([then.score for then, _ in pairs] or [math.nan]),
            fmean([now.score for _, now in pairs] or [math.nan]),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON, with every input, label and result, and without the comparison."""
        data = {"format": FORMAT, "version": VERSION, **vars(self)}
        data["items"] = [each._asdict() for each in data.pop("items")]
        del data["comparison"]
        text = json.dumps(data, ensure_ascii=False, indent=1) + "\n"
        Path(path).write_text(text, "utf-8", "backslashreplace")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote."""
        try:
            data = json.loads(Path(path).read_bytes())
            if data["format"] == FORMAT and data["version"] > VERSION:
                raise ConfigError(f"{path} was saved by a later release of ail-sdk. Upgrade it.")
            items = [Measured(**each) for each in data["items"]]
            return cls(items, data["calls"], data["tokens"], data["cost"], data["metric"])
        except (ValueError, TypeError, KeyError) as error:
            raise ConfigError(f"{path} is not a report that `save` wrote: {error!r}") from error

    def __repr__(self) -> str:
        return views.text(self)

    def _repr_html_(self) -> str:
        return views.html(self)


def _distance(item: Measured) -> float:
    if item.error or not {type(item.result), type(item.label)} <= {int, float}:
        return math.inf
    return 0.0 if is_right(item.result, item.label) else float(abs(item.result - item.label))


def _key(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def require_comparable(earlier: object, metric: str | None, inputs: list[Any]) -> None:
    if not isinstance(earlier, Report):
        raise ConfigError("Compare with a report, from ai.measure or ail.Report.load(path).")
    if earlier.metric != metric:
        raise ConfigError(f"The earlier report's metric is {earlier.metric}, not {metric}.")
    if {_key(each.input) for each in earlier.items}.isdisjoint(map(_key, inputs)):
        raise ConfigError("The earlier report has none of these inputs, so nothing can be paired.")
