"""A classifier of texts and their embeddings, by kernel ridge regression."""

import numpy as np
from scipy.special import softmax

from ail._learn.blend import Floats, fit_weights


class Classifier:
    """Learns `labels`, which are positions in `names`. Equal arguments give an equal fit."""

    def __init__(
        self,
        texts: list[str],
        vectors: Floats,
        labels: list[int],
        names: list[str],
        name_vectors: Floats | None,
    ) -> None:
        self.labels = np.asarray(labels)
        _, first, self._groups = np.unique(texts, return_index=True, return_inverse=True)
        self._vectors = _unit(vectors)
        truth = np.eye(len(names))[self.labels]
        targets = np.zeros((len(first), len(names)))
        np.add.at(targets, self._groups, truth)
        targets /= targets.sum(axis=1, keepdims=True)
        self._points = self._vectors[first]
        if name_vectors is not None:
            self._points = np.vstack([self._points, _unit(name_vectors)])
            targets = np.vstack([targets, np.eye(len(names))])
        kernel = np.exp(2 * (self._points @ self._points.T - 1))
        inverse = np.linalg.inv(kernel + 0.1 * np.eye(len(kernel)))
        self._dual = inverse @ targets
        scores = (targets - self._dual / inverse.diagonal()[:, None])[self._groups]
        self._prior = np.log(truth.sum(axis=0) + 1)
        self._weights = fit_weights(
            self._features(scores), truth, np.array([5.0, 0]), np.array([5.0, 1])
        )
        self.held_out: Floats = softmax(self._features(scores) @ self._weights, axis=-1)
        np.fill_diagonal(kernel, 0)
        self._least = np.quantile(kernel.max(axis=1), 0.03)

    def predict(self, text: str, vector: Floats) -> tuple[Floats, bool]:
        """Return each class's probability, and whether the input is like the examples."""
        kernel = np.exp(2 * (self._points @ _unit(vector) - 1))
        logits = self._features(kernel @ self._dual) @ self._weights
        return softmax(logits), bool(kernel.max() >= self._least)

    def nearest(self, vector: Floats, count: int, without: int | None = None) -> list[int]:
        """Return positions of examples, nearest first, but none with the text of `without`."""
        order = np.argsort(-(self._vectors @ _unit(vector)), kind="stable")
        if without is not None:
            order = order[self._groups[order] != self._groups[without]]
        return [int(position) for position in order[:count]]

    def _features(self, scores: Floats) -> Floats:
        return np.stack(np.broadcast_arrays(scores, self._prior), axis=-1)


def _unit(vectors: Floats) -> Floats:
    vectors = np.asarray(vectors, dtype=float)
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
