"""What a fusion is."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np

from metafuse.arrays import Floats
from metafuse.fusion.normalizing import Candidates, Grid, Normalizer, State

if TYPE_CHECKING:  # serving a model must not load the readers
    from metafuse.fusion.training_topics import Training


@attrs.frozen(kw_only=True)
class Fusion:
    """Turns the runs' values into one score for each document. A subclass defines `score`."""

    uses_optimizer: ClassVar[bool] = False
    """Whether the user may name an optimizer for it."""
    uses_budget: ClassVar[bool] = False
    """Whether it searches even when no optimizer is named, so that `evaluations` applies."""
    is_stochastic: ClassVar[bool] = True
    """False promises that only an optimizer depends on the seed, so a study need not repeat the fit."""
    grid: ClassVar[Grid] = {}

    def needs_optimizer(self) -> bool:
        """Whether it gets the default optimizer when none is named."""
        return False

    def own_normalizer(self) -> Normalizer | None:
        """The normalizer that is part of this fusion, if the choice is not the user's."""
        return None

    def limitation(self) -> str | None:
        """A warning, if this machine keeps the fusion from learning as it should."""
        return None

    def fit(self, training: "Training") -> State:
        return {}

    def score(self, state: State, topic: Candidates) -> Floats:
        """A finite score for each document, higher for a better one."""
        raise NotImplementedError

    def run_weights(self, state: State) -> dict[str, float] | None:
        """Each run's weight, if the fusion has weights."""
        return None

    def summary(self, state: State) -> dict[str, Any]:
        """What a fusion that makes choices says of them: `choice` in words, and each run's `influence`."""
        return {}


@attrs.frozen(kw_only=True)
class LinearFusion(Fusion):
    """A weighted sum with one term for each run. A subclass defines `terms`, and any optimizer can find the weights."""

    uses_optimizer: ClassVar[bool] = True
    is_stochastic: ClassVar[bool] = False

    def needs_optimizer(self) -> bool:
        return True

    def terms(self, topic: Candidates) -> Floats:
        """The documents-by-runs matrix whose columns are weighted and summed."""
        return topic.values

    def weights_for(self, training: "Training") -> Floats:
        """The weights when no optimizer searches for them."""
        return np.ones(len(training.names))

    def fit(self, training: "Training") -> State:
        if training.search.optimizer:
            weights = training.search.best_weights(training.prepared(self), len(training.names), training.rng)
        else:
            weights = self.weights_for(training)
        return {"weights": dict(zip(training.names, weights.tolist(), strict=True))}

    def score(self, state: State, topic: Candidates) -> Floats:
        return weighted_sum(self.terms(topic), [state["weights"][name] for name in topic.names])

    def run_weights(self, state: State) -> dict[str, float]:
        return dict(state["weights"])


def weighted_sum(terms: Floats, weights: Sequence[float] | Floats) -> Floats:
    # Run by run and not through BLAS, so that equal rows get equal sums wherever they lie.
    total = np.zeros(len(terms))
    for weight, column in zip(weights, terms.T, strict=True):
        total += weight * column
    return total
