"""Studies of fusion methods on runs and qrels."""

import functools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs

from metafuse.components.parameters import ParameterError, at_key, build
from metafuse.components.registry import Registry
from metafuse.data.doubts import check_labels, coverage_notes
from metafuse.data.pool import Pool
from metafuse.data.splits import describe_groups
from metafuse.defaults import DEFAULT_FOLDS
from metafuse.errors import InputError, counted, some
from metafuse.fusion.cross_validation import BEST_RUN, check_learnable
from metafuse.fusion.method import Method
from metafuse.fusion.normalizing import check_scaling
from metafuse.fusion.settings import Settings
from metafuse.fusion.weight_search import Layouts
from metafuse.measures.base import check_fit
from metafuse.measures.evaluation import Evaluation, best_run, evaluate_rankings, evaluate_run
from metafuse.measures.spelling import parse_measures
from metafuse.search.loop import Progress
from metafuse.study.kinds.base import Outline, StudyKind
from metafuse.study.kinds.fusion.inputs import (
    FoldsAndDraws,
    FusionData,
    FusionScenario,
    describe_protocol,
    draw_runs,
    read_run_groups,
    splits_for,
)
from metafuse.study.trials import Case, Description, Display, TomlTable, Trial, TrialResult, digest

_LAYOUTS_KEPT = 4


class FusionStudy(StudyKind):
    name, table, scenario_keys, method_keys = "fusion", None, FusionScenario, Settings
    display = Display(
        training_note="Training scores are optimistic: the model has seen those topics.",
        time_charts=True,
        export_suffix=".json",
        export_hint="A name ending in .json gives the model; any other, such as fused.run, gives the fused run.",
    )
    scenario: FusionScenario

    def __init__(self, scenario: FusionScenario, folder: Path, registry: Registry) -> None:
        super().__init__(scenario, folder, registry)
        self._data = FusionData(scenario, folder)
        with at_key("measures"):
            self._measures = parse_measures(["AP"] if scenario.measures is None else scenario.measures, registry)
        self._optimised = next(iter(self._measures.values()))

    @classmethod
    def new_method(cls, registry: Registry) -> TomlTable:
        return {"fusion": "linear"}

    def outline(self, points: Sequence[TomlTable]) -> Outline:
        data, protocol, sizes = self.scenario.data, self.scenario.protocol, self._sizes(points)
        for key in ("qrels", "runs"):
            if not data.simulate and not getattr(data, key):
                raise ParameterError(f"data.{key}", "is missing; give qrels and runs, or a simulate table")
        if protocol.draws > 1 and sizes == [None]:
            raise ParameterError("protocol.draws", "there is nothing to draw; say how many runs with `members`")
        run_files = self._data.run_files([], fetch=False)
        found = {name: name for name in data.simulate.groups} if data.simulate else self._data.run_names(run_files)
        names = self._data.kept(found)
        source = f"{counted(len(names), 'run')} ({some(names, 4)})"
        if data.simulate:
            source = f"{counted(data.simulate.runs, 'simulated run')} on {counted(data.simulate.topics, 'topic')}"
        folds = (
            1 if protocol.explicit else {None: DEFAULT_FOLDS, 0: 1, "odd-even": 2}.get(protocol.folds, protocol.folds)
        )
        best = {BEST_RUN: {"best_member": True, "depth": self.scenario.depth}}
        return Outline(
            measures=self._measures,
            holds_out=protocol.folds != 0,
            dimensions=[size or len(names) for size in sizes],
            facts={"Data": source, "Protocol": describe_protocol(self.scenario)},
            data_keys=("members",),
            cases=protocol.draws * int(folds or 1),
            files=[*self._data.single_files(fetch=False).values(), *map(Path, run_files.values())],
            added_methods=best if self.scenario.best_member else {},
        )

    def resolve(self, table: TomlTable) -> TomlTable:
        # Refuse `measure` and `depth` in a method's table, because they are set for the whole scenario.
        build(Settings, table)
        return Method.of(self.registry, measure=self._optimised, depth=self.scenario.depth, **table).settings()

    def load(self, points: Sequence[TomlTable], jobs: int) -> Description:
        protocol, simulated, files = self.scenario.protocol, self.scenario.data.simulate, self._data.single_files()
        qrels, runs, inputs, notes = self._data.read(files, jobs)
        check_labels(qrels, self._optimised.rel)
        check_fit(self._measures, qrels)
        notes += coverage_notes(qrels, runs)
        self._pool = pool = Pool.checked(runs, qrels, files.get("topic_groups", protocol.topic_groups))
        check_learnable(pool, self._optimised, next(iter(self._measures)))
        with at_key("data.groups"):
            groups = simulated.groups if simulated else read_run_groups(files.get("groups"), pool.names)
        with at_key("protocol"):
            self._splits = splits = splits_for(protocol, pool, files)
            groups = {name: groups[name] for name in pool.names}
            self._draws = {
                size: draw_runs(groups, size, protocol.draws, self.scenario.seed) for size in self._sizes(points)
            }
        self._split_digests = [digest(qrels.digest, split.train, split.test, pool.groups) for split in splits]
        self._run_digests = {run.name: run.digest for run in runs}
        sizes = f" ({len(splits[0].train):,} and {len(splits[0].test):,})" if protocol.explicit else ""
        caption = (
            f"{counted(len(runs), 'simulated run' if simulated else 'run')}, {counted(len(pool.topics), 'topic')}; "
        )
        caption += f"{describe_protocol(self.scenario, len(splits))}{sizes}."
        if pool.groups:
            caption += f" There are {describe_groups(pool.groups)}; each group counts once in the tests."
        return Description(
            caption=caption,
            topics=sorted(topic for split in splits for topic in split.test),
            topic_groups=dict(pool.groups),
            inputs=inputs,
            simulated=simulated is not None,
            notes=notes,
        )

    def cases(self, point: TomlTable) -> list[Case]:
        return [
            Case(
                draw,
                fold,
                digest(self._split_digests[fold], [(run, self._run_digests[run]) for run in runs]),
                runs,
                split.test,
            )
            for draw, runs in enumerate(self._draws[point.get("members", self.scenario.protocol.members)])
            for fold, split in enumerate(self._splits)
        ]

    def run(self, trial: Trial, progress: Progress, jobs: int) -> TrialResult:
        settings, measures = trial.variant.settings, self._measures
        pool, layouts = self._drawn(trial.case.runs)
        seen, unseen = pool.split(self._splits[trial.case.fold])
        if "best_member" in settings:
            name, depth = best_run(seen, self._optimised, settings["depth"]), settings["depth"]
            held_out = _held_out(evaluate_run(name, unseen, measures, depth)) if unseen.topics else {}
            return TrialResult(
                training=evaluate_run(name, seen, measures, depth).means, **held_out, learned={"run": name}
            )
        if len(layouts) > _LAYOUTS_KEPT:
            layouts.clear()
        method = Method.of(self.registry, **settings)
        search = method.weight_search(jobs, progress, layouts)
        method.warm_up(seen, search)
        began = time.perf_counter()
        model, trained = method.fit(seen, [trial.seed, trial.case.draw], search), time.perf_counter()
        applied = (unseen if unseen.topics else seen).of_runs(model.runs)
        rankings, fused = [rows for rows, _ in model.rank_pool(applied)], time.perf_counter()
        learned = {key: value for key, value in model.summary.items() if key != "influence"}
        if method.tune or method.max_runs:
            learned |= {key: value for key, value in model.to_dict().items() if key in ("runs", "fusion", "normalizer")}
        return TrialResult(
            training=model.evaluate_pool(seen, measures).means,
            **(_held_out(evaluate_rankings(applied, rankings, measures)) if unseen.topics else {}),
            weights=model.influence,
            learned=learned,
            history=[list(step) for step in search.results[0].history] if len(search.results) == 1 else [],
            evaluations=sum(result.evaluations for result in search.results),
            training_seconds=trained - began,
            fusion_seconds=fused - trained,
        )

    def uses_seed(self, settings: TomlTable) -> bool:
        fusion = settings.get("fusion")
        return "optimizer" in settings or bool(fusion and self.registry.create("fusion", fusion).is_stochastic)

    def check(self, settings: TomlTable) -> list[str]:
        if "fusion" not in settings:
            return []
        method = Method.of(self.registry, **settings)
        check_scaling(self._pool, method.normalizer)
        return list(filter(None, [method.fusion.limitation()]))

    def export(self, settings: TomlTable, path: Path, jobs: int) -> str:
        if "fusion" not in settings:
            raise InputError("this row is one of the input runs, so there is nothing to save")
        method, seed = Method.of(self.registry, **settings), self.scenario.seed
        model = method.fit(self._pool, seed, method.weight_search(jobs))
        if path.suffix.lower() == ".json":
            attrs.evolve(model, about={"topics": len(self._pool.topics), "seed": seed, **settings}).save(path)
            return "the model, fitted on all runs and all judged topics"
        # The pool holds only the judged topics, and the fused run should answer the others too.
        _, runs, *_ = self._data.read(self._data.single_files(), jobs)
        model.fuse_pool(Pool.align(runs), "metafuse").save(path)
        return "the fused run, fitted on all runs and all judged topics"

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_drawn"}

    @functools.cached_property
    def _drawn(self) -> Callable[[tuple[str, ...]], tuple[Pool, Layouts]]:
        """A small cache of each draw's pool and layouts.

        Trials are ordered by case, so an entry serves many of them.
        """
        pool = self._pool
        return functools.lru_cache(3)(lambda runs: (pool.of_runs(runs), {}))

    def _sizes(self, points: Sequence[TomlTable]) -> list[int | None]:
        """The numbers of runs that are drawn. None stands for all the runs."""
        if "members" not in points[0]:
            return [self.scenario.protocol.members]
        if self.scenario.protocol.members:
            raise ParameterError("protocol.members", "it is also swept; remove one of the two")
        with at_key("sweep"):
            return list(dict.fromkeys(FoldsAndDraws(members=point["members"]).members for point in points))


def _held_out(evaluation: Evaluation) -> dict[str, Any]:
    return {
        "held_out": evaluation.means,
        "per_topic": {name: each.tolist() for name, each in evaluation.values.items()},
    }


KIND = FusionStudy
