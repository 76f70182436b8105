"""Why a model does what it does: what each run adds, how the runs overlap, and where fusion gains and loses."""

import contextlib
from typing import Unpack

import attrs
import numpy as np

from metafuse.arrays import Floats
from metafuse.data.naming import name_runs
from metafuse.data.pool import Pool
from metafuse.data.reading import QrelsSource, RunSources
from metafuse.data.splits import TopicGroups
from metafuse.defaults import DEFAULT_FOLDS, thread_count
from metafuse.errors import InputError
from metafuse.fusion.cross_validation import fit_folds, influence_range, judged_pool
from metafuse.fusion.method import Method
from metafuse.fusion.model import Model
from metafuse.io.options import ReadingOptions
from metafuse.measures.base import Measure
from metafuse.measures.evaluation import evaluate_run, run_scores
from metafuse.measures.spelling import parse_measures

OVERLAP_DEPTH = 100


@attrs.frozen
class RunPart:
    weight: float | None
    weight_range: list[float] | None
    """Its lowest and highest weight in the folds of a cross-validation."""
    alone: float
    loss_if_dropped: float
    """With the other weights left as they are."""
    only_relevant: int
    """Relevant documents that no other run lists."""
    overlap: dict[str, float]
    """With each other run: the mean share of their first 100 documents that both have."""


@attrs.frozen
class Explanation:
    measure: str
    fused: float
    choice: str
    best_run: str
    runs: dict[str, RunPart]
    gains: dict[str, float]
    """For each topic, over the best single run; the largest first."""


def explain(
    model: Model,
    qrels: QrelsSource,
    runs: RunSources,
    *,
    measure: str | Measure | None = None,
    folds: int = DEFAULT_FOLDS,
    topic_groups: TopicGroups = None,
    jobs: int | None = None,
    **options: Unpack[ReadingOptions],
) -> Explanation:
    """If the model was trained without folds, it is trained again in `folds` folds for the weights' spread."""
    name, chosen = next(iter(parse_measures(measure or model.about.get("measure", "AP"), model.registry).items()))
    plain = Method.of(model.registry, fusion="combsum", normalizer=model.normalizer, measure=chosen)
    pool = judged_pool(qrels, model.pick(name_runs(runs, qrels)), plain, model.reading(options), topic_groups, jobs)
    fused, alone = model.evaluate_pool(pool, {name: chosen}), run_scores(pool, chosen, model.depth)
    best, overlap = pool.names[int(alone.argmax())], _overlap(pool)
    gains = fused.values[name] - evaluate_run(best, pool, {name: chosen}, model.depth).values[name]
    ranges = model.about.get("weight_range") or _refitted_range(model, pool, min(folds, pool.group_count), jobs)
    only = np.zeros(len(pool.names), int)
    for pooled in pool.topics:
        rare = (pooled.labels >= chosen.rel) & (pooled.votes == 1)
        only += [int(rare[rows].sum()) for rows in pooled.rows]
    parts = {
        run: RunPart(
            (model.influence or {}).get(run),
            ranges.get(run),
            float(alone[index]),
            fused.means[name] - model.evaluate_pool(pool.silencing(run), {name: chosen}).means[name],
            int(only[index]),
            {other: float(share) for other, share in zip(pool.names, overlap[index], strict=True) if other != run},
        )
        for index, run in enumerate(pool.names)
    }
    ordered = {pool.topic_ids[index]: float(gains[index]) for index in np.argsort(-gains, kind="stable")}
    return Explanation(name, fused.means[name], model.summary.get("choice", ""), best, parts, ordered)


def _overlap(pool: Pool) -> Floats:
    total = np.zeros((len(pool.names), len(pool.names)))
    for pooled in pool.topics:
        top = np.zeros((len(pool.names), len(pooled)), np.float32)
        for flags, rows in zip(top, pooled.rows, strict=True):
            flags[rows[:OVERLAP_DEPTH]] = 1
        sizes = top.sum(axis=1)
        total += top @ top.T / np.maximum(np.maximum.outer(sizes, sizes), 1)
    return total / len(pool.topics)


def _refitted_range(model: Model, pool: Pool, folds: int, jobs: int | None) -> dict[str, list[float]]:
    about = model.about
    optimizer = about.get("optimizer")
    if (
        folds < 2
        or model.influence is None
        or (optimizer and optimizer["name"] not in model.registry.components["optimizer"])
    ):
        return {}
    settings = {
        "evaluations": about.get("budget"),
        "signed": about.get("signed", False),
        "tune": about.get("tune", False),
    }
    method = Method.of(
        model.registry,
        fusion=model.fusion,
        normalizer=model.normalizer,
        optimizer=optimizer,
        measure=about.get("measure", "AP"),
        depth=model.depth,
        **settings,
    )
    search = method.weight_search(thread_count(jobs))
    fitted = fit_folds(method, pool, folds, about.get("seed", 0), lambda _: search)
    with contextlib.suppress(InputError):  # a fold may have nothing to learn from
        return influence_range([each for each, _, _ in fitted])
    return {}
