"""Choosing a few runs that keep most of the gain, since every system costs money to serve."""

import numpy as np

from metafuse.fusion.training import Training

_SHARES = np.array([0.1, 0.2, 0.35, 0.5])
_NUDGES = (0.6, 1.6)


def few_runs(training: Training, most: int) -> list[str]:
    """Greedily add the run that, at its best share, most improves the weighted sum; then re-balance the chosen."""
    score, alone = training.scorer(), np.eye(len(training.names))
    weights = alone[training.member_figures().argmax()]
    while np.count_nonzero(weights) < most:
        blends = (1 - _SHARES[:, None, None]) * weights + _SHARES[:, None, None] * alone[weights == 0]
        rows = blends.reshape(-1, len(alone))
        weights = rows[score(rows).argmax()]
        for _ in range(3):
            rows = np.vstack([weights, *(weights * nudge ** alone[weights > 0] for nudge in _NUDGES)])
            weights = rows[score(rows).argmax()]
            weights = weights / weights.sum()
    return [name for name, weight in zip(training.names, weights, strict=True) if weight]
