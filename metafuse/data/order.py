"""Evidence of whether a run is upside down, taken from the ranks, the row order and the values in its file."""

import math
import shlex
from typing import Literal, TypeAlias

import attrs
import numpy as np
import polars as pl

from metafuse.arrays import Floats, Ints
from metafuse.errors import counted
from metafuse.io.options import OTHER_INTERFACES

# A sorted order counts as evidence if a random shuffle would produce it less than once in this many tries. Ranks are
# written on purpose, so they need less evidence than the order of the rows.
_ODDS_FOR_ROWS, _ODDS_FOR_RANKS = 500, 20
_STEADY_STEPS, _LONGEST_COUNTED = 7, 20

Values: TypeAlias = Literal["scores", "ranks", "unnamed ranks", "places"]
"""What a run's values were made from. "unnamed ranks" come from three columns, and "places" from lists of bare ids."""


@attrs.frozen
class Steps:
    """How often the value rises and falls from one document of a list to the next."""

    rising: int = 0
    falling: int = 0
    orders: float = 1
    """The number of ways in which the lists could have been ordered."""
    rising_lists: int = 0
    """The number of lists that never fall, and rise too many times for that to be a coincidence."""
    falling_lists: int = 0

    @classmethod
    def of(cls, slopes: Floats, starts: Ints) -> "Steps":
        """Count the steps, given each row's slope (see `slopes_of`) and the first row of each list."""
        rising, falling = slopes > 0, slopes < 0
        ups, downs = (np.add.reduceat(each, starts, dtype=int) for each in (rising, falling))
        steady = [int(((one >= _STEADY_STEPS) & (other == 0)).sum()) for one, other in [(ups, downs), (downs, ups)]]
        return cls(int(ups.sum()), int(downs.sum()), _orders(ups + downs + 1), *steady)

    def __str__(self) -> str:
        return f"{self.rising:,} of {counted(self.rising + self.falling, 'step')}"

    def negated(self) -> "Steps":
        return Steps(self.falling, self.rising, self.orders, self.falling_lists, self.rising_lists)

    def rise(self, odds: float) -> bool:
        """Return True if the values rise more steadily than a random order would."""
        if not self.falling:
            return self.orders > odds
        lead = self.rising - self.falling
        return self.rising > 3 * self.falling and lead > 3.3 * math.sqrt(self.rising + self.falling)


@attrs.frozen
class Order:
    """The evidence in a run's file about whether higher or lower values are better."""

    values: Values = "scores"
    along_ranks: Steps = Steps()
    along_rows: Steps = Steps()
    counts_like_ranks: bool = False
    """Whether the scores of every list are 1, 2, 3 and so on."""
    one_score: bool = False
    """Whether nearly every list is one big tie, which the ranks or rows order differently from the rule for ties."""

    @classmethod
    def of(cls, rows: pl.DataFrame, values: Values) -> "Order":
        """Gather the evidence from records that are still in the order of their file."""
        starts = _list_starts(rows)
        if 2 * len(starts) > rows.height:  # the topics are interleaved
            rows = rows.sort("topic", maintain_order=True)
            starts = _list_starts(rows)
        scores, ranks = rows["value"].to_numpy(), rows["rank"].to_numpy()
        slopes = slopes_of(scores, starts)
        rank_slopes = slopes_of(ranks, starts) if _are_ranks(ranks, scores, starts) else np.zeros(len(ranks))
        return cls(
            values,
            Steps.of(slopes * rank_slopes, starts),
            Steps.of(slopes, starts),
            _count_up(rows, starts),
            _has_one_score(rows, starts, slopes, rank_slopes),
        )

    @property
    def mixed(self) -> bool:
        """Whether the scores clearly rise with the ranks in some lists, and clearly fall in others."""
        return bool(self.along_ranks.rising_lists and self.along_ranks.falling_lists)

    def negated(self) -> "Order":
        """Return the evidence as it would be with the scores negated."""
        along_ranks, along_rows = self.along_ranks.negated(), self.along_rows.negated()
        return attrs.evolve(self, along_ranks=along_ranks, along_rows=along_rows, counts_like_ranks=False)

    def doubt(self) -> str | None:
        """Return why the run seems to be upside down, or None. Ranks count for more than the order of the rows."""
        if self.mixed:
            rising, falling = self.along_ranks.rising_lists, self.along_ranks.falling_lists
            return (
                f"its scores rise with the rank number in {counted(rising, 'topic')}, though they fall in {falling:,}"
            )
        if self.along_ranks.rise(_ODDS_FOR_RANKS):
            return f"a higher rank number has the better score in {self.along_ranks}"
        if self.along_ranks.negated().rise(_ODDS_FOR_RANKS) or self.along_rows.negated().rise(_ODDS_FOR_RANKS):
            return None
        if self.along_rows.rise(_ODDS_FOR_ROWS):
            return f"the later row is the better one in {self.along_rows}"
        return "its scores are 1, 2, 3 and so on in every topic, as ranks are" if self.counts_like_ranks else None

    def remedy(self, name: str, distances: bool) -> str:
        """Return advice that names the option for each way to read a run that seems to be upside down."""
        name = shlex.quote(name)
        if self.values == "unnamed ranks":
            other = "Its third column is read as ranks. If it holds scores, add the header `qid docno score`"
        elif self.values == "places":
            other = "It has no scores, so its lists are read best first. If they run worst first, reverse them"
        elif self.values == "ranks":
            other = (
                "It is ordered by its ranks, lowest first. If they are scores, name the column with --column score=NAME"
            )
        elif distances:
            other = (
                "It is declared to hold distances. If a higher value is better, leave it out of --distances, "
                "and name a column that is called distance with --column score=NAME"
            )
        else:
            other = f"If a lower value is better, as with distances or ranks, give --distances {name}"
        if self.along_ranks.rising:
            other += f". To follow the ranks, give --by-rank {name}"
        return f"{other}. If it is right as it is read, give --as-is {name}. {OTHER_INTERFACES}"


def _list_starts(rows: pl.DataFrame) -> Ints:
    topics = rows["topic"]
    return np.flatnonzero(topics.ne_missing(topics.shift()).to_numpy())


def slopes_of(values: Floats, starts: Ints) -> Floats:
    """Return 1 for each row whose value is above the previous one in its list, -1 if it is below, and otherwise 0."""
    slopes = np.zeros(len(values), np.float32)
    slopes[1:] = (values[1:] > values[:-1]).view(np.int8) - (values[1:] < values[:-1]).view(np.int8)
    slopes[starts] = 0
    return slopes


def _are_ranks(ranks: Floats, scores: Floats, starts: Ints) -> bool:
    """Return True if the rank column looks like ranks. Some files copy the scores into it, which proves nothing."""
    if (ranks == np.floor(ranks)).mean() < 0.99:
        return False
    first = np.fmin.reduceat(ranks, starts)
    return bool(((first == 0) | (first == 1)).mean() > 0.5 or (scores != np.floor(scores)).any())


def _count_up(rows: pl.DataFrame, starts: Ints) -> bool:
    """Return True if the scores look like ranks. Gaps are allowed, since documents may have been filtered out."""
    scores, sizes = rows["value"].to_numpy(), np.diff(starts, append=rows.height)
    low, high = np.minimum.reduceat(scores, starts), np.maximum.reduceat(scores, starts)
    if (((low == 0) | (low == 1)) & (high <= 2 * sizes)).mean() < 0.8 or (scores != np.floor(scores)).any():
        return False
    return _orders(sizes) > _ODDS_FOR_ROWS and rows.n_unique(["topic", "value"]) == rows.height


def _has_one_score(rows: pl.DataFrame, starts: Ints, slopes: Floats, rank_slopes: Floats) -> bool:
    sizes = np.diff(starts, append=rows.height)
    if 20 * np.logical_or.reduceat(slopes != 0, starts).sum() >= (sizes > 1).sum():
        return False
    ids = slopes_of(rows["document"].rank("dense").to_numpy().astype(float), starts)
    if rank_slopes.any():
        return bool((ids * rank_slopes > 0).any())
    # Rows that are sorted by id are clearly not a ranking.
    return bool((ids > 0).any() and (ids < 0).any() and _orders(sizes) > _ODDS_FOR_ROWS)


def _orders(sizes: Ints) -> float:
    """Return the number of ways to order lists of these sizes. Counts far above the thresholds are capped."""
    counted_sizes = sizes[sizes > 1][:_LONGEST_COUNTED].clip(max=10)
    return math.prod(float(math.factorial(size)) for size in counted_sizes.tolist())
