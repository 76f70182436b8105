"""Regularised logistic regression, for fusion weights and for relevance probabilities."""

import numpy as np

from metafuse.arrays import Flags, Floats, Ints

_PULL = 1e-3
"""A slight pull of the intercepts toward 0, which keeps that of a group with one class finite."""


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def fit_logistic(
    features: Floats,
    relevant: Flags,
    penalty: float | Floats,
    *,
    groups: Ints | None = None,
    importance: Floats | None = None,
    non_negative: bool = False,
) -> tuple[Floats, Floats]:
    """The weights, and an intercept for each group of rows, by Newton's method.

    The loss is the rows' log-loss, each times its `importance`, plus w' P w / 2, where P is `penalty` or, for a
    number, that times the identity. The rows of a group must lie together.
    """
    rows, size = features.shape
    groups = np.zeros(rows, int) if groups is None else groups
    importance = np.ones(rows) if importance is None else importance
    ridge = (np.eye(size) * penalty if np.ndim(penalty) == 0 else np.asarray(penalty)) + 1e-9 * np.eye(size)
    columns, starts = np.ascontiguousarray(features.T), np.flatnonzero(np.diff(groups, prepend=-1))
    positives, totals = (np.bincount(groups, importance * each) for each in (relevant, 1))
    weights, intercepts = np.zeros(size), np.log((positives + 0.5) / (totals - positives + 0.5))

    def loss(weights: Floats, intercepts: Floats) -> tuple[float, Floats]:
        logits = weights.astype(columns.dtype) @ columns + intercepts[groups]
        fit = importance @ (np.logaddexp(0, logits) - relevant * logits)
        return float(fit + weights @ ridge @ weights / 2 + _PULL * intercepts @ intercepts / 2), logits

    best, logits = loss(weights, intercepts)
    bent = np.empty_like(columns)
    for _ in range(50):
        probability = sigmoid(logits)
        error, curvature = importance * (probability - relevant), importance * probability * (1 - probability)
        np.multiply(columns, curvature.astype(columns.dtype), out=bent)
        # The intercepts are eliminated exactly (a Schur complement), which leaves a small dense system.
        own, slope = np.bincount(groups, curvature) + _PULL, np.bincount(groups, error) + _PULL * intercepts
        cross = np.zeros((size, len(own)))
        # Row by row, or NumPy makes a 64-bit copy of the whole table.
        cross[:, groups[starts]] = [np.add.reduceat(row, starts, dtype=float) for row in bent]
        hessian = bent @ columns.T + ridge - (cross / own) @ cross.T
        gradient = columns @ error.astype(columns.dtype) + ridge @ weights - cross @ (slope / own)
        step = _minimum(hessian, hessian @ weights - gradient, non_negative) - weights
        shift = -(slope + step @ cross) / own
        for length in 0.5 ** np.arange(20):
            value, logits = loss(weights + length * step, intercepts + length * shift)
            if value <= best:
                break
        weights, intercepts, gain, best = weights + length * step, intercepts + length * shift, best - value, value
        if gain <= 1e-7 * abs(best):
            break
    return weights, intercepts


def _minimum(hessian: Floats, right: Floats, non_negative: bool) -> Floats:
    """Of w' H w / 2 - right' w."""
    values, vectors = np.linalg.eigh(hessian)
    roots = np.sqrt(np.maximum(values, 1e-7 * max(values[-1], 1e-9)))
    if not non_negative:
        return np.asarray(vectors @ (vectors.T @ right / roots**2))
    from scipy.optimize import nnls

    return np.asarray(nnls(roots[:, None] * vectors.T, vectors.T @ right / roots, maxiter=50 * len(right))[0])
