"""The built-in normalizers that learn nothing. Those that learn are in curves.py."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import attrs
import numpy as np

from metafuse.arrays import Floats
from metafuse.components.parameters import param
from metafuse.errors import InputError
from metafuse.fusion.normalizing import Candidates, Example, Normalizer, Ranking, State, stackable
from metafuse.search.variables import Choice

K_CHOICES = Choice(1, 3, 10, 20, 30, 60, 100, 200)
_HALF_OF_LARGEST = np.finfo(float).max / 2


@attrs.frozen(kw_only=True)
class MinMax(Normalizer):
    """Scale each list to run from 1 down to 0. A constant or one-document list gets 1."""

    @stackable
    def normalize(self, ranking: Ranking) -> Floats:
        return unit_range(ranking.scores)


@attrs.frozen(kw_only=True)
class ZScore(Normalizer):
    """Standard deviations above the list's mean. An absent document ties with the last one."""

    @stackable
    def normalize(self, ranking: Ranking) -> Floats:
        scaled = unit_range(ranking.scores)
        centred = scaled - scaled.sum(axis=0) / len(scaled)
        deviation = np.sqrt(np.square(centred).sum(axis=0) / len(scaled))
        return np.asarray(centred / (deviation + (deviation == 0)))

    @stackable
    def absent_value(self, ranking: Ranking) -> Any:
        # A constant list normalizes to all zeros, and its documents must still rank above the absent ones.
        return 0.0 - (ranking.scores[0] == ranking.scores[-1])


@attrs.frozen(kw_only=True)
class Unchanged(Normalizer):
    """The scores as they are."""

    scales_to_list: ClassVar[bool] = False

    @stackable
    def normalize(self, ranking: Ranking) -> Floats:
        return ranking.scores


@attrs.frozen(kw_only=True)
class Raw(Unchanged):
    """The scores as they are, with 0 for an unlisted document even if listed ones are below 0, as in engines."""

    caps_absent: ClassVar[bool] = False


@attrs.frozen(kw_only=True)
class Offset(Raw):
    """The score minus the run's mean lowest score in training, at which an unlisted document therefore lies."""

    def fit(self, examples: Sequence[Example]) -> State:
        return float(f"{np.mean([each.scores[-1] for each in examples if len(each.scores)] or [0]):.6g}")

    def normalize(self, ranking: Ranking) -> Floats:
        return ranking.scores - float(ranking.state)


@attrs.frozen(kw_only=True)
class L2(Normalizer):
    """Divide by the list's Euclidean norm."""

    def normalize(self, ranking: Ranking) -> Floats:
        scaled = ranking.scores / (float(np.abs(ranking.scores).max()) or 1)  # squares of the scores might overflow
        return scaled / (math.sqrt(scaled @ scaled) or 1)


@attrs.frozen(kw_only=True)
class Dbsf(Normalizer):
    """Qdrant's distribution-based scores: 0.5 + z / 6, with the sample deviation. A constant list gets 0.5."""

    caps_absent: ClassVar[bool] = False

    def normalize(self, ranking: Ranking) -> Floats:
        size = len(ranking.scores)
        return 0.5 + ZScore().normalize(ranking) * math.sqrt((size - 1) / size) / 6


@attrs.frozen(kw_only=True)
class Arctan(Raw):
    """Map each score into the range from 0 to 1 by its metric, as Milvus does."""

    metric: Literal["bm25", "ip", "l2", "cosine"] = param(
        "bm25", "2 atan(s) / pi for bm25, 0.5 + atan(s) / pi for ip, 1 - 2 atan(d) / pi for l2, (1 + s) / 2 for cosine"
    )

    def normalize(self, ranking: Ranking) -> Floats:
        if self.metric == "cosine":
            return (1 + ranking.scores) / 2
        # Distances have been negated, which is why l2 adds the angle.
        base, factor = {"bm25": (0, 2), "ip": (0.5, 1), "l2": (1, 2)}[self.metric]
        return np.asarray(base + factor * np.arctan(ranking.scores) / np.pi)


@attrs.frozen(kw_only=True)
class Max(Normalizer):
    """Divide by the magnitude of the list's best score."""

    def normalize(self, ranking: Ranking) -> Floats:
        return np.asarray(np.maximum(ranking.scores / (abs(float(ranking.scores[0])) or 1), -1e300))


@attrs.frozen(kw_only=True)
class Sum(Normalizer):
    """Shift each list to end at 0, and scale it to sum to 1."""

    def normalize(self, ranking: Ranking) -> Floats:
        scaled = unit_range(ranking.scores)
        return scaled / float(scaled.sum())


@attrs.frozen(kw_only=True)
class FixedMinMax(Normalizer):
    """Min-max with bounds known beforehand, such as 0 for BM25 or -1 for a cosine. Scores beyond them are clipped."""

    low: float | dict[str, float] = param(0.0, "The lowest possible score, for all runs or by run name")
    high: float | dict[str, float] | None = param(
        None, "The highest possible score, for all runs or by run name; each list's best score if unset"
    )

    scales_to_list: ClassVar[bool] = False

    def normalize(self, ranking: Ranking) -> Floats:
        low, high = (each.get(ranking.run) if isinstance(each, dict) else each for each in (self.low, self.high))
        if low is None or (high is not None and high <= low):
            raise InputError("give a `low` for this run; if you give a `high`, it must be above `low`")
        high = max(low, float(ranking.scores[0])) if high is None else high
        return np.asarray((ranking.scores.clip(low, high) - low) / ((high - low) or 1))


@attrs.frozen(kw_only=True)
class RankNormalizer(Normalizer):
    reads_scores: ClassVar[bool] = False


@attrs.frozen(kw_only=True)
class Reciprocal(RankNormalizer):
    """1 / (k + rank)."""

    k: float = param(60.0, "A larger k makes the top ranks stand out less", ge=0, tune=K_CHOICES)

    @stackable
    def normalize(self, ranking: Ranking) -> Floats:
        return 1 / (self.k + ranking.ranks)


@attrs.frozen(kw_only=True)
class Rank(RankNormalizer):
    """1 - (rank - 1) / the list's length."""

    @stackable
    def normalize(self, ranking: Ranking) -> Floats:
        return 1 - (ranking.ranks - 1) / len(ranking.scores)


@attrs.frozen(kw_only=True)
class LogRank(RankNormalizer):
    """1 - slope x ln(rank), but at least 0."""

    slope: float = param(0.2, "How fast the value falls with the rank", gt=0, tune=Choice(0.1, 0.125, 0.15, 0.2, 0.3))

    @stackable
    def normalize(self, ranking: Ranking) -> Floats:
        return np.maximum(1 - self.slope * np.log(ranking.ranks), 0)


@attrs.frozen(kw_only=True)
class BordaPoints(RankNormalizer):
    """With n documents in the union, rank r gets n + 1 - r points. Absent documents share the remaining points."""

    def normalize(self, ranking: Ranking) -> Floats:
        return (ranking.union + 1 - ranking.ranks) / self._scale(ranking)

    def absent_value(self, ranking: Ranking) -> float:
        return (ranking.union + 1 - len(ranking.scores)) / 2 / self._scale(ranking)

    def _scale(self, ranking: Ranking) -> int:
        return 1


@attrs.frozen(kw_only=True)
class Borda(BordaPoints):
    """Borda points divided by the number of documents in the union. Absent documents share the remaining points."""

    def _scale(self, ranking: Ranking) -> int:
        return ranking.union


@attrs.frozen(kw_only=True)
class InverseSquare(RankNormalizer):
    @stackable
    def normalize(self, ranking: Ranking) -> Floats:
        return 1 / np.square(ranking.ranks)


@attrs.frozen(kw_only=True)
class Geometric(RankNormalizer):
    persistence: float

    @stackable
    def normalize(self, ranking: Ranking) -> Floats:
        return (1 - self.persistence) * np.power(self.persistence, ranking.ranks - 1)


def reciprocal_ranks(topic: Candidates, k: float) -> Floats:
    """Return the matrix that `Reciprocal` gives. This is faster for a fusion that needs several values of `k`."""
    return 1 / (k + topic.ranks)


def unit_range(scores: Floats) -> Floats:
    """Min-max scale scores that are sorted best first, or each column of such scores. Equal scores all become 1."""
    high, low = scores[0], scores[-1]
    if np.count_nonzero(overflows := high / 2 - low / 2 > _HALF_OF_LARGEST):
        return unit_range(scores / (1 + overflows))
    if not np.count_nonzero(is_constant := high == low):
        return np.asarray((scores - low) / (high - low))
    return np.asarray((scores - low + is_constant) / (high - low + is_constant))
