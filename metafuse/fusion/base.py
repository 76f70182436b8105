"""The base classes of fusions: `Fusion` for any scoring rule, and `LinearFusion` for weighted sums."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np

from metafuse.arrays import Floats
from metafuse.fusion.normalizing import Candidates, Normalizer, State, are_stackable, stackable

if TYPE_CHECKING:  # serving a model must not load the readers
    from metafuse.data.pool import Pool
    from metafuse.fusion.training_topics import Training

_FEW_DOCUMENTS = 1000


@attrs.frozen(kw_only=True)
class Fusion:
    """Combines the runs' normalized scores into one score for each document.

    A subclass defines `score`, and also `fit` if it learns from judgments. Declare its parameters with `param`.

    Attributes:
        uses_optimizer: Whether the user may choose an optimizer for this fusion.
        uses_budget: Whether the fusion searches even when no optimizer is chosen, so that `evaluations` applies.
        is_stochastic: Set this to False if nothing but the optimizer depends on the seed. A study then need not repeat
            the fit for each seed.

    Example:
        >>> import metafuse as mf
        >>> class Highest(mf.Fusion):
        ...     def score(self, state, topic):
        ...         return topic.values.max(axis=1)
        >>> runs = {"bm25": {"q1": {"a": 9.0, "b": 7.0, "c": 1.0}}, "dense": {"q1": {"a": 0.9, "c": 0.2}}}
        >>> mf.fuse(runs, Highest()).to_dict()
        {'q1': {'a': 1.0, 'b': 0.75, 'c': 0.0}}
    """

    uses_optimizer: ClassVar[bool] = False
    uses_budget: ClassVar[bool] = False
    is_stochastic: ClassVar[bool] = True

    def needs_optimizer(self) -> bool:
        """Return whether this fusion gets the default optimizer when the user chooses none."""
        return False

    def own_normalizer(self) -> Normalizer | None:
        """Return the normalizer that this fusion always uses, or None to let the user choose."""
        return None

    def limitation(self, pool: "Pool") -> str | None:
        """Return a warning if something on this machine, such as a missing library, limits learning from `pool`."""
        return None

    def fit(self, training: "Training") -> State:
        """Learn from the training topics. By default, nothing is learned.

        Args:
            training: The training topics and their judgments.

        Returns:
            The learned state, which is saved in the model and passed to `score`. JSON must be able to hold it.
        """
        return {}

    def score(self, state: State, topic: Candidates) -> Floats:
        """Score the documents of one topic.

        Args:
            state: What `fit` returned.
            topic: The topic's documents, with their normalized scores in each run.

        Returns:
            One finite score for each document. Higher is better.
        """
        raise NotImplementedError

    def run_weights(self, state: State) -> dict[str, float] | None:
        """Return each run's weight in the learned `state`, or None if the fusion has no weights."""
        return None

    def summary(self, state: State) -> dict[str, Any]:
        """Describe what the fusion chose in training, given its learned `state`.

        Returns:
            A dict that may have the keys `choice`, a sentence for the user, and `influence`, a number for each run.
        """
        return {}


@attrs.frozen(kw_only=True)
class LinearFusion(Fusion):
    """A weighted sum with one term for each run, whose weights any optimizer can find.

    A subclass defines `terms`, which by default are the normalised scores. Fitting and scoring are
    inherited.

    Example:
        >>> import metafuse as mf
        >>> class Squares(mf.LinearFusion):
        ...     def terms(self, topic):
        ...         return topic.values**2
        >>> qrels, runs = mf.simulate(topics=20, runs=3, depth=50)
        >>> model = mf.train(qrels, runs, fusion=Squares(), evaluations=100)
        >>> round(sum(model.weights.values()), 6)
        1.0
    """

    uses_optimizer: ClassVar[bool] = True
    is_stochastic: ClassVar[bool] = False

    def needs_optimizer(self) -> bool:
        return True

    @stackable
    def terms(self, topic: Candidates) -> Floats:
        """Return the matrix to weight and sum, with a row for each document of `topic` and a column for each run."""
        return topic.values

    def weights_for(self, training: "Training") -> Floats:
        """Return the weights to use when there is no optimizer, in the order of `training.names`."""
        return np.ones(len(training.names))

    def fit(self, training: "Training") -> State:
        if training.search.optimizer:
            weights = training.search.best_weights(training.prepared(self), len(training.names), training.rng)
        else:
            weights = self.weights_for(training)
        return {"weights": dict(zip(training.names, weights.tolist(), strict=True))}

    @stackable
    def score(self, state: State, topic: Candidates) -> Floats:
        return weighted_sum(np.asarray(self.terms(topic), float), [state["weights"][name] for name in topic.names])

    def run_weights(self, state: State) -> dict[str, float]:
        return dict(state["weights"])


def is_plain_sum(fusion: Fusion) -> bool:
    """Return whether the fusion's score is the weighted sum of the normalized scores, with no other terms."""
    kind = type(fusion)
    return issubclass(kind, LinearFusion) and kind.score is LinearFusion.score and kind.terms is LinearFusion.terms


def takes_stacks(fusion: Fusion) -> bool:
    return are_stackable(fusion.score) and (not isinstance(fusion, LinearFusion) or are_stackable(fusion.terms))


def weighted_sum(terms: Floats, weights: Sequence[float] | Floats) -> Floats:
    # Add one run at a time. A BLAS product could give equal rows different sums, depending on their positions.
    if 1 < len(terms) < _FEW_DOCUMENTS and len(weights) == terms.shape[1]:  # the same additions, in fewer calls
        return np.asarray(np.multiply(terms.T, np.array(weights)[:, None], order="C").sum(axis=0, initial=0))
    total = np.zeros(len(terms))
    for weight, column in zip(weights, terms.T, strict=True):
        total += weight * column
    return total
