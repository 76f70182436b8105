"""From evidence to probabilities of relevance, calibrated on the training queries."""

from collections.abc import Sequence

import attrs
import numpy as np

from metafuse.arrays import Floats, Ints
from metafuse.fairness.signals import Evidence, Family
from metafuse.logistic import fit_logistic, sigmoid

_PENALTY = 10.0
_FOLDS = 5


@attrs.frozen(eq=False)
class RelevanceModel:
    """A logistic regression on each signal, as it is and standardised within its query."""

    families: Sequence[Family]
    centre: Floats
    scale: Floats
    weights: Floats
    intercept: float

    @classmethod
    def fit(
        cls, evidence: Evidence, families: Sequence[Family], rows: np.ndarray | slice = slice(None)
    ) -> "RelevanceModel":
        table = np.hstack(_inputs(evidence, families))[rows]
        known = ~np.isnan(table)
        centre = np.nansum(table, axis=0) / np.maximum(known.sum(axis=0), 1)
        centred = np.where(known, table - centre, 0)
        scale = np.where(centred.std(axis=0) > 1e-9, centred.std(axis=0), np.inf)
        weights, [intercept] = fit_logistic(centred / scale, evidence.relevant[rows], _PENALTY)
        return cls(families, centre, scale, weights, float(intercept))

    def terms(self, evidence: Evidence) -> Floats:
        """Each candidate's logit in parts: its query's level, and then how each family sets it apart from that."""
        inputs = _inputs(evidence, self.families)
        parts = np.nan_to_num((np.hstack(inputs) - self.centre) / self.scale).clip(-10, 10) * self.weights
        by_family = np.add.reduceat(parts, np.cumsum([0, *(each.shape[1] for each in inputs[:-1])]), axis=1)
        level = _query_means(by_family, evidence.bounds)
        return np.column_stack([self.intercept + level.sum(axis=1), (by_family - level)[:, 1:]])


def held_out_terms(evidence: Evidence, families: Sequence[Family]) -> Floats:
    """The terms of the training queries, each from a model that did not see it, and so no better than on new ones."""
    folds = min(_FOLDS, len(evidence.queries))
    fold = np.repeat(np.arange(len(evidence.queries)) % folds, np.diff(evidence.bounds))
    terms = RelevanceModel.fit(evidence, families).terms(evidence)
    for each in range(folds):
        if (fold != each).any():
            terms[fold == each] = RelevanceModel.fit(evidence, families, fold != each).terms(evidence)[fold == each]
    return terms


def probabilities(terms: Floats, signal_weights: Floats) -> Floats:
    return sigmoid(terms[..., 0] + (terms[..., 1:] * signal_weights).sum(axis=-1))


def _inputs(evidence: Evidence, families: Sequence[Family]) -> list[Floats]:
    sizes = np.diff(evidence.bounds)
    inputs = [np.log(np.repeat(sizes, sizes))[:, None]]
    for family in families:
        raw = evidence.signals[family]
        centred = raw - _query_means(raw, evidence.bounds)
        deviation = np.sqrt(_query_means(centred**2, evidence.bounds))
        missing = np.isnan(raw).all(axis=1, keepdims=True)
        inputs.append(np.hstack([raw, centred / np.where(deviation > 1e-9, deviation, np.inf), missing]))
    return inputs


def _query_means(values: Floats, bounds: Ints) -> Floats:
    """For each row, the mean of the known values of its query."""
    sizes = np.diff(bounds)
    sums, counts = (
        np.add.reduceat(each, bounds[:-1][sizes > 0], axis=0, dtype=float)
        for each in (np.nan_to_num(values), ~np.isnan(values))
    )
    return np.repeat(sums / np.maximum(counts, 1), sizes[sizes > 0], axis=0)
