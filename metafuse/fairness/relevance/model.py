"""Turning relevance signals into probabilities of relevance, calibrated on the training queries."""

from collections.abc import Sequence

import attrs
import numpy as np

from metafuse.arrays import Floats, Ints
from metafuse.data.splits import k_fold
from metafuse.data.tables import Run
from metafuse.fairness.io.samples import Sample
from metafuse.fairness.relevance.signals import Evidence, Family
from metafuse.logistic import fit_logistic, sigmoid

_PENALTY = 10.0
_FOLDS = 5


@attrs.frozen(eq=False)
class RelevanceModel:
    """A logistic regression that uses each signal twice: raw, and standardised within its query."""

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
        """Split each candidate's logit into its query's mean logit and each family's deviation from that mean."""
        inputs = _inputs(evidence, self.families)
        parts = np.nan_to_num((np.hstack(inputs) - self.centre) / self.scale).clip(-10, 10) * self.weights
        by_family = np.add.reduceat(parts, np.cumsum([0, *(each.shape[1] for each in inputs[:-1])]), axis=1)
        level = _query_means(by_family, evidence.bounds)
        return np.column_stack([self.intercept + level.sum(axis=1), (by_family - level)[:, 1:]])


def held_out_terms(evidence: Evidence, families: Sequence[Family]) -> Floats:
    """Compute each training query's terms with a model that did not see it, so that they are not optimistic."""
    places = [str(place) for place in range(len(evidence.queries))]
    terms = RelevanceModel.fit(evidence, families).terms(evidence)
    for split in k_fold(places, min(_FOLDS, len(places))) if len(places) > 1 else ():
        held_out = np.repeat(np.isin(places, split.test), np.diff(evidence.bounds))
        terms[held_out] = RelevanceModel.fit(evidence, families, ~held_out).terms(evidence)[held_out]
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


def are_labels(estimates: Run, training: Sample) -> bool:
    """True if the estimates equal the training queries' judgments, and so are not a classifier's predictions."""
    given = estimates.to_dict()
    return all(
        given[name].get(document, 0) == (label > 0)
        for name, query in training.queries.items()
        if name in given
        for document, label in query.labels.items()
        if label is not None
    )


def as_probabilities(estimates: Run, evidence: Evidence, own: list[Floats]) -> tuple[list[Floats], str]:
    """Convert the estimates to probabilities for each query's candidates, and return a note that says how.

    `own` holds the relevance model's probabilities.
    """
    given = estimates.to_dict()
    scores = [
        np.array([given.get(query.id, {}).get(each, -np.inf) for each in documents])
        for query, documents in zip(evidence.queries, evidence.documents, strict=True)
    ]
    answered = [index for index, query in enumerate(evidence.queries) if query.id in given]
    values, found = estimates.values, list(own)
    # Fused scores may also lie between 0 and 1, but they seldom sum to the expected number of relevant documents.
    ratio = sum(scores[i].clip(0).sum() for i in answered) / max(1e-9, sum(own[i].sum() for i in answered))
    literal = np.isin(values, (0, 1)).all() or (values.min() >= 0 and values.max() <= 1 and 0.6 < ratio < 1 / 0.6)
    for index in answered:
        found[index] = scores[index].clip(0) if literal else _in_order_of(scores[index], own[index])
    how = (
        "are taken as probabilities"
        if literal
        else "give the order only, and the relevance model gives the probability at each rank"
    )
    return found, f"{estimates.label}: its scores {how}, without calibration on the training queries"


def _in_order_of(scores: Floats, probabilities: Floats) -> Floats:
    _, level, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return np.asarray((np.bincount(np.repeat(np.arange(len(counts)), counts), np.sort(probabilities)) / counts)[level])
