"""Where the documents that a measure tracks were ranked: all that any measure needs to know."""

import functools
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from metafuse.arrays import Flags, Floats, Ints, bounds_of, places_in


@attrs.frozen(eq=False, slots=False)
class Judgments:
    """The labels of some topics. Topic i owns those from `bounds[i]` to `bounds[i + 1]`, highest first."""

    labels: Floats
    bounds: Ints
    _known: dict[object, Floats] = attrs.field(factory=dict, init=False)

    @classmethod
    def of(cls, topics: Sequence[Floats]) -> "Judgments":
        return cls(np.concatenate(topics), bounds_of([len(labels) for labels in topics]))

    def at_least(self, level: float) -> Floats:
        """For each topic, as a column, the number of labels that reach `level`."""
        return self.remembered(level, lambda: _reduce(np.add, self.labels[:, None] >= level, self.bounds))

    def ideal(self, cutoff: int | None) -> "Hits":
        """The best ranking there could be."""
        sizes = np.diff(self.bounds)
        rank = _positions(self.bounds)
        return Hits(rank, self.labels[:, None], self.bounds, sizes[:, None].astype(float), self).cut(cutoff)

    def remembered(self, key: object, compute: Callable[[], Floats]) -> Floats:
        """What depends on the judgments alone is worked out once, however many rankings are scored."""
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]


@attrs.frozen(eq=False, slots=False)
class Hits:
    """Tracked documents in rows, topic by topic and best first; one column for each ranking being scored.

    A document that is not retrieved has rank infinity, so that a term such as `1 / rank` drops out.
    """

    rank: Floats
    label: Floats
    bounds: Ints
    length: Floats
    """For each topic, the length of the ranking."""
    judgments: Judgments
    _kept: Flags | None = None

    @functools.cached_property
    def position(self) -> Floats:
        """1 for a topic's first hit, 2 for its second, and so on."""
        if self._kept is None:
            return _positions(self.bounds)
        running = np.zeros((len(self.rank) + 1, self.rank.shape[1]))
        np.cumsum(self._kept, axis=0, out=running[1:])
        return running[1:] - self.spread(running[self.bounds[:-1]])

    @property
    def found(self) -> Flags:
        return self.rank < np.inf

    @property
    def count(self) -> Floats:
        return self.total(self.found)

    def total(self, values: Floats | Flags) -> Floats:
        """Sum a value of each row over each topic."""
        return _reduce(np.add, values, self.bounds)

    def best(self, values: Floats) -> Floats:
        """The highest value of each topic, 0 for one with no rows."""
        return _reduce(np.maximum, values, self.bounds)

    def spread(self, values: Floats) -> Floats:
        """Repeat a value of each topic for each of its rows."""
        return np.repeat(values, np.diff(self.bounds), axis=0)

    def where(self, keep: Flags) -> "Hits":
        """The same rankings, with fewer of the documents counting as hits."""
        return attrs.evolve(self, rank=np.where(keep, self.rank, np.inf), kept=keep & self.found)

    def cut(self, depth: int | None) -> "Hits":
        if depth is None:
            return self
        rank = np.where(self.rank <= depth, self.rank, np.inf)
        return attrs.evolve(self, rank=rank, length=np.minimum(self.length, depth))

    def condensed(self) -> "Hits":
        """The rankings with every document that is not a hit removed, and the gaps closed."""
        return attrs.evolve(self, rank=np.where(self.found, self.position, np.inf), length=self.count)


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """A zero denominator gives 0, as in trec_eval."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def _positions(bounds: Ints) -> Floats:
    return places_in(bounds)[:, None] + 1.0


def _reduce(operation: np.ufunc, values: Floats | Flags, bounds: Ints) -> Floats:
    result = np.zeros((len(bounds) - 1, values.shape[1]))
    filled = bounds[1:] > bounds[:-1]
    result[filled] = operation.reduceat(values, bounds[:-1][filled], axis=0, dtype=float)
    return result
