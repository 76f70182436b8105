"""The training topics that a fusion's `fit` receives. Held-out topics are never among them."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

import attrs
import numpy as np

from metafuse.arrays import Flags, Floats
from metafuse.components.parameters import values_of
from metafuse.data.pool import Pool
from metafuse.errors import InputError, PluginError
from metafuse.fusion.normalizing import Candidates, Example, Normalizer, State, learns
from metafuse.fusion.weight_search import WeightSearch
from metafuse.measures.base import relevance_level
from metafuse.measures.evaluation import run_scores

if TYPE_CHECKING:
    from metafuse.fusion.kernel.scorer import PreparedTopic


class HasTerms(Protocol):
    def terms(self, topic: Candidates) -> Floats: ...


@attrs.frozen(eq=False, slots=False)
class Training:
    """The training topics, as `Fusion.fit` receives them. metafuse creates this object.

    Attributes:
        normalizer: The normalizer that gives each topic's `values`.
        search: The measure, depth, optimizer and budget, with methods to search for weights.
        seed: The seed of `rng`.

    Example:
        >>> import metafuse as mf
        >>> class BestRun(mf.Fusion):
        ...     def fit(self, training):
        ...         return {"best": training.names[training.run_scores().argmax()]}
        ...
        ...     def score(self, state, topic):
        ...         return topic.values[:, topic.names.index(state["best"])]
        >>> qrels, runs = mf.simulate(topics=20, runs=3, depth=50)
        >>> mf.train(qrels, runs, fusion=BestRun()).state
        {'best': 'sim2'}
    """

    _pool: Pool
    normalizer: Normalizer
    search: WeightSearch
    seed: int | Sequence[int] = 0
    _level: float | None = None

    @property
    def names(self) -> Sequence[str]:
        """The names of the runs, in the order of the columns of a topic's matrices."""
        return self._pool.names

    @property
    def pool(self) -> Pool:
        """The aligned runs and their judgments. Using it raises `InputError` if no judgments were given."""
        if not self._pool.judged:
            raise InputError(
                "this method learns from relevance judgments; make a model with `metafuse train`, and fuse with --model"
            )
        return self._pool

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        """The only source of randomness that a fusion should use."""
        return np.random.default_rng(self.seed)

    @functools.cached_property
    def level(self) -> float:
        """The lowest label that counts as relevant."""
        return relevance_level(self.search.measure, self.pool.topics) if self._level is None else self._level

    @functools.cached_property
    def fitted(self) -> dict[str, State]:
        """What the normalizer learned for each run."""
        if not learns(self.normalizer):
            return {}
        level = self.level
        totals = [int((topic.judgments >= level).sum()) for topic in self.pool.topics]

        def examples(run: int) -> list[Example]:
            pairs = zip(self.pool.topics, totals, strict=True)
            return [Example(each.scores[run], each.labels[each.rows[run]] >= level, total) for each, total in pairs]

        return {name: self.normalizer.fit(examples(run)) for run, name in enumerate(self.names)}

    def topics(self) -> Iterator[Candidates]:
        """Yield each training topic in the form that `Fusion.score` receives."""
        return (Candidates(self.names, topic, self.normalizer, self.fitted) for topic in self.pool.topics)

    def stacks(self) -> Iterator[Candidates]:
        """Like `topics`, but with many short topics joined in one object, which the built-in fusions can take."""
        stacks = self.pool.topics.stacks
        return (Candidates(self.names, each.joined, self.normalizer, self.fitted, each) for each in stacks)

    def relevant(self, topic: Candidates) -> Flags:
        """Return whether each document of the training `topic` is relevant."""
        return topic.pooled.labels >= self.level

    def run_scores(self) -> Floats:
        """Return each run's own score on the training measure, in the order of `names`."""
        return run_scores(self.pool, self.search.measure, self.search.depth)

    def of_topics(self, topics: Iterable[str]) -> "Training":
        """Return a copy with only these topics and the same `level`, for example to make an inner fold."""
        return attrs.evolve(self, pool=self.pool.of_topics(topics), level=self.level)

    def prepared(self, fusion: HasTerms) -> list["PreparedTopic"]:
        """Lay out the fusion's terms for the kernel, topic by topic. Folds share the layouts where they can."""
        # Two classes may have the same name, so the cache key holds the classes themselves.
        made_from = [(type(each), repr(values_of(each))) for each in (fusion, self.normalizer, self.search.measure)]
        key = *made_from, self.names, self.search.depth, self.search.window
        # With a fitted normalizer, a topic's terms depend on the other training topics, so they are not cached.
        known = {} if self.fitted else self.search.layouts.setdefault(key, {})
        for topic in (each for each in self.topics() if each.pooled.id not in known):
            terms, shape = np.asarray(fusion.terms(topic), float), (len(topic), len(self.names))
            if terms.shape != shape or not np.isfinite(terms).all():
                found = "NaN or infinity" if terms.shape == shape else f"shape {terms.shape}, not {shape}"
                raise PluginError(
                    f"the fusion {self.search.registry.name_of(fusion)!r} must give a finite term for each document "
                    f"and run, but its terms have {found}"
                )
            known[topic.pooled.id] = self.search.prepare(topic, terms)
        return [known[topic] for topic in self.pool.topic_ids]
