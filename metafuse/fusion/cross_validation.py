"""The steps of training: read the inputs, cross-validate a method against baselines, and fit it on all topics."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from metafuse import __version__
from metafuse.data.doubts import check_labels, coverage_notes
from metafuse.data.loading import QrelsSource, RunSources, read_inputs
from metafuse.data.pool import Pool
from metafuse.data.splits import TopicGroups, describe_groups, group_numbers
from metafuse.defaults import DEFAULT_FOLDS, thread_count
from metafuse.errors import InputError, check_whole, warn
from metafuse.fusion.base import LinearFusion
from metafuse.fusion.engine_training import value_ranges
from metafuse.fusion.method import Method
from metafuse.fusion.model import Model
from metafuse.fusion.normalizing import check_scaling
from metafuse.fusion.recommendation import BEST_RUN, COMBSUM, FUSED, RRF, recommendation
from metafuse.fusion.training_topics import Training
from metafuse.fusion.weight_search import Layouts, WeightSearch
from metafuse.io.options import Reading
from metafuse.measures import base
from metafuse.measures.base import Measure
from metafuse.measures.comparison import Difference, compare_with_baseline
from metafuse.measures.evaluation import Evaluation, best_run, evaluate_run
from metafuse.search.progress import Batch

_CURVE_STEPS, _CURVE_TOPICS = 10, 500


@attrs.frozen
class Validation:
    """A model fitted on all topics, with the results of cross-validating its method."""

    model: Model
    held_out: Mapping[str, Evaluation]
    """The cross-validated scores of the method and of its baselines. It is empty if there were no folds."""
    fold_models: list[Model]
    gains: Mapping[str, Difference]
    """The method's gain over each baseline, in the measure that it was trained for."""
    best_run: str
    """The best single run on all the topics. It is empty if there were no folds."""

    @property
    def baselines(self) -> dict[str, Evaluation]:
        return {row: each for row, each in self.held_out.items() if row != FUSED}


def judged_pool(
    qrels: QrelsSource,
    runs: RunSources,
    method: Method,
    reading: Reading | None = None,
    topic_groups: TopicGroups = None,
    jobs: int | None = None,
    measures: Mapping[str, Measure] | None = None,
) -> Pool:
    """Read and align the runs, and refuse any input that would mislead the method, or the `measures` to report."""
    judged, loaded = read_inputs(qrels, runs, reading or Reading(), jobs)
    check_labels(judged, method.measure.rel)
    base.check_fit(measures or {method.measure_name: method.measure}, judged)
    warn(coverage_notes(judged, loaded, unanswered="fused without it"))
    pool = Pool.checked(loaded, judged, topic_groups)
    check_scaling(pool, method.normalizer)
    return pool


def validate_and_fit(
    pool: Pool,
    method: Method,
    measures: Mapping[str, Measure],
    folds: int | None,
    seed: int,
    jobs: int | None,
    progress: Callable[[float], None] = lambda done: None,
) -> Validation:
    """Cross-validate, then fit on all topics. If `folds` is None, use five, or fewer if topics are scarce."""
    check_whole("seed", seed, 0)
    check_learnable(pool, method.measure, method.measure_name)
    warn(filter(None, [method.fusion.limitation(pool)]))
    asked, method = method.window, method.for_lists_of(pool)
    if asked and asked > (longest := (method.engine and method.window) or pool.longest_list):
        warn([f"some lists end after {longest:,} documents, so training cannot see a window of {asked:,}"])
    if method.engine and (method.window or 0) < (method.measure.cutoff or 0):
        warn([f"{method.measure_name} looks past the window of {method.window}, where most engines end their results"])
    pool = pool.cut(method.window)
    if folds is None:
        folds = max(2, min(DEFAULT_FOLDS, pool.group_count)) if len(pool.topics) > 1 else 0
    layouts: Layouts = {}

    def search_for(step: int) -> WeightSearch:
        def report(batch: Batch) -> None:
            if batch.evaluations:
                progress((step + min(1, batch.evaluations / method.evaluations)) / (folds + 1))

        progress(step / (folds + 1))
        return method.weight_search(thread_count(jobs), report, layouts)

    combsum = Method.of(method.registry, fusion="combsum", normalizer=_baseline_normalizer(pool), depth=method.depth)
    rrf = Method.of(method.registry, fusion="rrf", depth=method.depth)
    baselines = {RRF: rrf.fit(pool), COMBSUM: combsum.fit(pool)} if folds else {}
    fold_models, parts = [], []
    for model, seen, unseen in fit_folds(method, pool, folds, seed, search_for):
        fold_models.append(model)
        parts.append(
            {
                FUSED: model.evaluate_pool(unseen, measures),
                **{row: each.evaluate_pool(unseen, measures) for row, each in baselines.items()},
                BEST_RUN: evaluate_run(best_run(seen, method.measure, method.depth), unseen, measures, method.depth),
            }
        )
    held_out = {row: Evaluation.joined([part[row] for part in parts]) for row in (parts[0] if parts else ())}
    search = search_for(folds)
    model = method.fit(pool, seed, search)
    settings, name = method.settings(), method.measure_name

    def gain(row: str, baseline: str) -> Difference:
        ours, groups = held_out[row], group_numbers(held_out[row].topics, pool.groups)
        return compare_with_baseline(
            ours.measures[name], {row: ours.values[name]}, held_out[baseline].values[name], groups
        )[row]

    gains = {row: gain(FUSED, row) for row in held_out if row != FUSED}
    advice: dict[str, Any] = {}
    best = best_run(pool, method.measure, method.depth) if gains else ""
    if gains:
        advice["gains"] = {row: attrs.asdict(each) for row, each in gains.items()}
        advice["recommendation"] = recommendation(gains, gain(BEST_RUN, RRF), best)
    about: dict[str, Any] = {
        **model.about,
        "training": model.evaluate_pool(pool, measures).means,
        "held_out": held_out[FUSED].means if held_out else None,
        **advice,
        **({"weight_range": ranges} if (ranges := influence_range(fold_models)) else {}),
        "topics": len(pool.topics),
        "folds": int(folds),
        **({"topic_groups": describe_groups(pool.groups)} if pool.groups else {}),
        "measure": method.measure_name,
        **{
            key: value
            for key, value in settings.items()
            if key in ("optimizer", "signed", "tune", "max_runs") and value
        },
        "evaluations": sum(result.evaluations for result in search.results),
        "budget": method.evaluations,
        "seed": int(seed),
        "metafuse": __version__,
    }
    return Validation(attrs.evolve(model, about=about), held_out, fold_models, gains, best)


def weight_curve(model: Model, pool: Pool, measure: Measure) -> list[tuple[float, float]]:
    """For a model of two runs, return pairs of the second run's weight and the training score that it would give.

    A model that is not a weighted sum is stood in for by one. Of many topics, an even sample is used.
    """
    pool = pool.of_runs(model.runs).cut(model.window)
    pool = pool.of_topics(pool.topic_ids[:: -(-len(pool.topics) // _CURVE_TOPICS)])
    if not isinstance(model.fusion, LinearFusion):
        plain = Method.of(model.registry, fusion="combsum", normalizer=_baseline_normalizer(pool), depth=model.depth)
        model = plain.fit(pool)
    search = Method.of(model.registry, fusion="combsum").weight_search()
    scales, curve = value_ranges(Training(pool, model.normalizer, search)), []
    for share in np.linspace(0, 1, _CURVE_STEPS + 1):
        weights = np.array([1 - share, share]) / scales
        changed = attrs.evolve(model, state={"weights": dict(zip(model.runs, weights.tolist(), strict=True))})
        curve.append((float(weights[1] / weights.sum()), changed.evaluate_pool(pool, {"": measure}).means[""]))
    return curve


def fit_folds(
    method: Method, pool: Pool, folds: int, seed: int, search_for: Callable[[int], WeightSearch]
) -> Iterator[tuple[Model, Pool, Pool]]:
    """For each fold, yield its model, its training topics and its held-out topics."""
    for fold, (seen, unseen) in enumerate(map(pool.split, pool.k_fold(folds) if folds else ())):
        yield method.fit(seen, seed, search_for(fold)), seen, unseen


def influence_range(models: Sequence[Model]) -> dict[str, list[float]]:
    """Return each run's lowest and highest weight across the models. A run that a model omits has weight 0."""
    found = [model.influence for model in models if model.influence]
    runs = dict.fromkeys(run for each in found for run in each)
    return {run: [round(end(each.get(run, 0) for each in found), 4) for end in (min, max)] for run in runs}


def check_learnable(pool: Pool, measure: Measure, name: str) -> None:
    if not any(base.located(measure, pooled.labels).any() for pooled in pool.topics):
        raise InputError(
            f"no run lists a document that counts for {name}, so there is nothing to learn from; "
            "check the document ids and the relevance level"
        )


def _baseline_normalizer(pool: Pool) -> str:
    """Choose the CombSUM baseline's normalizer: min-max, unless an infinite or extreme score rules it out."""
    ends = (scores[end] for pooled in pool.topics for scores in pooled.scores if len(scores) for end in (0, -1))
    return "reciprocal" if pool.fillers or any(abs(score) == float("inf") for score in ends) else "minmax"
