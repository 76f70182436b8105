"""What a normalizer is, and the matrix of values that it makes of one topic."""

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import attrs
import numpy as np

from metafuse.arrays import Flags, Floats, Ints
from metafuse.components.parameters import param
from metafuse.errors import InputError, MetafuseError, PluginError, blaming, explained, quoted
from metafuse.io.options import OTHER_INTERFACES

if TYPE_CHECKING:
    from metafuse.data.pool import Pool
    from metafuse.data.pooled_topic import PooledTopic

_LISTS_TRIED = 20


State: TypeAlias = Any
"""What was learned: anything that JSON can hold."""


Grid: TypeAlias = Mapping[str, Sequence[Any]]
"""For each parameter that can be tuned, the values to try."""


class Ranking(NamedTuple):
    """One run's list for one topic. It is never empty."""

    scores: Floats
    """Best first."""
    union: int
    """How many documents all the runs list together for this topic."""
    state: State = None
    """What the normalizer's `fit` returned for this run."""
    run: str = ""
    """The run's name."""

    @property
    def ranks(self) -> Floats:
        return np.arange(1.0, len(self.scores) + 1)


class Example(NamedTuple):
    """One run's list for one training topic, possibly empty."""

    scores: Floats
    relevant: Flags
    total_relevant: int


@attrs.frozen(kw_only=True)
class Normalizer:
    """Makes the scores of different runs comparable. A subclass defines `normalize`."""

    absent: float | None = param(None, "Value of a document that the run does not list; at most its last one's")

    reads_scores: ClassVar[bool] = True
    """False if only the ranks matter, so that an infinite score does no harm."""
    scales_to_list: ClassVar[bool] = True
    """Whether each list's own scores set its scale, so that one far-out score makes the others all alike."""
    grid: ClassVar[Grid] = {}

    def fit(self, examples: Sequence[Example]) -> State:
        """Learn from one run's lists for the training topics."""
        return None

    def normalize(self, ranking: Ranking) -> Floats:
        """A finite value for each document."""
        raise NotImplementedError

    def absent_value(self, ranking: Ranking) -> float:
        """The value of an unlisted document when `absent` is not set. It too is capped at the lowest value."""
        return 0.0


def learns(normalizer: Normalizer) -> bool:
    return type(normalizer).fit is not Normalizer.fit


class Candidates:
    """The documents that any run lists for a topic. Matrices have a row for each and a column for each run."""

    __slots__ = ("_fitted", "_normalizer", "_unfitted", "_values", "names", "pooled")

    def __init__(
        self, names: Sequence[str], pooled: "PooledTopic", normalizer: Normalizer, fitted: Mapping[str, State]
    ) -> None:
        self.names, self.pooled = names, pooled
        self._normalizer, self._fitted = normalizer, fitted
        self._values: Floats | None = None
        self._unfitted: dict[Normalizer, Floats] = {}

    def __len__(self) -> int:
        return len(self.pooled)

    @property
    def values(self) -> Floats:
        """The normalized scores, absent documents included."""
        if self._values is None:
            self._values = self._matrix(self._normalizer, self._fitted)
        return self._values

    @property
    def listed(self) -> Flags:
        by_run = np.zeros((len(self.names), len(self)), bool)
        for flags, rows in zip(by_run, self.pooled.rows, strict=True):
            flags[rows] = True
        return by_run.T

    @property
    def votes(self) -> Ints:
        """For each document, the number of runs that list it."""
        return self.pooled.votes

    def under(self, normalizer: Normalizer) -> Floats:
        """The matrix of values that another normalizer gives, one that learns nothing."""
        if normalizer not in self._unfitted:
            self._unfitted[normalizer] = self._matrix(normalizer, {})
        return self._unfitted[normalizer]

    def _matrix(self, normalizer: Normalizer, fitted: Mapping[str, State]) -> Floats:
        size = len(self)
        by_run = np.zeros((len(self.names), size))
        for name, column, rows, scores in zip(self.names, by_run, self.pooled.rows, self.pooled.scores, strict=True):
            if not len(rows):
                continue
            if normalizer.reads_scores and not (scores[0] < np.inf and scores[-1] > -np.inf):
                raise InputError(
                    f"{self._place(name)} has an infinite score, which cannot be scaled; "
                    "use ranks only: --fusion linear --normalizer reciprocal, or --fusion rrf"
                )
            ranking = Ranking(scores, size, fitted.get(name), name)
            try:
                values = normalizer.normalize(ranking)
                absent = normalizer.absent_value(ranking) if normalizer.absent is None else normalizer.absent
                if len(values) != len(rows):
                    raise ValueError(f"{len(values)} values were returned for {len(rows)} scores")
                if lowest := min(absent, np.minimum.reduce(values)):
                    column.fill(lowest)
                column[rows] = values
            except (Exception, SystemExit) as error:
                kind = type(error) if isinstance(error, MetafuseError) else PluginError
                raise kind(f"{type(normalizer).__name__} failed on {self._place(name)}: {explained(error)}") from error
        if not np.isfinite(by_run).all():
            name = self.names[int(np.isfinite(by_run).all(axis=1).argmin())]
            raise PluginError(f"{type(normalizer).__name__} gave NaN or infinity for {self._place(name)}")
        return by_run.T

    def _place(self, name: str) -> str:
        return f"the run {quoted(name)}" + (f", topic {quoted(self.pooled.id)}," if self.pooled.id else "")


def check_scaling(pool: "Pool", normalizer: Normalizer) -> None:
    """Refuse a run whose scores the normalizer would make all alike."""
    if not normalizer.reads_scores:
        return
    for run, name in enumerate(pool.names):
        if normalizer.scales_to_list and name in pool.fillers:
            raise InputError(pool.fillers[name])
        if name not in pool.reading.as_is and not learns(normalizer):
            _check_not_erased(pool, run, normalizer)


def _check_not_erased(pool: "Pool", run: int, normalizer: Normalizer) -> None:
    name, step = pool.names[run], max(1, len(pool.topics) // _LISTS_TRIED)
    rankings = (Ranking(pooled.scores[run], len(pooled), None, name) for pooled in pool.topics[::step])
    varied = [each for each in rankings if len(each.scores) and np.inf > each.scores[0] > each.scores[-1] > -np.inf]
    with blaming(f"{type(normalizer).__name__} failed on the run {quoted(name)}"):
        values = [np.asarray(normalizer.normalize(each)) for each in varied]
        erased = [each for each, own in zip(varied, values, strict=True) if own.size > 1 and not np.ptp(own)]
    if 2 * len(erased) > len(varied):
        low, high = min(each.scores[-1] for each in erased), max(each.scores[0] for each in erased)
        negated = "Distances and ranks are negated first, and so must their bounds be. " if high <= 0 else ""
        raise InputError(
            f"the normalizer gives every document of the run {quoted(name)} the same value, so the run would count "
            f"for nothing. Its scores lie between {low:g} and {high:g}. {negated}Give bounds that hold them, as in "
            f"fixed-minmax(low={np.floor(low):g}), or accept this with --as-is {shlex.quote(name)}. {OTHER_INTERFACES}"
        )
