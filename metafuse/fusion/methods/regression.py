"""Fusions that find their weights by linear or logistic regression, and the table of training examples."""

import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, ClassVar

import attrs
import numpy as np

from metafuse.arrays import Flags, Floats, Ints, bounds_of, owners_in, places_in
from metafuse.components.parameters import param
from metafuse.errors import InputError
from metafuse.fusion.methods.normalizers import reciprocal_ranks
from metafuse.fusion.methods.sums import CombSum
from metafuse.fusion.normalizing import Candidates
from metafuse.logistic import fit_logistic
from metafuse.search.variables import Choice

if TYPE_CHECKING:
    from metafuse.fusion.training_topics import Training

TOP = 1000


@attrs.frozen(eq=False)
class Examples:
    """Training documents as one table, with each row's features, relevance, label and topic number."""

    features: Floats
    relevant: Flags
    label: Floats
    topic: Ints

    @classmethod
    def of(cls, training: "Training", features: Callable[[Candidates, Ints], Floats], top: int = TOP) -> "Examples":
        """Collect each topic's `top` documents, as ranked by reciprocal rank fusion.

        Deeper documents have little effect on the result, but would take most of the time.
        """

        def answerable() -> Iterator[tuple[Candidates, Flags, Ints]]:
            for topic in training.stacks():
                if (relevant := training.relevant(topic)).any():
                    yield topic, relevant, topic.stack.bounds if topic.stack else np.array([0, len(topic)])

        sizes = [
            np.diff(bounds)[np.unique(owners_in(bounds)[relevant])].clip(max=top)
            for _, relevant, bounds in answerable()
        ]
        if not sizes:
            raise InputError("no run lists a relevant document for any training topic")
        edges = bounds_of([each.sum() for each in sizes])
        table, label = np.empty((0, 0), np.float32), np.zeros(edges[-1], np.float32)
        for (topic, relevant, bounds), (start, end) in zip(answerable(), itertools.pairwise(edges), strict=True):
            owner, place = owners_in(bounds), places_in(bounds)
            order = np.lexsort((-reciprocal_ranks(topic, 60).sum(axis=1), owner))
            found, near = (
                np.bincount(owner, each, len(bounds) - 1) for each in (relevant, relevant[order] & (place < top))
            )
            for at in np.flatnonzero((found > 0) & (near == 0)):  # all relevant documents are below the top
                order[bounds[at] + top - 1] = bounds[at] + relevant[bounds[at] :].argmax()
            rows = order[(place < top) & (found > 0)[owner]]
            part, labels = features(topic, rows), topic.pooled.labels[rows]
            if not start:
                # Fill the table in place, in the column order that regression reads. A copy would take hundreds of
                # megabytes.
                table = np.empty((len(label), part.shape[1]), np.float32, order="F")
            table[start:end] = part
            label[start:end] = np.where(relevant[rows], np.where(labels > 0, labels, 1), 0)
        return cls(table, label > 0, label, owners_in(bounds_of(np.concatenate(sizes))))

    def of_topics(self, chosen: Flags) -> "Examples":
        """Return the rows of the topics that are marked in `chosen`, which are numbered anew."""
        kept = self._only(chosen[self.topic])
        return attrs.evolve(kept, topic=(chosen.cumsum() - 1)[kept.topic])

    def top(self, count: int) -> "Examples":
        """Return the first `count` rows of each topic."""
        return self._only(places_in(bounds_of(np.bincount(self.topic))) < count)

    def _only(self, rows: Flags) -> "Examples":
        if rows.all():
            return self
        return Examples(
            self.features.T.compress(rows, axis=1).T, self.relevant[rows], self.label[rows], self.topic[rows]
        )


@attrs.frozen(kw_only=True)
class LeastSquares(CombSum):
    """Multiple linear regression of relevance on the values (the paper's MRFusion). Weights may be negative."""

    uses_optimizer: ClassVar[bool] = False

    def weights_for(self, training: "Training") -> Floats:
        size = len(training.names) + 1
        products, sums, rows = np.zeros((size, size)), np.zeros(size), 0
        for topic in training.topics():
            table = np.vstack([topic.values.T, training.relevant(topic)])
            products += table @ table.T
            sums += table.sum(axis=1)
            rows += len(topic)
        # Centring replaces the intercept. lstsq is needed because near-duplicate runs make the equations singular.
        covariance = products - np.outer(sums, sums) / max(rows, 1)
        weights = np.linalg.lstsq(covariance[:-1, :-1], covariance[:-1, -1], rcond=1e-12)[0]
        return weights if weights.any() else np.ones(size - 1)


@attrs.frozen(kw_only=True)
class Logistic(CombSum):
    """Regularised logistic regression of relevance on the values, with an intercept for each topic."""

    penalty: float = param(
        1.0, "Strength of the L2 penalty, which shrinks the weights toward 0", ge=0, tune=Choice(0.1, 1, 10, 100, 1000)
    )
    signed: bool = param(False, "Allow negative weights")
    uses_optimizer: ClassVar[bool] = False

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
