"""The trials of a fusion study."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from metafuse.data.pool import Pool
from metafuse.data.splits import Split
from metafuse.fusion.evaluation import best_member, evaluate_member, evaluate_model, evaluate_rankings
from metafuse.fusion.fitting import fit
from metafuse.fusion.method import Method
from metafuse.fusion.model import Model
from metafuse.fusion.scaling import check_scaling
from metafuse.fusion.training import Layouts, Training
from metafuse.measures.base import Measure
from metafuse.measures.evaluation import Evaluation
from metafuse.measures.spelling import parse_measures
from metafuse.registry import Registry
from metafuse.search.protocol import Progress
from metafuse.study.trial import Case, Description, Outcome, Table, Trial, digest

_LAYOUTS_KEPT = 4


@attrs.frozen(eq=False, slots=False)
class FusionBench:
    description: Description
    pool: Pool
    qrels_digest: str
    run_digests: Mapping[str, str]
    splits: Sequence[Split]
    draws: Mapping[int | None, Sequence[tuple[str, ...]]]
    """The members of each draw, for each number of members."""
    members: int | None
    measure_names: Sequence[str]
    registry: Registry

    def cases(self, point: Table) -> list[Case]:
        splits = [digest(self.qrels_digest, split.train, split.test, self.pool.groups) for split in self.splits]
        return [
            Case(draw, fold, digest(split, [(name, self.run_digests[name]) for name in runs]), runs)
            for draw, runs in enumerate(self.draws[point.get("members", self.members)])
            for fold, split in enumerate(splits)
        ]

    def check(self, settings: Table) -> list[str]:
        if "fusion" not in settings:
            return []
        method = Method.of(self.registry, **settings)
        check_scaling(self.pool, method.normalizer)
        return list(filter(None, [method.fusion.limitation()]))

    def held_out_topics(self, case: Case) -> Sequence[str]:
        return self.splits[case.fold].test

    def execute(self, trial: Trial, progress: Progress, jobs: int) -> Outcome:
        settings, split = trial.variant.settings, self.splits[trial.case.fold]
        measures = parse_measures(self.measure_names, self.registry)
        pool, layouts = self._drawn(trial.case.runs)
        seen, unseen = pool.of_topics(split.train), pool.of_topics(split.test)
        if "best_member" in settings:
            return _best_member(seen, unseen, measures, settings["depth"])
        if len(layouts) > _LAYOUTS_KEPT:
            layouts.clear()
        training = Training(
            seen, Method.of(self.registry, **settings), [trial.seed, trial.case.draw], jobs, progress, layouts
        )
        training.warm_up()
        began = time.perf_counter()
        model = fit(training)
        trained = time.perf_counter()
        applied = (unseen if split.test else seen).of_runs(model.runs)
        rankings = [rows for rows, _ in model.rank_pool(applied)]
        fused = time.perf_counter()
        return Outcome(
            training=evaluate_model(model, seen, measures).means,
            **_held_out(evaluate_rankings(applied, rankings, measures) if split.test else None),
            weights=model.influence,
            learned={key: value for key, value in model.summary.items() if key != "influence"}
            | (_chosen(model) if training.method.tune or training.method.max_runs else {}),
            history=[list(step) for step in training.searches[0].history] if len(training.searches) == 1 else [],
            evaluations=sum(search.evaluations for search in training.searches),
            training_seconds=trained - began,
            fusion_seconds=fused - trained,
        )

    @functools.cached_property
    def _drawn(self) -> Callable[[tuple[str, ...]], tuple[Pool, Layouts]]:
        """Trials come case by case, so a draw's pool and layouts serve many before they are dropped."""
        pool = self.pool
        return functools.lru_cache(3)(lambda runs: (pool.of_runs(runs), {}))

    def __getstate__(self) -> Table:
        return attrs.asdict(self, recurse=False)


def _best_member(seen: Pool, unseen: Pool, measures: Mapping[str, Measure], depth: int) -> Outcome:
    name = best_member(seen, next(iter(measures.values())), depth)
    held_out = evaluate_member(name, unseen, measures, depth) if unseen.lists else None
    return Outcome(
        training=evaluate_member(name, seen, measures, depth).means,
        **_held_out(held_out),
        learned={"run": name},
    )


def _chosen(model: Model) -> Table:
    return {key: value for key, value in model.to_dict().items() if key in ("runs", "fusion", "normalizer")}


def _held_out(evaluation: Evaluation | None) -> dict[str, Any]:
    if evaluation is None:
        return {}
    return {
        "held_out": evaluation.means,
        "per_topic": {name: each.tolist() for name, each in evaluation.values.items()},
    }
