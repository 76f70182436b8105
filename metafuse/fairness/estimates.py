"""Outside estimates of relevance that cannot be calibrated on the training queries, or need not be."""

import numpy as np

from metafuse.arrays import Floats
from metafuse.data.tables import Run
from metafuse.fairness.samples import Sample
from metafuse.fairness.signals import Evidence


def are_labels(estimates: Run, training: Sample) -> bool:
    """Whether they are the training queries' very judgments, and not some classifier's guesses."""
    given = estimates.to_dict()
    return all(
        given[name].get(document, 0) == (grade > 0)
        for name, query in training.queries.items()
        if name in given
        for document, grade in query.grades.items()
        if grade is not None
    )


def as_probabilities(estimates: Run, evidence: Evidence, own: list[Floats]) -> tuple[list[Floats], str]:
    """For each query its candidates' probabilities, and a note of how they were had. `own` are the model's."""
    given = estimates.to_dict()
    scores = [
        np.array([given.get(query.id, {}).get(each, -np.inf) for each in documents])
        for query, documents in zip(evidence.queries, evidence.documents, strict=True)
    ]
    answered = [index for index, query in enumerate(evidence.queries) if query.id in given]
    values, found = estimates.values, list(own)
    # Fused scores may lie between 0 and 1 too, but then they seldom add up to the relevant documents to expect.
    ratio = sum(scores[i].clip(0).sum() for i in answered) / max(1e-9, sum(own[i].sum() for i in answered))
    literal = np.isin(values, (0, 1)).all() or (values.min() >= 0 and values.max() <= 1 and 0.6 < ratio < 1 / 0.6)
    for index in answered:
        found[index] = scores[index].clip(0) if literal else _in_order_of(scores[index], own[index])
    how = "are taken as probabilities" if literal else "give the order only, and our model the probability at each rank"
    return found, f"{estimates.label}: its scores {how}, without calibration on the training queries"


def _in_order_of(scores: Floats, probabilities: Floats) -> Floats:
    _, level, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return np.asarray((np.bincount(np.repeat(np.arange(len(counts)), counts), np.sort(probabilities)) / counts)[level])
