"""Searching for the weights of a sum: terms go in, and weights come out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import attrs
import numpy as np

from metafuse.arrays import Floats
from metafuse.components.registry import Registry
from metafuse.fusion.normalizing import Candidates
from metafuse.measures.base import Measure
from metafuse.search.loop import Optimizer, Progress, SearchResult, optimize
from metafuse.search.spaces import SignedWeights, Simplex

if TYPE_CHECKING:  # importing numba takes a third of a second, so the kernel is loaded only when it is used
    from metafuse.fusion.kernel.scorer import PreparedTopic, Scorer

Layouts: TypeAlias = dict[object, dict[str, "PreparedTopic"]]
"""Topics that are already laid out for the kernel, by what their terms were made from and then by topic."""


@attrs.frozen(kw_only=True, eq=False)
class WeightSearch:
    """How weights are searched for. It holds no topics, so one of these can serve every fold of a fit."""

    measure: Measure
    depth: int
    optimizer: Optimizer | None
    evaluations: int
    signed: bool
    registry: Registry
    jobs: int = 1
    progress: Progress | None = None
    layouts: Layouts = attrs.Factory(dict)
    results: list[SearchResult] = attrs.Factory(list)
    """The result of every search so far."""

    def prepare(self, topic: Candidates, terms: Floats) -> "PreparedTopic":
        """Lay out a topic's documents-by-terms matrix for the kernel."""
        from metafuse.fusion.kernel.scorer import PreparedTopic

        return PreparedTopic.of(topic.pooled, terms, self.measure, self.depth)

    def scorer(self, topics: Sequence["PreparedTopic"], size: int) -> "Scorer":
        """The measure on these topics, as a function of the weights of their `size` terms."""
        from metafuse.fusion.kernel.scorer import Scorer

        return Scorer(topics, size, self.measure, self.depth, self.jobs)

    def best_weights(
        self, topics: Sequence["PreparedTopic"], size: int, rng: np.random.Generator, start: Floats | None = None
    ) -> Floats:
        result = optimize(
            self.scorer(topics, size),
            (SignedWeights if self.signed else Simplex)(size),
            self.optimizer,
            evaluations=self.evaluations,
            seed=rng,
            start=start,
            progress=self.progress,
            registry=self.registry,
        )
        self.results.append(result)
        return result.best

    def report(self, done: float = 0) -> None:
        """Report the share of a long fit that is done, if it is known. The user may cancel the fit here."""
        if self.progress:
            self.progress(round(done * self.evaluations), None)
