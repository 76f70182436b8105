"""What every measure has in common."""

from contextlib import AbstractContextManager
from typing import ClassVar

import attrs
import numpy as np

from metafuse.arrays import Flags, Floats
from metafuse.components.parameters import param
from metafuse.errors import blaming
from metafuse.measures.hits import Hits


@attrs.frozen(kw_only=True)
class Measure:
    """A subclass defines `per_topic`. The one definition serves both evaluation and training."""

    cutoff: int | None = param(None, "Look at this many documents only", ge=1, le=10**9)
    rel: int = param(1, "The lowest label that counts as relevant", ge=0, le=10**6)
    judged_only: bool = param(False, "Remove unjudged documents from the ranking first")

    after_at: ClassVar[str] = "cutoff"
    """The parameter that `@` sets, as in `P@10`."""

    lower_is_better: ClassVar[bool] = False
    """Such a measure can be reported and compared, but fusions are not trained for it."""

    def tracks(self, labels: Floats) -> Flags:
        """Which documents count as hits."""
        return labels >= self.rel

    def per_topic(self, hits: Hits) -> Floats:
        """The value of each topic (rows) under each ranking (columns)."""
        raise NotImplementedError

    def mean(self, values: Floats) -> Floats:
        """Summarise the topics, which lie along the first axis."""
        # A running sum adds in topic order whatever the array's shape, as trec_eval does.
        total: Floats = np.cumsum(values, axis=0)[-1]
        return total / len(values)

    def to_additive_scale(self, values: Floats) -> Floats:
        """The per-topic values on the scale on which `mean` averages them, for significance tests."""
        return values

    def relevant(self, hits: Hits) -> Floats:
        """R: the number of relevant documents of each topic, retrieved or not."""
        return hits.judgments.at_least(self.rel)


def located(measure: Measure, labels: Floats) -> Flags:
    """The documents whose ranks `values` must be given. Unjudged ones have the label NaN."""
    if measure.judged_only:
        return labels >= 0
    with _blaming(measure):
        return measure.tracks(labels) & ~np.isnan(labels)


def reach(measure: Measure, depth: int) -> int:
    """The deepest rank that can matter in a list cut at `depth`."""
    return depth if measure.judged_only else min(depth, measure.cutoff or depth)


def values(measure: Measure, hits: Hits) -> Floats:
    with _blaming(measure):
        if measure.judged_only:
            hits = hits.condensed()
            hits = hits.where(measure.tracks(hits.label))
        return _checked(
            measure.per_topic(hits.cut(measure.cutoff)), "per_topic", (len(hits.length), hits.rank.shape[1])
        )


def mean(measure: Measure, values: Floats) -> Floats:
    with _blaming(measure):
        return _checked(measure.mean(values), "mean", values.shape[1:])[()]


def to_additive_scale(measure: Measure, values: Floats) -> Floats:
    with _blaming(measure):
        return _checked(measure.to_additive_scale(values), "to_additive_scale", values.shape)


def _blaming(measure: Measure) -> AbstractContextManager[None]:
    return blaming(f"the measure {type(measure).__name__} failed")


def _checked(result: Floats, method: str, shape: tuple[int, ...]) -> Floats:
    array = np.asarray(result, float)
    if array.shape != shape:
        # A value that does not depend on the ranking may come as one column.
        if len(shape) != 2 or array.shape != (shape[0], 1):
            raise ValueError(f"`{method}` returned shape {array.shape}, and {shape} is needed")
        array = np.broadcast_to(array, shape)
    if not np.isfinite(array).all():
        raise ValueError(f"`{method}` gave NaN or infinity; guard each division, as a topic may have no hits")
    return array
