"""Why a model does what it does: what each run adds, how the runs overlap, and where fusion gains and loses."""

import contextlib
from typing import Any, Unpack

import attrs
import numpy as np

from metafuse.arrays import Floats
from metafuse.data.naming import name_runs
from metafuse.data.options import ReadingOptions
from metafuse.data.pool import Pool
from metafuse.data.topic_groups import TopicGroups
from metafuse.defaults import DEFAULT_FOLDS
from metafuse.errors import InputError
from metafuse.fusion.evaluation import evaluate_member, evaluate_model, member_figures
from metafuse.fusion.fitting import fit
from metafuse.fusion.method import Method
from metafuse.fusion.model import Model
from metafuse.fusion.training import Layouts, Training
from metafuse.fusion.workflow import influence_range, judged_pool
from metafuse.measures.spelling import parse_measures
from metafuse.threads import thread_count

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
    qrels: Any,
    runs: Any,
    *,
    measure: Any = None,
    folds: int = DEFAULT_FOLDS,
    topic_groups: TopicGroups = None,
    jobs: int | None = None,
    **options: Unpack[ReadingOptions],
) -> Explanation:
    """If the model was trained without folds, it is trained again in `folds` folds for the weights' spread."""
    name, chosen = next(iter(parse_measures(measure or model.about.get("measure", "AP"), model.registry).items()))
    plain = Method.of(model.registry, "combsum", model.normalizer, measure=chosen)
    pool = judged_pool(qrels, model.pick(name_runs(runs, qrels)), plain, model.reading(options), topic_groups, jobs)
    fused, alone = evaluate_model(model, pool, {name: chosen}), member_figures(pool, chosen, model.depth)
    best, overlap = pool.names[int(alone.argmax())], _overlap(pool)
    gains = fused.values[name] - evaluate_member(best, pool, {name: chosen}, model.depth).values[name]
    ranges = model.about.get("weight_range") or _refitted_range(model, pool, min(folds, pool.group_count), jobs)
    only = np.zeros(len(pool.names), int)
    for lists in pool.lists:
        rare = (lists.labels >= chosen.rel) & (lists.votes == 1)
        only += [int(rare[rows].sum()) for rows in lists.rows]
    parts = {
        run: RunPart(
            (model.influence or {}).get(run),
            ranges.get(run),
            float(alone[index]),
            fused.means[name] - evaluate_model(model, pool.silencing(run), {name: chosen}).means[name],
            int(only[index]),
            {other: float(share) for other, share in zip(pool.names, overlap[index], strict=True) if other != run},
        )
        for index, run in enumerate(pool.names)
    }
    ordered = {pool.topics[index]: float(gains[index]) for index in np.argsort(-gains, kind="stable")}
    return Explanation(name, fused.means[name], model.summary.get("choice", ""), best, parts, ordered)


def _overlap(pool: Pool) -> Floats:
    total = np.zeros((len(pool.names), len(pool.names)))
    for lists in pool.lists:
        top = np.zeros((len(pool.names), len(lists)), np.float32)
        for flags, rows in zip(top, lists.rows, strict=True):
            flags[rows[:OVERLAP_DEPTH]] = 1
        sizes = top.sum(axis=1)
        total += top @ top.T / np.maximum(np.maximum.outer(sizes, sizes), 1)
    return total / len(pool.lists)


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
        model.fusion,
        model.normalizer,
        optimizer,
        measure=about.get("measure", "AP"),
        depth=model.depth,
        **settings,
    )
    layouts: Layouts = {}
    trainings = (
        Training(pool.of_topics(split.train), method, about.get("seed", 0), thread_count(jobs), None, layouts)
        for split in pool.k_fold(folds)
    )
    with contextlib.suppress(InputError):  # a fold may have nothing to learn from
        return influence_range(list(map(fit, trainings)))
    return {}
