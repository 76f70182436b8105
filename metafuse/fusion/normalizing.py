"""The base class of normalizers, their inputs, and the matrix of normalized scores that a fusion receives.

`check_scaling` refuses a run whose scores a normalizer would make indistinguishable.
"""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias, TypeVar

import attrs
import numpy as np

from metafuse.arrays import Flags, Floats, Ints, by_length, places_in
from metafuse.components.parameters import param
from metafuse.errors import InputError, MetafuseError, PluginError, blaming, explained, quoted
from metafuse.io.options import OTHER_INTERFACES

if TYPE_CHECKING:
    from metafuse.data.pool import Pool
    from metafuse.data.pooled_topic import PooledTopic
    from metafuse.data.stacks import Stack

_SAMPLED_LISTS = 20
_Method = TypeVar("_Method", bound=Callable[..., Any])


State: TypeAlias = Any
"""What a fusion or normalizer learned. It may be anything that JSON can hold."""


class Ranking(NamedTuple):
    """One run's result list for one topic, as a normalizer receives it. It is never empty.

    Attributes:
        scores: The documents' scores, best first.
        union: The number of distinct documents that all the runs together list for this topic.
        state: What the normalizer's `fit` returned for this run.
        run: The run's name.

    Example:
        >>> import metafuse as mf
        >>> import numpy as np
        >>> mf.Ranking(np.array([9.0, 7.0, 1.0]), union=5).ranks.tolist()
        [1.0, 2.0, 3.0]
    """

    scores: Floats
    union: int
    state: State = None
    run: str = ""

    @property
    def ranks(self) -> Floats:
        """The rank of each document, counted from 1."""
        return np.arange(1.0, len(self.scores) + 1)


class Example(NamedTuple):
    """One run's result list for one training topic, as `Normalizer.fit` receives it. It may be empty.

    Attributes:
        scores: The documents' scores, best first.
        relevant: Whether each of those documents is relevant.
        total_relevant: The number of relevant documents that the topic has, retrieved or not.
    """

    scores: Floats
    relevant: Flags
    total_relevant: int


def stackable(method: _Method) -> _Method:
    """Mark a method that also works on many lists or topics at once. A method that overrides it is not marked.

    A normalizer then gets lists of one length as the columns of `ranking.scores`, and must not read `ranking.union`. A
    fusion gets the documents of several topics together, and must use `by_topic` for anything that depends on a topic.
    """
    method.stackable = method  # type: ignore[attr-defined]
    return method


@attrs.frozen(kw_only=True)
class Normalizer:
    """Makes the scores of different runs comparable.

    A subclass defines `normalize`, and also `fit` if it learns from judgments. Declare its parameters with `param`.

    Args:
        absent: The value of a document that the run does not list. It is capped at the lowest value in the list. By
            default, `absent_value` decides.

    Attributes:
        reads_scores: Set this to False if only ranks matter. Infinite scores are then accepted.
        scales_to_list: Whether each list is scaled by its own scores, so that one extreme score would make the others
            indistinguishable.
        caps_absent: Set this to False if an unlisted document keeps its value even where a listed one gets less, as it
            does in most search engines.

    Example:
        >>> import metafuse as mf
        >>> class Halving(mf.Normalizer):
        ...     def normalize(self, ranking):
        ...         return 0.5**ranking.ranks
        >>> runs = {"bm25": {"q1": {"a": 9.0, "b": 7.0}}, "dense": {"q1": {"b": 0.9, "c": 0.2}}}
        >>> mf.fuse(runs, "combsum", Halving()).to_dict()
        {'q1': {'b': 0.75, 'a': 0.5, 'c': 0.25}}
    """

    absent: float | None = param(
        None, "Value of a document that the run does not list, capped at the list's lowest value"
    )

    reads_scores: ClassVar[bool] = True
    scales_to_list: ClassVar[bool] = True
    caps_absent: ClassVar[bool] = True

    def fit(self, examples: Sequence[Example]) -> State:
        """Learn from one run's results. By default, nothing is learned.

        Args:
            examples: The run's result list for each training topic, with its judgments.

        Returns:
            The learned state, which `normalize` receives as `ranking.state`. JSON must be able to hold it.
        """
        return None

    def normalize(self, ranking: Ranking) -> Floats:
        """Return one finite value for each document of `ranking`, in the same order."""
        raise NotImplementedError

    @stackable
    def absent_value(self, ranking: Ranking) -> float:
        """Return the value of an unlisted document when `absent` is unset. It is capped in the same way."""
        return 0.0

    def for_run(self, name: str) -> "Normalizer":
        """Return the normalizer that handles the run with this `name`. By default, this one handles every run."""
        return self


def are_stackable(*methods: object) -> bool:
    # `functools.wraps` copies the mark to a wrapper, where it still points to the original.
    functions = (getattr(each, "__func__", each) for each in methods)
    return all(getattr(each, "stackable", None) is each for each in functions)


def learns(normalizer: Normalizer) -> bool:
    return type(normalizer).fit is not Normalizer.fit


class Candidates:
    """The documents that any run lists for one topic, as a fusion receives them.

    Every matrix has a row for each document and a column for each run. `len(topic)` is the number of documents.
    metafuse creates these objects and passes them to `Fusion.score` and `LinearFusion.terms`.

    Args:
        names: The names of the runs, in column order.
        pooled: The runs' aligned result lists for the topic.
        normalizer: The normalizer that gives `values`.
        fitted: What the normalizer learned for each run.
        stack: The topics that `pooled` joins, if it is several. Only built-in fusions are given such a stack.

    Example:
        >>> import metafuse as mf
        >>> class Votes(mf.Fusion):
        ...     def score(self, state, topic):
        ...         return topic.votes + topic.values.mean(axis=1)
        >>> runs = {"bm25": {"q1": {"a": 9.0, "b": 7.0}}, "dense": {"q1": {"b": 0.9, "c": 0.2}}}
        >>> mf.fuse(runs, Votes()).to_dict()
        {'q1': {'b': 2.5, 'a': 1.5, 'c': 1.0}}
    """

    __slots__ = ("_fitted", "_normalizer", "_ranks", "_unfitted", "_values", "names", "pooled", "stack")

    def __init__(
        self,
        names: Sequence[str],
        pooled: "PooledTopic",
        normalizer: Normalizer,
        fitted: Mapping[str, State],
        stack: "Stack | None" = None,
    ) -> None:
        self.names, self.pooled, self.stack = names, pooled, stack if stack and len(stack.ids) > 1 else None
        self._normalizer, self._fitted = normalizer, fitted
        self._values: Floats | None = None
        self._ranks: Floats | None = None
        self._unfitted: dict[Normalizer, Floats] = {}

    def __len__(self) -> int:
        return len(self.pooled)

    @property
    def values(self) -> Floats:
        """The matrix of normalized scores. Where a run does not list a document, it holds the absent value."""
        if self._values is None:
            self._values = self._matrix(self._normalizer, self._fitted)
        return self._values

    @property
    def listed(self) -> Flags:
        """The matrix that says whether each run lists each document."""
        return self._spread([True] * len(self.names), False)

    @property
    def ranks(self) -> Floats:
        """The matrix of ranks, counted from 1. Where a run does not list a document, it holds infinity."""
        if self._ranks is None and self.stack:
            self._ranks = self._spread((places_in(each) + 1 for each in self.stack.list_bounds), np.inf)
        elif self._ranks is None:
            self._ranks = self._spread((np.arange(1.0, len(each) + 1) for each in self.pooled.rows), np.inf)
        return self._ranks

    @property
    def scores(self) -> Floats:
        """The matrix of the runs' own scores, with distances negated. An unlisted document has NaN."""
        return self._spread(self.pooled.scores, np.nan)

    @property
    def votes(self) -> Ints:
        """For each document, the number of runs that list it."""
        return self.pooled.votes

    def under(self, normalizer: Normalizer) -> Floats:
        """Return the matrix of values under another `normalizer`, which must be one that learns nothing."""
        if normalizer not in self._unfitted:
            self._unfitted[normalizer] = self._matrix(normalizer, {})
        return self._unfitted[normalizer]

    def _spread(self, lists: Iterable[Any], absent: float) -> np.ndarray:
        by_run = np.full((len(self.names), len(self)), absent)
        for column, rows, values in zip(by_run, self.pooled.rows, lists, strict=True):
            column[rows] = values
        return by_run.T

    def _matrix(self, given: Normalizer, fitted: Mapping[str, State]) -> Floats:
        by_run = np.zeros((len(self.names), len(self)))
        for run, (name, column) in enumerate(zip(self.names, by_run, strict=True)):
            rows, scores, normalizer = self.pooled.rows[run], self.pooled.scores[run], given.for_run(name)
            if self.stack:
                values, absent = np.empty(len(rows)), np.zeros(len(self.stack.ids))
                for topics, hits, union in self._lists(self.stack, run, normalizer):
                    ranking = Ranking(scores[hits].T, union, fitted.get(name), name)
                    found, absent[topics] = self._normalized(normalizer, ranking, topics)
                    values[hits] = np.transpose(found)
                column[:] = np.repeat(absent, np.diff(self.stack.bounds))
                column[rows] = values
            elif len(rows):
                found, lowest = self._normalized(normalizer, Ranking(scores, len(column), fitted.get(name), name), 0)
                column.fill(lowest)
                column[rows] = found
        if not np.isfinite(by_run).all():
            run, document = np.argwhere(~np.isfinite(by_run))[0]
            topic = np.searchsorted(self.stack.bounds, document, "right") - 1 if self.stack else 0
            raise PluginError(f"{type(given).__name__} gave NaN or infinity for {self._place(self.names[run], topic)}")
        return by_run.T

    @staticmethod
    def _lists(stack: "Stack", run: int, normalizer: Normalizer) -> Iterator[tuple[Any, Any, int]]:
        """Yield the topics, hits and union of a run's lists: all of one length together, or else one at a time."""
        if are_stackable(normalizer.normalize, normalizer.absent_value):
            return ((topics, hits, 0) for topics, hits in by_length(stack.list_bounds[run]))
        edges, unions = stack.list_bounds[run].tolist(), np.diff(stack.bounds).tolist()
        return ((at, slice(*edges[at : at + 2]), union) for at, union in enumerate(unions) if edges[at] < edges[at + 1])

    def _normalized(self, normalizer: Normalizer, ranking: Ranking, topics: Any) -> tuple[Floats, Any]:
        """Return the values of the listed documents, and the value of the others."""
        scores = ranking.scores
        if normalizer.reads_scores and np.count_nonzero(infinite := (scores[0] == np.inf) | (scores[-1] == -np.inf)):
            raise InputError(
                f"{self._place(ranking.run, np.ravel(topics)[infinite.argmax()])} has an infinite score, which cannot "
                "be scaled; use ranks only: --fusion linear --normalizer reciprocal, or --fusion rrf"
            )
        try:
            values = np.asarray(normalizer.normalize(ranking), float)
            absent = normalizer.absent_value(ranking) if normalizer.absent is None else normalizer.absent
            if values.shape not in (scores.shape, scores.shape[:1]):
                raise ValueError(f"{values.size} values were returned for {len(scores)} scores")
            return values, np.minimum(absent, np.minimum.reduce(values)) if normalizer.caps_absent else float(absent)
        except (Exception, SystemExit) as error:
            kind = type(error) if isinstance(error, MetafuseError) else PluginError
            place = self._place(ranking.run, np.ravel(topics)[0])
            raise kind(f"{type(normalizer).__name__} failed on {place}: {explained(error)}") from error

    def _place(self, name: str, place: Any) -> str:
        topic = self.stack.ids[place] if self.stack else self.pooled.id
        return f"the run {quoted(name)}" + (f", topic {quoted(topic)}," if topic else "")


def by_topic(topic: Candidates, summarise: Callable[[Floats], Floats], values: Floats) -> Floats:
    """Summarise each column of `values` over each topic's documents, in a shape that broadcasts to `values`.

    `summarise` must reduce the last axis of its argument, along which the documents lie.
    """
    columns = np.ascontiguousarray(values.T)
    if not topic.stack:
        return summarise(columns)
    summaries = np.zeros((*columns.shape[:-1], len(topic.stack.ids)))
    for topics, rows in by_length(topic.stack.bounds):
        summaries[..., topics] = summarise(columns.take(rows, axis=-1))
    return np.repeat(summaries, np.diff(topic.stack.bounds), axis=-1).T


def check_scaling(pool: "Pool", given: Normalizer) -> None:
    """Refuse a run whose scores the normalizer would make indistinguishable."""
    for run, name in enumerate(pool.names):
        if not (normalizer := given.for_run(name)).reads_scores:
            continue
        if normalizer.scales_to_list and name in pool.fillers:
            raise InputError(pool.fillers[name])
        if name not in pool.reading.as_is and not learns(normalizer):
            _check_not_constant(pool, run, normalizer)


def _check_not_constant(pool: "Pool", run: int, normalizer: Normalizer) -> None:
    """Refuse a run if, in a sample of its topics, most lists with varied scores get one constant value."""
    name, step = pool.names[run], max(1, len(pool.topics) // _SAMPLED_LISTS)
    rankings = (Ranking(pooled.scores[run], len(pooled), None, name) for pooled in pool.topics[::step])
    varied = [each for each in rankings if len(each.scores) and np.inf > each.scores[0] > each.scores[-1] > -np.inf]
    with blaming(f"{type(normalizer).__name__} failed on the run {quoted(name)}"):
        values = [np.asarray(normalizer.normalize(each)) for each in varied]
        constant = [each for each, own in zip(varied, values, strict=True) if own.size > 1 and not np.ptp(own)]
    if 2 * len(constant) > len(varied):
        low, high = min(each.scores[-1] for each in constant), max(each.scores[0] for each in constant)
        negated = "Distances and ranks are negated first, so negate their bounds too. " if high <= 0 else ""
        raise InputError(
            f"the normalizer gives every document of the run {quoted(name)} the same value, so the run would count "
            f"for nothing. Its scores lie between {low:g} and {high:g}. {negated}Give bounds that cover them, as in "
            f"fixed-minmax(low={np.floor(low):g}), or accept this with --as-is {shlex.quote(name)}. {OTHER_INTERFACES}"
        )
