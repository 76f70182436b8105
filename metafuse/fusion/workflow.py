"""Training and fusing, from runs and qrels in any form."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

import attrs

from metafuse import __version__
from metafuse.data.coverage import coverage_notes
from metafuse.data.doubts import check_labels
from metafuse.data.options import Reading, ReadingOptions
from metafuse.data.pool import Pool
from metafuse.data.reading import read_inputs, read_unjudged
from metafuse.data.tables import Run
from metafuse.data.topic_groups import TopicGroups, describe_groups
from metafuse.defaults import DEFAULT_DEPTH, DEFAULT_EVALUATIONS, DEFAULT_FOLDS
from metafuse.errors import InputError, warn
from metafuse.fusion.evaluation import best_member, evaluate_member, evaluate_model
from metafuse.fusion.fitting import fit
from metafuse.fusion.method import Method
from metafuse.fusion.model import Model
from metafuse.fusion.scaling import check_scaling
from metafuse.fusion.training import Layouts, Training
from metafuse.measures import base
from metafuse.measures.base import Measure
from metafuse.measures.evaluation import Evaluation
from metafuse.measures.spelling import parse_measures
from metafuse.parameters import check_whole
from metafuse.registry import Registry, registry_with
from metafuse.threads import thread_count

FUSED, BEST_MEMBER, COMBSUM = "Fused", "Best single run", "CombSUM"


@attrs.frozen
class Outcome:
    model: Model
    held_out: Mapping[str, Evaluation]
    """Cross-validated figures of the method and of its baselines; empty without folds."""
    fold_models: list[Model]
    groups: Mapping[str, str]
    """The group of each topic that has variants."""

    @property
    def baselines(self) -> dict[str, Evaluation]:
        return {row: each for row, each in self.held_out.items() if row != FUSED}


def train(
    qrels: Any,
    runs: Any,
    *,
    fusion: Any = None,
    normalizer: Any = None,
    optimizer: Any = None,
    measure: Any = "AP",
    evaluations: int = DEFAULT_EVALUATIONS,
    signed: bool = False,
    tune: bool = False,
    max_runs: int | None = None,
    depth: int = DEFAULT_DEPTH,
    folds: int | None = 0,
    topic_groups: TopicGroups = None,
    seed: int = 0,
    jobs: int | None = None,
    registry: Registry | None = None,
    **options: Unpack[ReadingOptions],
) -> Model:
    """Fit a model on all judged topics. With `folds`, `model.about["held_out"]` has cross-validated figures."""
    registry = registry or registry_with()
    measures = parse_measures(measure, registry)
    settings = {"evaluations": evaluations, "signed": signed, "tune": tune, "max_runs": max_runs, "depth": depth}
    method = Method.of(registry, fusion, normalizer, optimizer, measure=next(iter(measures.values())), **settings)
    pool = judged_pool(qrels, runs, method, Reading.of(options), topic_groups, jobs)
    return validate_and_fit(pool, method, measures, folds, seed, jobs).model


def fuse(
    runs: Any,
    fusion: Any = "combsum",
    normalizer: Any = None,
    *,
    depth: int = DEFAULT_DEPTH,
    name: str = "metafuse",
    jobs: int | None = None,
    registry: Registry | None = None,
    **options: Unpack[ReadingOptions],
) -> Run:
    """Fuse runs by a method that needs no judgments."""
    method = Method.of(registry or registry_with(), fusion, normalizer, depth=depth)
    pool = Pool.checked(read_unjudged(runs, Reading.of(options), jobs))
    check_scaling(pool, method.normalizer)
    model = fit(Training(pool, method))
    warn(pool.gaps())
    return model.fuse_pool(pool, name)


def judged_pool(
    qrels: Any,
    runs: Any,
    method: Method,
    reading: Reading | None = None,
    topic_groups: TopicGroups = None,
    jobs: int | None = None,
) -> Pool:
    """Read and align the runs, and refuse any input that would mislead the method."""
    qrels, runs = read_inputs(qrels, runs, reading or Reading(), jobs)
    check_labels(qrels, method.measure.rel)
    warn(coverage_notes(qrels, runs))
    pool = Pool.checked(runs, qrels, topic_groups)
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
) -> Outcome:
    """Cross-validate, then fit on all topics. `folds` of None means five, or as many as there are topics."""
    check_whole("seed", seed, 0)
    check_learnable(pool, method.measure, method.measure_name)
    warn(filter(None, [method.fusion.limitation()]))
    if folds is None:
        folds = max(2, min(DEFAULT_FOLDS, pool.group_count)) if len(pool.lists) > 1 else 0
    splits = pool.k_fold(folds) if folds else []
    layouts: Layouts = {}

    def training_on(topics: Pool, step: int) -> Training:
        def report(spent: int, _: float | None) -> None:
            if spent:
                progress((step + min(1, spent / method.evaluations)) / (len(splits) + 1))

        progress(step / (len(splits) + 1))
        return Training(topics, method, seed, thread_count(jobs), report, layouts)

    plain = fit(Training(pool, Method.of(method.registry, "combsum", _baseline_normalizer(pool), depth=method.depth)))
    fold_models, parts = [], []
    for step, split in enumerate(splits):
        seen, unseen = pool.of_topics(split.train), pool.of_topics(split.test)
        fold_models.append(fit(training_on(seen, step)))
        member = best_member(seen, method.measure, method.depth)
        parts.append(
            {
                FUSED: evaluate_model(fold_models[-1], unseen, measures),
                COMBSUM: evaluate_model(plain, unseen, measures),
                BEST_MEMBER: evaluate_member(member, unseen, measures, method.depth),
            }
        )
    held_out = {row: Evaluation.joined([part[row] for part in parts]) for row in (parts[0] if parts else ())}
    training = training_on(pool, len(splits))
    model = fit(training)
    settings = method.settings()
    about: dict[str, Any] = {
        "training": evaluate_model(model, pool, measures).means,
        "held_out": held_out[FUSED].means if held_out else None,
        **({"weight_range": ranges} if (ranges := influence_range(fold_models)) else {}),
        "topics": len(pool.lists),
        "folds": int(folds),
        **({"topic_groups": describe_groups(pool.groups)} if pool.groups else {}),
        "measure": method.measure_name,
        **{
            key: value
            for key, value in settings.items()
            if key in ("optimizer", "signed", "tune", "max_runs") and value
        },
        "evaluations": sum(search.evaluations for search in training.searches),
        "budget": method.evaluations,
        "seed": int(seed),
        "metafuse": __version__,
    }
    return Outcome(attrs.evolve(model, about=about), held_out, fold_models, pool.groups)


def influence_range(models: Sequence[Model]) -> dict[str, list[float]]:
    """Each run's lowest and highest weight among some models. One that a model leaves out has 0 there."""
    found = [model.influence for model in models if model.influence]
    runs = dict.fromkeys(run for each in found for run in each)
    return {run: [round(end(each.get(run, 0) for each in found), 4) for end in (min, max)] for run in runs}


def check_learnable(pool: Pool, measure: Measure, name: str) -> None:
    if not any(base.located(measure, lists.labels).any() for lists in pool.lists):
        raise InputError(
            f"no run lists a document that counts for {name}, so there is nothing to learn from; "
            "check the document ids and the relevance level"
        )


def _baseline_normalizer(pool: Pool) -> str:
    """The CombSUM baseline uses min-max, unless an infinite or a far-out score rules that out."""
    ends = (scores[end] for lists in pool.lists for scores in lists.scores if len(scores) for end in (0, -1))
    return "reciprocal" if pool.fillers or any(abs(score) == float("inf") for score in ends) else "minmax"
