"""Fitting a model on some topics, and scoring it on others."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from metafuse.arrays import Ints, bounds_of
from metafuse.data.pool import Pool
from metafuse.errors import MetafuseError, PluginError, explained
from metafuse.fusion.model import Model
from metafuse.fusion.training import Training
from metafuse.measures.base import Measure
from metafuse.measures.evaluation import Evaluation, evaluate_labels
from metafuse.measures.hits import Judgments


def fit(training: Training) -> Model:
    method = training.method
    try:
        # Through JSON, so that a model just trained and the same model loaded again cannot differ.
        fitted, state = json.loads(json.dumps([training.fitted, method.fusion.fit(training)], allow_nan=False))
    except MetafuseError:
        raise
    except Exception as error:
        name = method.registry.name_of(method.fusion)
        raise PluginError(f"the fusion {name!r} failed to learn: {explained(error)}") from error
    return Model(
        runs=training.pool.names,
        fusion=method.fusion,
        normalizer=method.normalizer,
        state=state,
        fitted=fitted,
        depth=method.depth,
        distances=training.pool.distances,
        registry=method.registry,
    )


def evaluate_model(model: Model, pool: Pool, measures: Mapping[str, Measure]) -> Evaluation:
    """The figures of the very run that `fuse` would write."""
    pool = pool.of_runs(model.runs)
    return evaluate_rankings(pool, [rows for rows, _ in model.rank_pool(pool)], measures)


def evaluate_member(name: str, pool: Pool, measures: Mapping[str, Measure], depth: int) -> Evaluation:
    run = pool.names.index(name)
    return evaluate_rankings(pool, [lists.rows[run][:depth] for lists in pool.lists], measures)


def best_member(pool: Pool, measure: Measure, depth: int) -> str:
    return max(pool.names, key=lambda name: evaluate_member(name, pool, {"": measure}, depth).means[""])


def evaluate_rankings(pool: Pool, rankings: Sequence[Ints], measures: Mapping[str, Measure]) -> Evaluation:
    labels = np.concatenate([lists.labels[rows] for lists, rows in zip(pool.lists, rankings, strict=True)])
    judgments = Judgments.of([lists.judgments for lists in pool.lists])
    return evaluate_labels(measures, pool.topics, judgments, labels, bounds_of([len(rows) for rows in rankings]))
