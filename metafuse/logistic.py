"""Regularised logistic regression, for fusion weights and for relevance probabilities."""

import numpy as np

from metafuse.arrays import Flags, Floats, Ints

_INTERCEPT_PENALTY = 1e-3
"""A small L2 penalty on the intercepts. Without it, a group with only one class would get an infinite intercept."""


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
    """Fit by Newton's method, and return the feature weights and an intercept for each group of rows.

    The loss is the sum of each row's log-loss times its `importance`, plus w'Pw/2. P is `penalty` if that is a matrix,
    and otherwise `penalty` times the identity. The rows of each group must be consecutive.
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
        return float(fit + weights @ ridge @ weights / 2 + _INTERCEPT_PENALTY * intercepts @ intercepts / 2), logits

    best, logits = loss(weights, intercepts)
    weighted_columns = np.empty_like(columns)
    for _ in range(50):
        probability = sigmoid(logits)
        error, curvature = importance * (probability - relevant), importance * probability * (1 - probability)
        np.multiply(columns, curvature.astype(columns.dtype), out=weighted_columns)
        # The intercepts are eliminated exactly (a Schur complement), which leaves a small dense system.
        intercept_curvature, slope = (
            np.bincount(groups, curvature) + _INTERCEPT_PENALTY,
            np.bincount(groups, error) + _INTERCEPT_PENALTY * intercepts,
        )
        cross = np.zeros((size, len(intercept_curvature)))
        # Reduce one feature at a time, because NumPy would otherwise make a 64-bit copy of the whole table.
        cross[:, groups[starts]] = [np.add.reduceat(row, starts, dtype=float) for row in weighted_columns]
        hessian = weighted_columns @ columns.T + ridge - (cross / intercept_curvature) @ cross.T
        gradient = columns @ error.astype(columns.dtype) + ridge @ weights - cross @ (slope / intercept_curvature)
        step = _minimise_quadratic(hessian, hessian @ weights - gradient, non_negative) - weights
        shift = -(slope + step @ cross) / intercept_curvature
        for length in 0.5 ** np.arange(20):
            value, logits = loss(weights + length * step, intercepts + length * shift)
            if value <= best:
                break
        weights, intercepts, gain, best = weights + length * step, intercepts + length * shift, best - value, value
        if gain <= 1e-7 * abs(best):
            break
    return weights, intercepts


def _minimise_quadratic(hessian: Floats, b: Floats, non_negative: bool) -> Floats:
    """Minimise the quadratic w'Hw/2 - b'w, subject to w >= 0 if `non_negative` is set."""
    values, vectors = np.linalg.eigh(hessian)
    roots = np.sqrt(np.maximum(values, 1e-7 * max(values[-1], 1e-9)))
    if not non_negative:
        return np.asarray(vectors @ (vectors.T @ b / roots**2))
    from scipy.optimize import nnls

    return np.asarray(nnls(roots[:, None] * vectors.T, vectors.T @ b / roots, maxiter=50 * len(b))[0])
