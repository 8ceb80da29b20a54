"""A classifier of embeddings, by kernel ridge regression.

Its leave-one-out scores have an exact form, so every example also serves to calibrate it. A
stored threshold holds only for this fit, so a change to it must also change `place.setting_of`.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ail._learn.blend import Floats, fit_weights

# Time is cubic in this and memory square. Further texts serve for `held_out` and `nearest`.
_MOST_FITTED = 4000
_SHARPNESS = 1.2
_RIDGE = 0.07
# An input is unfamiliar if it is this much further from the examples than all but this share are.
_LEEWAY, _UNFAMILIAR_SHARE = 1.05, 0.03
# What is expected of the weights of `_features`.
_START, _SPREAD = np.array([5.0, 0]), np.array([5.0, 1])


class Classifier:
    """Learns `labels`, which are positions in `names`. Equal arguments give an equal fit.

    `held_out` and `is_familiar` have what `predict` would say of each example, had no example
    with its text been given.
    """

    def __init__(
        self, texts: list[str], vectors: Floats, labels: list[int], count: int, names: Floats | None
    ) -> None:
        self._vectors = _unit(vectors)
        # Equal texts become one point, so that leaving it out leaves them all out.
        _, first, self._groups = np.unique(texts, return_index=True, return_inverse=True)
        votes = np.zeros((len(first), count))
        np.add.at(votes, (self._groups, np.asarray(labels)), 1)
        kept = _by_turns(np.asarray(labels)[first])[:_MOST_FITTED]
        self._points = self._vectors[first[kept]]
        targets = votes[kept] / votes[kept].sum(axis=1, keepdims=True)
        if names is not None:
            self._points = np.vstack([self._points, _unit(names)])
            targets = np.vstack([targets, np.eye(count)])
        # Some embedders put all texts close together, so distances are measured in the mean one.
        self._scale = _SHARPNESS / max(1 - np.square(self._points.mean(axis=0)).sum(), 1e-3)
        inverse = np.linalg.inv(self._kernel(self._points) + _RIDGE * np.eye(len(targets)))
        self._dual = inverse @ targets

        kernel = self._kernel(self._vectors[first])
        scores = kernel @ self._dual
        scores[kept] = (targets - self._dual / inverse.diagonal()[:, None])[: len(kept)]
        self._frequencies = np.log(votes.sum(axis=0) + 1)
        features = self._features(scores)
        # A repeated text counts as often as it came, but adds nothing to the amount of evidence.
        self._weights = fit_weights(features, votes * len(votes) / len(texts), _START, _SPREAD)
        self.held_out: Floats = softmax(features @ self._weights, axis=-1)[self._groups]

        kernel[kept, np.arange(len(kept))] = 0
        closest = kernel.max(axis=1)
        least = np.quantile(closest, _UNFAMILIAR_SHARE, method="lower") or 1
        self._least = least**_LEEWAY - 1e-4
        self.is_familiar = (closest >= self._least)[self._groups]

    def predict(self, vector: Floats) -> tuple[Floats, bool]:
        """Return each class's probability, and whether the input is like the examples."""
        kernel = self._kernel(_unit(vector))
        logits = self._features(kernel @ self._dual) @ self._weights
        return softmax(logits), bool(kernel.max() >= self._least)

    def nearest(self, vector: Floats, count: int, without: int | None = None) -> list[int]:
        """Return positions of examples, nearest first, but none with the text of `without`."""
        order = np.argsort(-(self._vectors @ _unit(vector)), kind="stable")
        if without is not None:
            order = order[self._groups[order] != self._groups[without]]
        return [int(position) for position in order[:count]]

    def _kernel(self, vectors: Floats) -> Floats:
        return np.exp(self._scale * (vectors @ self._points.T - 1))

    def _features(self, scores: Floats) -> Floats:
        """The root of a score calibrates better than the score, whose low end says most."""
        roots = np.sqrt(np.maximum(scores, 0) + 0.02)
        return np.stack(np.broadcast_arrays(roots, self._frequencies), axis=-1)


def _by_turns(labels: NDArray[np.int_]) -> NDArray[np.intp]:
    """Return positions with the classes taking turns, so that a cut spares the rare ones."""
    order = np.random.RandomState(0).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    turns = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return order[np.argsort(turns, kind="stable")]


def _unit(vectors: Floats) -> Floats:
    vectors = np.asarray(vectors, dtype=float)
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
