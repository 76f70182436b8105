"""The cascade user model, which determines the exposure that documents get and their target exposure."""

import functools

import attrs
import numpy as np

from metafuse.arrays import Floats, Ints
from metafuse.components.parameters import param


@attrs.frozen(kw_only=True)
class Cascade:
    """A user goes on to the next document with probability `patience`, unless a relevant document stops them."""

    patience: float = param(0.5, "The probability that a user goes on to the next document", ge=0, le=1)
    stop: float = param(0.5, "The probability that a user stops at a relevant document", ge=0, le=1)

    def passing(self, relevance: Floats) -> Floats:
        """The probability that a user continues past a document, given the probability that it is relevant."""
        return self.patience * (1 - self.stop * relevance)

    def along(self, relevance: Floats) -> Floats:
        """The exposure at each rank of some rankings, given the relevance at each rank."""
        exposure = np.ones(relevance.shape)
        np.cumprod(self.passing(relevance[..., :-1]), axis=-1, out=exposure[..., 1:])
        return exposure

    def target(self, labels: Ints) -> Floats:
        """Each document's target: its mean exposure when documents are sorted by label and ties are shuffled."""
        labels = np.maximum(labels, 0)
        ideal = np.sort(labels)[::-1]
        tiers, tier = np.unique(ideal, return_inverse=True)
        means = np.bincount(tier, self.along((ideal > 0).astype(float))) / np.bincount(tier)
        return np.asarray(means[np.searchsorted(tiers, labels)])

    def expected_targets(self, relevance: Floats, present: np.ndarray) -> tuple[Floats, Floats]:
        """Each document's expected target if it is relevant, and if it is not. A row is a query.

        With s relevant documents among the others, the first is the mean of x^s for x from c to 1, where c is the
        probability of passing a relevant document. Its expectation is therefore the mean of the probability generating
        function of s over that range. The second has the same form, and quadrature gives both in linear time.
        """
        nodes, weights = _quadrature()
        probability, c = relevance[..., None], self.patience * (1 - self.stop)
        x, y = c + (1 - c) * nodes, self.patience + (1 - self.patience) * nodes

        def mean_over_others(factors: Floats) -> Floats:
            factors = np.where(present[..., None], np.maximum(factors, 1e-12), 1)
            return np.asarray((factors.prod(axis=1, keepdims=True) / factors * weights).sum(axis=-1))

        return mean_over_others(1 - probability + probability * x), mean_over_others(
            probability * c + (1 - probability) * y
        )


@functools.cache
def _quadrature() -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(32)
    return (nodes + 1) / 2, weights / 2
