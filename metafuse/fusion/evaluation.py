"""The figures of rankings of a pool's documents."""

from collections.abc import Mapping, Sequence

import numpy as np

from metafuse.arrays import Floats, Ints, bounds_of
from metafuse.data.pool import Pool
from metafuse.fusion.model import Model
from metafuse.measures.base import Measure
from metafuse.measures.evaluation import Evaluation, evaluate_labels
from metafuse.measures.hits import Judgments


def evaluate_model(model: Model, pool: Pool, measures: Mapping[str, Measure]) -> Evaluation:
    """The figures of the very run that `fuse` would write."""
    pool = pool.of_runs(model.runs)
    return evaluate_rankings(pool, [rows for rows, _ in model.rank_pool(pool)], measures)


def evaluate_member(name: str, pool: Pool, measures: Mapping[str, Measure], depth: int) -> Evaluation:
    run = pool.names.index(name)
    return evaluate_rankings(pool, [lists.rows[run][:depth] for lists in pool.lists], measures)


def member_figures(pool: Pool, measure: Measure, depth: int) -> Floats:
    return np.array([evaluate_member(name, pool, {"": measure}, depth).means[""] for name in pool.names])


def best_member(pool: Pool, measure: Measure, depth: int) -> str:
    return pool.names[int(member_figures(pool, measure, depth).argmax())]


def evaluate_rankings(pool: Pool, rankings: Sequence[Ints], measures: Mapping[str, Measure]) -> Evaluation:
    labels = np.concatenate([lists.labels[rows] for lists, rows in zip(pool.lists, rankings, strict=True)])
    judgments = Judgments.of([lists.judgments for lists in pool.lists])
    return evaluate_labels(measures, pool.topics, judgments, labels, bounds_of([len(rows) for rows in rankings]))
