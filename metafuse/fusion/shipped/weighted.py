"""Sums whose weights the user gives, or else an optimizer finds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import attrs
import numpy as np

from metafuse.arrays import Floats
from metafuse.errors import quoted, some, unknown
from metafuse.fusion.base import Normalizer, State
from metafuse.fusion.candidates import Candidates
from metafuse.fusion.shipped.normalizers import BordaPoints, Reciprocal
from metafuse.fusion.shipped.sums import CombSum, boosted, non_negative
from metafuse.parameters import ParameterError, param

if TYPE_CHECKING:
    from metafuse.fusion.training import Training

GivenWeights: TypeAlias = dict[str, float] | tuple[float, ...] | None


@attrs.frozen(kw_only=True)
class WeightedSum(CombSum):
    """The sum of the normalized scores, with given weights."""

    weights: GivenWeights = param(None, "By name, or a list in the order of the runs; if unset, they are learned")

    def needs_optimizer(self) -> bool:
        return self.weights is None

    def fit(self, training: "Training") -> State:
        if self.weights is not None and training.optimizer:
            raise ParameterError("weights", "give either weights or an optimizer, not both")
        return super().fit(training)

    def weights_for(self, training: "Training") -> Floats:
        return in_order(self.weights or (), training.names)


@attrs.frozen(kw_only=True)
class WeightedMnz(WeightedSum):
    """CombSUM times the sum of the weights of the runs that list the document (Wu and Crestani 2002)."""

    def terms(self, topic: Candidates) -> Floats:
        return np.asarray(topic.listed * non_negative(topic.values).sum(axis=1, keepdims=True))


@attrs.frozen(kw_only=True)
class Mixed(WeightedSum):
    """The weighted sum, times the root of the number of runs that list the document."""

    def terms(self, topic: Candidates) -> Floats:
        return boosted(topic, np.sqrt(topic.votes))


@attrs.frozen(kw_only=True)
class WeightedRrf(WeightedSum):
    """The weighted sum of 1 / (k + rank), as LangChain's EnsembleRetriever computes it."""

    k: float = param(60.0, "The larger, the less the top ranks stand out", ge=0)
    grid = Reciprocal.grid

    def own_normalizer(self) -> Normalizer:
        return Reciprocal(k=self.k)


@attrs.frozen(kw_only=True)
class WeightedBorda(WeightedSum):
    """The weighted sum of Borda points."""

    def own_normalizer(self) -> Normalizer:
        return BordaPoints()


def in_order(weights: dict[str, float] | tuple[float, ...], names: Sequence[str]) -> Floats:
    if isinstance(weights, dict):
        if missing := [name for name in names if name not in weights]:
            strange = [name for name in weights if name not in names]
            problem = (
                unknown("run", strange[0], names) if strange else f"there is none for {some(map(quoted, missing))}"
            )
            raise ParameterError("weights", problem)
        weights = tuple(weights[name] for name in names)
    if len(weights) != len(names) or not any(weights):
        raise ParameterError("weights", f"give one for each of the {len(names)} runs, not all of them zero")
    return np.array(weights)
