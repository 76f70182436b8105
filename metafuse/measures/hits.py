"""The input of every measure: the ranks and labels of the documents that it tracks, and the topics' judgments."""

import functools
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from metafuse.arrays import Flags, Floats, Ints, bounds_of, places_in


@attrs.frozen(eq=False, slots=False)
class Judgments:
    """The labels of several topics. Topic i has `labels[bounds[i]:bounds[i + 1]]`, highest first."""

    labels: Floats
    bounds: Ints
    _known: dict[object, Floats] = attrs.field(factory=dict, init=False)

    @classmethod
    def of(cls, topics: Sequence[Floats]) -> "Judgments":
        return cls(np.concatenate(topics), bounds_of([len(labels) for labels in topics]))

    def at_least(self, level: float) -> Floats:
        """Count each topic's labels that are at least `level`, and return the counts as a column."""
        return self.remembered(level, lambda: _reduce(np.add, self.labels[:, None] >= level, self.bounds))

    def ideal(self, cutoff: int | None) -> "Hits":
        """Return the best possible ranking of each topic, cut at `cutoff`."""
        sizes = np.diff(self.bounds)
        rank = _positions(self.bounds)
        return Hits(rank, self.labels[:, None], self.bounds, sizes[:, None].astype(float), self).cut(cutoff)

    def remembered(self, key: object, compute: Callable[[], Floats]) -> Floats:
        """Cache `compute()` under `key`, for a value that depends on the judgments but not on the ranking."""
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]


@attrs.frozen(eq=False, slots=False)
class Hits:
    """Where the documents that a measure tracks were ranked, as `Measure.per_topic` receives it.

    A hit is a tracked document, which usually means a relevant one. Arrays have a row for each hit, topic by topic and
    best first, and a column for each ranking being scored. `total` and `best` reduce them to a row for each topic.

    Attributes:
        rank: Each hit's rank, counted from 1. It is infinite for a document that is not retrieved, so that a term such
            as `1 / rank` becomes 0.
        label: Each hit's label.
        bounds: The rows of topic i are those from `bounds[i]` up to `bounds[i + 1]`.
        length: The length of each topic's ranking.
        judgments: All the labels of each topic, including those of documents that are not retrieved.

    Example:
        >>> import metafuse as mf
        >>> class SumOfReciprocalRanks(mf.Measure):
        ...     def per_topic(self, hits):
        ...         return hits.total(1 / hits.rank)
        >>> mf.evaluate({"q1": {"a": 1, "b": 1}}, {"q1": {"a": 3.0, "b": 2.0, "c": 1.0}}, SumOfReciprocalRanks())
        {'SumOfReciprocalRanks': 1.5}
    """

    rank: Floats
    label: Floats
    bounds: Ints
    length: Floats
    judgments: Judgments
    _kept: Flags | None = None

    @functools.cached_property
    def position(self) -> Floats:
        """Each hit's position among its topic's hits: 1 for the first, 2 for the second, and so on."""
        if self._kept is None:
            return _positions(self.bounds)
        running = np.zeros((len(self.rank) + 1, self.rank.shape[1]))
        np.cumsum(self._kept, axis=0, out=running[1:])
        return running[1:] - self.spread(running[self.bounds[:-1]])

    @property
    def found(self) -> Flags:
        """Whether each hit is retrieved, which means that its rank is finite."""
        return self.rank < np.inf

    @property
    def count(self) -> Floats:
        """The number of retrieved hits in each topic."""
        return self.total(self.found)

    def total(self, values: Floats | Flags) -> Floats:
        """Sum `values`, which has a row for each hit, within each topic."""
        return _reduce(np.add, values, self.bounds)

    def best(self, values: Floats) -> Floats:
        """Return the maximum of `values` within each topic, or 0 for a topic with no hits."""
        return _reduce(np.maximum, values, self.bounds)

    def spread(self, values: Floats) -> Floats:
        """Expand `values` from a row for each topic to a row for each hit."""
        return np.repeat(values, np.diff(self.bounds), axis=0)

    def where(self, keep: Flags) -> "Hits":
        """Return the same rankings, in which only the documents marked in `keep` count as hits."""
        return attrs.evolve(self, rank=np.where(keep, self.rank, np.inf), kept=keep & self.found)

    def cut(self, depth: int | None) -> "Hits":
        """Return the rankings cut off after `depth` documents, or unchanged if `depth` is None."""
        if depth is None:
            return self
        rank = np.where(self.rank <= depth, self.rank, np.inf)
        return attrs.evolve(self, rank=rank, length=np.minimum(self.length, depth))

    def condensed(self) -> "Hits":
        """Return the rankings with every document that is not a hit removed, and the ranks renumbered."""
        return attrs.evolve(self, rank=np.where(self.found, self.position, np.inf), length=self.count)


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """Divide, giving 0 where the denominator is 0, as trec_eval does."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def _positions(bounds: Ints) -> Floats:
    return places_in(bounds)[:, None] + 1.0


def _reduce(operation: np.ufunc, values: Floats | Flags, bounds: Ints) -> Floats:
    result = np.zeros((len(bounds) - 1, values.shape[1]))
    filled = bounds[1:] > bounds[:-1]
    result[filled] = operation.reduceat(values, bounds[:-1][filled], axis=0, dtype=float)
    return result
