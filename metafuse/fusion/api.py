"""The public functions that train and fuse, from runs and qrels in any form."""

from collections.abc import Iterable
from typing import Unpack

from metafuse.components.registry import Registry, registry_with
from metafuse.components.specs import Spec
from metafuse.data.pool import Pool
from metafuse.data.reading import QrelsSource, RunSources, read_unjudged
from metafuse.data.splits import TopicGroups
from metafuse.data.tables import Run
from metafuse.defaults import DEFAULT_DEPTH
from metafuse.errors import warn
from metafuse.fusion.base import Fusion
from metafuse.fusion.cross_validation import judged_pool, validate_and_fit
from metafuse.fusion.method import Method
from metafuse.fusion.model import Model
from metafuse.fusion.normalizing import Normalizer, check_scaling
from metafuse.io.options import Reading, ReadingOptions
from metafuse.measures.base import Measure
from metafuse.measures.spelling import parse_measures
from metafuse.search.loop import Optimizer


def train(
    qrels: QrelsSource,
    runs: RunSources,
    *,
    fusion: Spec[Fusion] | None = None,
    normalizer: Spec[Normalizer] | None = None,
    optimizer: Spec[Optimizer] | None = None,
    measure: str | Measure | Iterable[str | Measure] = "AP",
    evaluations: int | None = None,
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
    method = Method.of(
        registry,
        fusion=fusion,
        normalizer=normalizer,
        optimizer=optimizer,
        evaluations=evaluations,
        signed=signed,
        tune=tune,
        max_runs=max_runs,
        measure=next(iter(measures.values())),
        depth=depth,
    )
    pool = judged_pool(qrels, runs, method, Reading.of(options), topic_groups, jobs)
    return validate_and_fit(pool, method, measures, folds, seed, jobs).model


def fuse(
    runs: RunSources,
    fusion: Spec[Fusion] = "combsum",
    normalizer: Spec[Normalizer] | None = None,
    *,
    depth: int = DEFAULT_DEPTH,
    name: str = "metafuse",
    jobs: int | None = None,
    registry: Registry | None = None,
    **options: Unpack[ReadingOptions],
) -> Run:
    """Fuse runs by a method that needs no judgments."""
    method = Method.of(registry or registry_with(), fusion=fusion, normalizer=normalizer, depth=depth)
    pool = Pool.checked(read_unjudged(runs, Reading.of(options), jobs))
    check_scaling(pool, method.normalizer)
    model = method.fit(pool)
    warn(pool.gaps())
    return model.fuse_pool(pool, name)
