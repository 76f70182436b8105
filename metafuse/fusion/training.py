"""What a fusion may learn from: the training topics, and nothing else."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias

import attrs
import numpy as np

from metafuse.arrays import Flags, Floats
from metafuse.data.lists import Lists
from metafuse.data.pool import Pool
from metafuse.errors import InputError, PluginError
from metafuse.fusion.base import Example, Normalizer, State, learns
from metafuse.fusion.candidates import Candidates
from metafuse.fusion.evaluation import member_figures
from metafuse.fusion.method import Method
from metafuse.parameters import values_of
from metafuse.search.loop import SearchResult, optimize
from metafuse.search.protocol import Optimizer, Progress
from metafuse.search.spaces import SignedWeights, Simplex

if TYPE_CHECKING:
    from metafuse.fusion.kernel.scorer import PreparedTopic, Scorer

Terms: TypeAlias = Callable[[Candidates], Floats]
Layouts: TypeAlias = dict[object, dict[str, "PreparedTopic"]]


@attrs.define(eq=False, slots=False)
class Training:
    pool: Pool
    method: Method
    seed: int | Sequence[int] = 0
    jobs: int = 1
    progress: Progress | None = None
    layouts: Layouts = attrs.Factory(dict)
    """Trainings on the same runs may share this, so that each topic is laid out once."""
    searches: list[SearchResult] = attrs.Factory(list)

    @property
    def names(self) -> Sequence[str]:
        return self.pool.names

    @property
    def optimizer(self) -> Optimizer | None:
        return self.method.optimizer

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @functools.cached_property
    def fitted(self) -> dict[str, State]:
        """The state of the method's normalizer for each run."""
        return self.fit_normalizer(self.method.normalizer)

    def topics(self) -> Iterator[Candidates]:
        return map(self._candidates, self.judged_pool().lists)

    def relevant(self, topic: Candidates) -> Flags:
        return topic.lists.labels >= self.method.measure.rel

    def report(self, done: float = 0) -> None:
        """Tell the share of a long fit that is done, if it is known, and give a cancellation its chance."""
        if self.progress:
            self.progress(round(done * self.method.evaluations), None)

    def member_figures(self) -> Floats:
        """The method's measure for each run on its own."""
        return member_figures(self.judged_pool(), self.method.measure, self.method.depth)

    def of_topics(self, topics: Iterable[str]) -> "Training":
        """The same on fewer topics, as for an inner split."""
        return attrs.evolve(self, pool=self.pool.of_topics(topics))

    def fit_normalizer(self, normalizer: Normalizer) -> dict[str, State]:
        if not learns(normalizer):
            return {}
        level, topics = self.method.measure.rel, self.judged_pool().lists
        totals = [int((lists.judgments >= level).sum()) for lists in topics]
        return {
            name: normalizer.fit(
                [
                    Example(lists.scores[run], lists.labels[lists.rows[run]] >= level, total)
                    for lists, total in zip(topics, totals, strict=True)
                ]
            )
            for run, name in enumerate(self.names)
        }

    def prepared(self, terms: Terms | None = None) -> list["PreparedTopic"]:
        """Each topic's matrix of terms, laid out for the kernel. By default they are the fusion's own."""
        from metafuse.fusion.kernel.scorer import PreparedTopic  # importing numba takes a third of a second

        method = self.method
        own = getattr(method.fusion, "terms", lambda topic: topic.values)
        terms = terms or own
        # With a fitted normalizer, a topic's layout depends on the other training topics too.
        reusable = not self.fitted and terms == own
        # Two classes may have one name, and so the key holds the classes themselves.
        key = (
            *((type(each), repr(values_of(each))) for each in (method.fusion, method.normalizer, method.measure)),
            method.depth,
        )
        known = self.layouts.setdefault(key, {}) if reusable else {}
        for lists in self.judged_pool().lists:
            if lists.topic not in known:
                matrix, shape = np.asarray(terms(self._candidates(lists)), float), (len(lists), len(self.names))
                if matrix.shape != shape or not np.isfinite(matrix).all():
                    found = "NaN or infinity" if matrix.shape == shape else f"shape {matrix.shape}, not {shape}"
                    raise PluginError(
                        f"the fusion {method.registry.name_of(method.fusion)!r} must give a finite term for each "
                        f"document and run, but its terms have {found}"
                    )
                known[lists.topic] = PreparedTopic.of(lists, matrix, method.measure, method.depth)
        return [known[topic] for topic in self.pool.topics]

    def scorer(self, terms: Terms | None = None) -> "Scorer":
        """The method's measure on the training topics, as a function of the weights of the terms."""
        from metafuse.fusion.kernel.scorer import Scorer

        return Scorer(self.prepared(terms), len(self.names), self.method.measure, self.method.depth, self.jobs)

    def warm_up(self) -> None:
        """Load the kernel and lay out the topics that later trainings share, so that the first is timed as they are."""
        method = self.method
        if self.optimizer or method.fusion.uses_budget:
            from metafuse.fusion.kernel.scorer import load_kernel

            load_kernel(getattr(self.optimizer, "population", None) or 32)
        if self.optimizer and not (learns(method.normalizer) or method.tune or method.max_runs):
            self.prepared()

    def search_weights(self, terms: Terms | None = None) -> Floats:
        """The weights of the terms that the method's optimizer finds."""
        method = self.method
        result = optimize(
            self.scorer(terms),
            (SignedWeights if method.signed else Simplex)(len(self.names)),
            method.optimizer,
            evaluations=method.evaluations,
            seed=self.rng,
            progress=self.progress,
            registry=method.registry,
        )
        self.searches.append(result)
        return result.best

    def _candidates(self, lists: Lists) -> Candidates:
        return Candidates(self.names, lists, self.method.normalizer, self.fitted)

    def judged_pool(self) -> Pool:
        if not self.pool.judged:
            raise InputError(
                "this method learns from relevance judgments; make a model with `metafuse train`, and fuse with --model"
            )
        return self.pool
