"""The built-in measures and their names. Those that trec_eval 10.0 also has give the same scores as it does."""

from typing import ClassVar, Literal

import attrs
import numpy as np

from metafuse.arrays import Flags, Floats
from metafuse.components.parameters import param
from metafuse.components.plugins import hookimpl
from metafuse.measures.base import Measure
from metafuse.measures.hits import Hits, ratio


@attrs.frozen(kw_only=True)
class AveragePrecision(Measure):
    """Average precision: the precision at each relevant document, summed and divided by R."""

    def per_topic(self, hits: Hits) -> Floats:
        return ratio(hits.total(hits.position / hits.rank), self.relevant(hits))


@attrs.frozen(kw_only=True)
class GeometricAveragePrecision(AveragePrecision):
    """AP with a geometric mean over topics, each counted as at least 0.00001."""

    def mean(self, values: Floats) -> Floats:
        return np.exp(super().mean(self.to_additive_scale(values)))

    def to_additive_scale(self, values: Floats) -> Floats:
        return np.log(np.maximum(values, 0.00001))


@attrs.frozen(kw_only=True)
class Precision(Measure):
    """The number of relevant documents in the top k, divided by k; without a cutoff, by the list's length."""

    def per_topic(self, hits: Hits) -> Floats:
        return hits.count / self.cutoff if self.cutoff else ratio(hits.count, hits.length)


@attrs.frozen(kw_only=True)
class Recall(Measure):
    """The share of the relevant documents that is retrieved."""

    def per_topic(self, hits: Hits) -> Floats:
        return ratio(hits.count, self.relevant(hits))


@attrs.frozen(kw_only=True)
class F1(Measure):
    """The harmonic mean of precision and recall."""

    def per_topic(self, hits: Hits) -> Floats:
        return ratio(2 * hits.count, self.relevant(hits) + (self.cutoff or hits.length))


@attrs.frozen(kw_only=True)
class DiscountedGain(Measure):
    """The sum of the gains, each discounted by log2(rank + 1). `rel` has no effect."""

    dcg: Literal["log2", "exp-log2"] = param("log2", "The gain is the label with log2, and 2^label - 1 with exp-log2")

    def tracks(self, labels: Floats) -> Flags:
        return labels > 0

    def per_topic(self, hits: Hits) -> Floats:
        gain = np.maximum(hits.label, 0)
        if self.dcg == "exp-log2":
            gain = np.exp2(np.minimum(gain, 900), dtype=float) - 1
        return hits.total(gain / np.log2(hits.rank + 1))


@attrs.frozen(kw_only=True)
class NormalizedDiscountedGain(DiscountedGain):
    """Gain discounted by log2(rank + 1), divided by that of the ideal ranking. `rel` has no effect."""

    def per_topic(self, hits: Hits) -> Floats:
        gain = super().per_topic
        return ratio(gain(hits), hits.judgments.remembered(self, lambda: gain(hits.judgments.ideal(self.cutoff))))


@attrs.frozen(kw_only=True)
class ExpectedReciprocalRank(Measure):
    """The expected value of one over the rank at which a user stops (Chapelle et al. 2009). `rel` has no effect."""

    highest: int | float = param(
        4, "The top of the scale; a user stops at a document with probability (2^label - 1) / 2^highest", gt=0, le=30
    )

    @property
    def highest_label(self) -> float:
        return self.highest

    def tracks(self, labels: Floats) -> Flags:
        return labels > 0

    def per_topic(self, hits: Hits) -> Floats:
        stop = hits.found * (np.exp2(np.clip(hits.label, 0, self.highest), dtype=float) - 1) / 2.0**self.highest
        # Add logarithms down all the rows at once, and subtract what the earlier topics contributed.
        passed = np.zeros((len(stop) + 1, stop.shape[1]))
        np.cumsum(np.log1p(-stop), axis=0, out=passed[1:])
        return hits.total(np.exp(passed[:-1] - hits.spread(passed[hits.bounds[:-1]])) * stop / hits.rank)


@attrs.frozen(kw_only=True)
class ReciprocalRank(Measure):
    """One over the rank of the first relevant document."""

    def per_topic(self, hits: Hits) -> Floats:
        return hits.best(1 / hits.rank)


@attrs.frozen(kw_only=True)
class RPrecision(Measure):
    """Precision at rank R, the number of relevant documents."""

    def per_topic(self, hits: Hits) -> Floats:
        relevant = self.relevant(hits)
        return ratio(hits.total(hits.rank <= hits.spread(relevant)), relevant)


@attrs.frozen(kw_only=True)
class Success(Measure):
    """1 if any relevant document is retrieved, else 0."""

    def per_topic(self, hits: Hits) -> Floats:
        return np.minimum(hits.count, 1)


@attrs.frozen(kw_only=True)
class Bpref(Measure):
    """How seldom judged non-relevant documents are ranked above relevant ones."""

    @property
    def is_binary(self) -> bool:
        return True

    def tracks(self, labels: Floats) -> Flags:
        return labels >= 0

    def per_topic(self, hits: Hits) -> Floats:
        good, relevant = hits.where(hits.label >= self.rel), self.relevant(hits)
        bad_above = np.minimum(hits.position - good.position, hits.spread(relevant))
        most = np.minimum(hits.judgments.at_least(0) - relevant, relevant)
        return ratio(hits.total(good.found * (1 - ratio(bad_above, hits.spread(most)))), relevant)


@attrs.frozen(kw_only=True)
class RankBiasedPrecision(Measure):
    """Rank-biased precision (Moffat and Zobel 2008)."""

    p: float = param(0.8, "Persistence: the probability of going on to the next document", gt=0, lt=1)
    graded: bool = param(
        False, "Use the label divided by the topic's highest label as the gain, as trec_eval does; `rel` has no effect"
    )

    @property
    def is_binary(self) -> bool:
        return not self.graded

    def tracks(self, labels: Floats) -> Flags:
        return labels > 0 if self.graded else super().tracks(labels)

    def per_topic(self, hits: Hits) -> Floats:
        discount = np.exp((hits.rank - 1) * np.log(self.p))
        if not self.graded:
            return (1 - self.p) * hits.total(discount)
        ideal = hits.judgments.ideal(None)
        return (1 - self.p) * ratio(hits.total(hits.label * discount), ideal.best(ideal.label))


@attrs.frozen(kw_only=True)
class Judged(Measure):
    """The share of the retrieved documents that is in the qrels, with any label."""

    def tracks(self, labels: Floats) -> Flags:
        return labels > -np.inf

    def per_topic(self, hits: Hits) -> Floats:
        return ratio(hits.count, hits.length)


@attrs.frozen(kw_only=True)
class InterpolatedPrecision(Measure):
    """The best precision at or beyond a level of recall, as in `IPrec@0.3`."""

    recall: float = param(0.0, "The level of recall", ge=0, le=1)
    after_at: ClassVar[str] = "recall"

    def per_topic(self, hits: Hits) -> Floats:
        needed = np.floor(self.recall * self.relevant(hits) + 0.5)
        return hits.best((hits.position >= hits.spread(needed)) * hits.position / hits.rank)


@attrs.frozen(kw_only=True)
class _Count(Measure):
    def mean(self, values: Floats) -> Floats:
        total: Floats = values.sum(axis=0)
        return total


@attrs.frozen(kw_only=True)
class Retrieved(_Count):
    """The number of documents retrieved, summed over topics."""

    @property
    def is_binary(self) -> bool:
        return False

    def per_topic(self, hits: Hits) -> Floats:
        return hits.length + np.zeros(hits.rank.shape[1])


@attrs.frozen(kw_only=True)
class Relevant(_Count):
    """The number of relevant documents, summed over topics."""

    def per_topic(self, hits: Hits) -> Floats:
        return self.relevant(hits) + np.zeros(hits.rank.shape[1])


@attrs.frozen(kw_only=True)
class RelevantRetrieved(_Count):
    """The number of relevant documents retrieved, summed over topics."""

    def per_topic(self, hits: Hits) -> Floats:
        return hits.count


@hookimpl
def metafuse_measures() -> dict[str, type]:
    return {
        "AP": AveragePrecision,
        "GMAP": GeometricAveragePrecision,
        "nDCG": NormalizedDiscountedGain,
        "DCG": DiscountedGain,
        "ERR": ExpectedReciprocalRank,
        "P": Precision,
        "R": Recall,
        "F1": F1,
        "RR": ReciprocalRank,
        "Rprec": RPrecision,
        "Success": Success,
        "Bpref": Bpref,
        "RBP": RankBiasedPrecision,
        "Judged": Judged,
        "IPrec": InterpolatedPrecision,
        "NumRet": Retrieved,
        "NumRel": Relevant,
        "NumRelRet": RelevantRetrieved,
    }
