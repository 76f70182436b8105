"""The shipped normalizers that learn nothing."""

import math
from typing import ClassVar

import attrs
import numpy as np

from metafuse.arrays import Floats
from metafuse.fusion.base import Normalizer, Ranking
from metafuse.hooks import hookimpl
from metafuse.parameters import param


@attrs.frozen(kw_only=True)
class MinMax(Normalizer):
    """Scale each list to run from 1 down to 0. A constant or one-document list gets 1."""

    def normalize(self, ranking: Ranking) -> Floats:
        return unit_range(ranking.scores)


@attrs.frozen(kw_only=True)
class ZScore(Normalizer):
    """Standard deviations above the list's mean. An absent document ties with the last one."""

    def normalize(self, ranking: Ranking) -> Floats:
        scaled = unit_range(ranking.scores)
        centred = scaled - float(scaled.sum()) / len(scaled)
        return centred / (math.sqrt(np.square(centred).sum() / len(scaled)) or 1)

    def absent_value(self, ranking: Ranking) -> float:
        # A constant list is all zeros, and must still speak for its documents.
        return 0.0 if ranking.scores[0] > ranking.scores[-1] else -1.0


@attrs.frozen(kw_only=True)
class RankNormalizer(Normalizer):
    reads_scores: ClassVar[bool] = False


@attrs.frozen(kw_only=True)
class Reciprocal(RankNormalizer):
    """1 / (k + rank)."""

    k: float = param(60.0, "The larger, the less the top ranks stand out", ge=0)

    def normalize(self, ranking: Ranking) -> Floats:
        return 1 / (self.k + ranking.ranks)


def unit_range(scores: Floats) -> Floats:
    high, low = float(scores[0]), float(scores[-1])
    if high - low == np.inf:
        return unit_range(scores / 2)
    return (scores - low) / (high - low) if high > low else np.ones(len(scores))


@hookimpl
def metafuse_normalizers() -> dict[str, type]:
    return {"minmax": MinMax, "zscore": ZScore, "reciprocal": Reciprocal}
