"""Fusions that are not weighted sums: the minimum, maximum and median of the values, and majority voting."""

from typing import TYPE_CHECKING, ClassVar

import attrs
import numpy as np

from metafuse.arrays import Floats, Ints
from metafuse.components.parameters import param
from metafuse.fusion.base import Fusion, weighted_sum
from metafuse.fusion.methods.normalizers import BordaPoints
from metafuse.fusion.methods.sums import GivenWeights, in_order
from metafuse.fusion.normalizing import Candidates, Normalizer, State

if TYPE_CHECKING:
    from metafuse.fusion.training_topics import Training


@attrs.frozen(kw_only=True)
class _Deterministic(Fusion):
    is_stochastic: ClassVar[bool] = False


@attrs.frozen(kw_only=True)
class CombMin(_Deterministic):
    """The lowest value among the runs that list the document."""

    def score(self, state: State, topic: Candidates) -> Floats:
        return np.asarray(np.where(topic.listed, topic.values, np.inf).min(axis=1))


@attrs.frozen(kw_only=True)
class CombMax(_Deterministic):
    """The highest value among the runs that list the document."""

    def score(self, state: State, topic: Candidates) -> Floats:
        return np.asarray(np.where(topic.listed, topic.values, -np.inf).max(axis=1))


@attrs.frozen(kw_only=True)
class CombMed(_Deterministic):
    """The median value among the runs that list the document."""

    def score(self, state: State, topic: Candidates) -> Floats:
        ordered = np.sort(np.where(topic.listed, topic.values, np.inf), axis=1)
        votes = topic.votes
        rows = np.arange(len(topic))
        return np.asarray(ordered[rows, (votes - 1) // 2] / 2 + ordered[rows, votes // 2] / 2)


@attrs.frozen(kw_only=True)
class Condorcet(_Deterministic):
    """Order the documents so that a majority of the runs prefers each to the next (Montague and Aslam 2002).

    Majority preferences can form cycles, so many orders may qualify. To make the result deterministic, quicksort starts
    from the Borda order, which also breaks tied votes. A run that lists neither document abstains.
    """

    def own_normalizer(self) -> Normalizer:
        return BordaPoints()

    def fit(self, training: "Training") -> State:
        return {"weights": dict.fromkeys(training.names, 1.0)}

    def run_weights(self, state: State) -> dict[str, float]:
        return dict(state["weights"])

    def score(self, state: State, topic: Candidates) -> Floats:
        weights, scores = np.array([state["weights"][name] for name in topic.names], float), np.empty(len(topic))
        by_borda = np.argsort(-weighted_sum(topic.values, weights), kind="stable")
        scores[by_borda[_by_majority(topic.values[by_borda], weights)]] = np.arange(len(topic), 0, -1)
        return scores


@attrs.frozen(kw_only=True)
class WeightedCondorcet(Condorcet):
    """Condorcet with weighted votes."""

    weights: GivenWeights = param(
        None, "The weights, by run name or as a list in run order; each run's training score if unset"
    )

    def fit(self, training: "Training") -> State:
        weights = training.run_scores() + 1e-9 if self.weights is None else in_order(self.weights, training.names)
        return {"weights": dict(zip(training.names, weights.tolist(), strict=True))}


def _by_majority(points: Floats, weights: Floats) -> Ints:
    """Quicksort the rows by weighted majority vote, splitting all the partitions of one level at once."""
    order, starts = np.arange(len(points)), np.zeros(1, int)
    tolerance = 1e-12 * np.abs(weights).sum()
    while len(starts) < len(points):
        sizes = np.diff(starts, append=len(points))
        pivot = np.repeat(order[starts + sizes // 2], sizes)
        margin = (np.sign(points[order] - points[pivot]) * weights).sum(axis=1)
        side = np.where(np.abs(margin) > tolerance, -np.sign(margin), np.sign(order - pivot))
        keys = 3 * np.repeat(starts, sizes) + side
        moved = np.argsort(keys, kind="stable")
        order, starts = order[moved], np.flatnonzero(np.diff(keys[moved], prepend=-2))
    return order
