"""Fusions that are a weighted sum. They share one `score` and one kernel, so any optimizer can weight them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

import attrs
import numpy as np

from metafuse.arrays import Floats
from metafuse.fusion.base import Fusion, Normalizer, State
from metafuse.fusion.candidates import Candidates
from metafuse.fusion.normalizers import Reciprocal
from metafuse.parameters import param

if TYPE_CHECKING:
    from metafuse.fusion.training import Training


@attrs.frozen(kw_only=True)
class CombSum(Fusion):
    """The sum of the normalized scores (Fox and Shaw 1994)."""

    uses_optimizer: ClassVar[bool] = True
    uses_chance: ClassVar[bool] = False

    def terms(self, topic: Candidates) -> Floats:
        """The documents-by-runs matrix that is weighted and summed."""
        return topic.values

    def fit(self, training: "Training") -> State:
        if training.optimizer is None:
            return weights_state(training.names, np.ones(len(training.names)))
        return weights_state(training.names, training.search_weights(self.terms))

    def score(self, state: State, topic: Candidates) -> Floats:
        return weighted_sum(self.terms(topic), [state["weights"][name] for name in topic.names])


@attrs.frozen(kw_only=True)
class Linear(CombSum):
    """A weighted sum of the normalized scores, with the weights found by an optimizer."""

    needs_optimizer: ClassVar[bool] = True


@attrs.frozen(kw_only=True)
class CombMnz(CombSum):
    """CombSUM times the number of runs that list the document."""

    def terms(self, topic: Candidates) -> Floats:
        return boosted(topic, topic.votes)


@attrs.frozen(kw_only=True)
class ReciprocalRankFusion(CombSum):
    """The sum of 1 / (k + rank) (Cormack, Clarke and Buettcher 2009)."""

    k: float = param(60.0, "The larger, the less the top ranks stand out", ge=0)

    def own_normalizer(self) -> Normalizer:
        return Reciprocal(k=self.k)


def boosted(topic: Candidates, factor: np.ndarray) -> Floats:
    """The values times a factor for each document.

    Negative values, as of z-scores, are first raised to start at 0: a factor meant as a reward would sink them.
    """
    values = topic.values
    return np.asarray((values - values.min(axis=0, initial=0)) * factor[:, None])


def weighted_sum(terms: Floats, weights: Sequence[float] | Floats) -> Floats:
    # Run by run and not through BLAS, so that equal rows get equal sums wherever they lie.
    total = np.zeros(len(terms))
    for weight, column in zip(weights, terms.T, strict=True):
        total += weight * column
    return total


def weights_state(names: Sequence[str], weights: Floats) -> State:
    return {"weights": dict(zip(names, weights.tolist(), strict=True))}
