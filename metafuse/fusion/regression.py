"""Weights from regressing relevance on the runs' values."""

from typing import TYPE_CHECKING, ClassVar

import attrs
import numpy as np

from metafuse.fusion.base import State
from metafuse.fusion.sums import CombSum, weights_state

if TYPE_CHECKING:
    from metafuse.fusion.training import Training


@attrs.frozen(kw_only=True)
class LeastSquares(CombSum):
    """Multiple linear regression of relevance on the values, the paper's MRFusion. Weights keep their signs."""

    uses_optimizer: ClassVar[bool] = False

    def fit(self, training: "Training") -> State:
        size = len(training.names) + 1
        products, sums, rows = np.zeros((size, size)), np.zeros(size), 0
        for topic in training.topics():
            table = np.vstack([topic.values.T, training.relevant(topic)])
            products += table @ table.T
            sums += table.sum(axis=1)
            rows += len(topic)
        # Centring stands in for the intercept. Near-duplicate runs make the system singular, hence lstsq.
        covariance = products - np.outer(sums, sums) / max(rows, 1)
        weights = np.linalg.lstsq(covariance[:-1, :-1], covariance[:-1, -1], rcond=1e-12)[0]
        return weights_state(training.names, weights if weights.any() else np.ones(size - 1))
