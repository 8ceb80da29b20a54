"""Weighs several opinions of the same items into calibrated probabilities."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

Floats = NDArray[np.float64]

_FOLDS = 10
# No source is believed beyond this, so that one which says only 0 and 1 can be outvoted.
_LEAST_PROBABILITY = 1e-4


def fit_blend(sources: list[Floats], labels: list[int]) -> tuple[list[float], Floats]:
    """Return the parameters for `blended`, and the probabilities that they give out of sample.

    Each source is (examples, classes). The parameters are a weight for each source, and then
    a shift of the threshold, which is 0 unless there are two classes.
    """
    features, truth = _features(sources), np.asarray(labels)
    start = np.array([1 / len(sources)] * len(sources) + [0])
    spread = np.array([1.0] * len(sources) + [3])

    def fit(rows: NDArray[np.bool_]) -> Floats:
        targets = np.eye(features.shape[1])[truth[rows]]
        return fit_weights(features[rows], targets, start, spread)

    # Dealt in order of class, so that each fold has its share of a rare one.
    folds = np.argsort(np.argsort(truth, kind="stable")) % _FOLDS
    held_out = np.empty(features.shape[:2])
    for fold in np.unique(folds):
        held_out[folds == fold] = softmax(features[folds == fold] @ fit(folds != fold), axis=-1)
    return fit(folds >= 0).round(6).tolist(), held_out


def blended(parameters: list[float], sources: list[Floats]) -> Floats:
    """Return one item's probabilities, given its row from each source."""
    return np.asarray(softmax(_features(sources) @ np.asarray(parameters), axis=-1))


def fit_weights(features: Floats, targets: Floats, start: Floats, spread: Floats) -> Floats:
    """Return the weights with which `softmax(features @ weights)` best predicts `targets`.

    `features` is (examples, classes, weights). A weight is expected within `spread` of `start`.
    Only the last may be negative: that evidence points the wrong way is taken for chance.
    """
    # One example's worth of doubt keeps a few right answers from passing for certainty.
    doubt = 1 / (len(targets) + 2)
    amounts = targets.sum(axis=1, keepdims=True)
    targets = (1 - doubt) * targets + doubt * amounts / targets.shape[1]

    def loss(weights: Floats) -> tuple[float, Floats]:
        logs, away = log_softmax(features @ weights, axis=-1), (weights - start) / spread
        slope = np.tensordot(amounts * np.exp(logs) - targets, features, 2) + away / spread
        return away @ away / 2 - (targets * logs).sum(), slope

    bounds = [(weight / 100, None) for weight in start[:-1]] + [(None, None)]
    return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x)


def _features(sources: list[Floats]) -> Floats:
    logs = np.log(np.maximum(sources, _LEAST_PROBABILITY))
    shift = np.zeros_like(logs[0])
    if shift.shape[-1] == 2:
        shift[..., 1] = 1
    return np.stack([*logs, shift], axis=-1)
