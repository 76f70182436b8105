"""Weights from regressing relevance on the runs' values."""

from typing import TYPE_CHECKING, ClassVar

import attrs
import numpy as np

from metafuse.arrays import Floats
from metafuse.fusion.base import Grid
from metafuse.fusion.shipped.examples import Examples
from metafuse.fusion.shipped.sums import CombSum
from metafuse.logistic import fit_logistic
from metafuse.parameters import param

if TYPE_CHECKING:
    from metafuse.fusion.training import Training


@attrs.frozen(kw_only=True)
class LeastSquares(CombSum):
    """Multiple linear regression of relevance on the values, the paper's MRFusion. Weights keep their signs."""

    uses_optimizer: ClassVar[bool] = False

    def weights_for(self, training: "Training") -> Floats:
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
        return weights if weights.any() else np.ones(size - 1)


@attrs.frozen(kw_only=True)
class Logistic(CombSum):
    """Regularised logistic regression of relevance on the values, with an intercept for each topic."""

    penalty: float = param(1.0, "Strength of the pull of the weights toward 0", ge=0)
    signed: bool = param(False, "Allow negative weights")
    uses_optimizer: ClassVar[bool] = False
    grid: ClassVar[Grid] = {"penalty": [0.1, 1, 10, 100, 1000]}

    def weights_for(self, training: "Training") -> Floats:
        examples = Examples.of(training, lambda topic, rows: topic.values[rows])
        scale = float(examples.features.std()) or 1.0
        weights, _ = fit_logistic(
            examples.features / scale,
            examples.relevant,
            self.penalty,
            groups=examples.topic,
            non_negative=not self.signed,
        )
        return weights / float(np.abs(weights).sum()) if weights.any() else np.ones(len(weights))
