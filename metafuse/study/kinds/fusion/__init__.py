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
from metafuse.errors import InputError, counted, quoted, some, unknown
from metafuse.fusion.base import LinearFusion
from metafuse.fusion.cross_validation import check_learnable
from metafuse.fusion.front import total_cost
from metafuse.fusion.method import Method
from metafuse.fusion.model import Model
from metafuse.fusion.normalizing import check_scaling
from metafuse.fusion.recommendation import BEST_RUN
from metafuse.fusion.weight_search import Layouts
from metafuse.measures.base import Loss, check_fit
from metafuse.measures.evaluation import Evaluation, best_run, evaluate_in_pool, evaluate_run
from metafuse.measures.spelling import parse_measures
from metafuse.search.progress import Progress
from metafuse.study.kinds.base import Outline, StudyKind
from metafuse.study.kinds.fusion import fronts
from metafuse.study.kinds.fusion.fronts import COST, MethodKeys
from metafuse.study.kinds.fusion.inputs import (
    FoldsAndDraws,
    FusionData,
    FusionScenario,
    describe_protocol,
    draw_runs,
    read_run_groups,
    splits_for,
)
from metafuse.study.kinds.fusion.stored_models import StoredModels
from metafuse.study.kinds.shared_fronts import SharedFronts
from metafuse.study.trials import Case, Description, Display, TomlTable, Trial, TrialResult, digest

_LAYOUTS_KEPT = 4
_DISPLAY = Display(
    training_note="Training scores are optimistic: the model has seen those topics.",
    time_charts=True,
    has_models=True,
    export_suffix=".json",
    export_hint="A name ending in .json gives the model; any other, such as fused.run, gives the fused run.",
)


class FusionStudy(StudyKind):
    name, table, scenario_keys, method_keys = "fusion", None, FusionScenario, MethodKeys
    scenario: FusionScenario

    def __init__(self, scenario: FusionScenario, folder: Path, registry: Registry) -> None:
        super().__init__(scenario, folder, registry)
        self._data = FusionData(scenario, folder)
        self._costs, self._fronts = scenario.data.costs, SharedFronts[fronts.Front]()
        self._stored = StoredModels(folder, registry, scenario.depth)
        self._models: dict[str, Model] = {}
        asked = ["AP"] if scenario.measures is None else scenario.measures
        with at_key("measures"):
            self._measures = parse_measures([each for each in asked if each != COST or not self._costs], registry)
        self._front_objectives = self._fronts_asked_for()
        for name in (each for pair in self._front_objectives for each in pair if each != COST):
            self._measures |= parse_measures([name], registry)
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
        self._check_costs(list(found), names)
        self._run_costs = [self._costs[name] for name in names if self._costs]
        source = f"{counted(len(names), 'run')} ({some(names, 4)})"
        if data.simulate:
            source = f"{counted(data.simulate.runs, 'simulated run')} on {counted(data.simulate.topics, 'topic')}"
        folds = (
            1 if protocol.explicit else {None: DEFAULT_FOLDS, 0: 1, "odd-even": 2}.get(protocol.folds, protocol.folds)
        )
        best = {BEST_RUN: {"best_member": True, "depth": self.scenario.depth}}
        return Outline(
            measures=self._measures | ({COST: Loss()} if self._costs else {}),
            display=self._display(),
            holds_out=protocol.folds != 0,
            dimensions=[size or len(names) for size in sizes],
            facts={"Data": source, "Protocol": describe_protocol(self.scenario)},
            data_keys=("members",),
            cases=protocol.draws * int(folds or 1),
            files=[
                *self._stored.files_in(self.scenario.methods.values()),
                *self._data.single_files(fetch=False).values(),
                *map(Path, run_files.values()),
            ],
            added_methods=best if self.scenario.best_member else {},
        )

    def resolve(self, table: TomlTable) -> TomlTable:
        # Refuse `measure` and `depth` in a method's table, because they are set for the whole scenario.
        keys = build(MethodKeys, table)
        if keys.model is not None:
            if others := [key for key in table if key != "model"]:
                raise ParameterError(others[0], "a stored model is applied as it is, so no other key has an effect")
            with at_key("model"):
                return {"model": keys.model, "model_hash": self._stored.add(keys.model)}
        if keys.engine and keys.front:
            raise ParameterError("front", "it cannot be combined with `engine`")
        own = {key: value for key, value in table.items() if key not in fronts.FRONT_KEYS}
        if keys.front is not None:
            own = {"optimizer": self.registry.default_optimizer("front")} | own
        method = Method.of(self.registry, measure=self._optimised, depth=self.scenario.depth, **own)
        return method.settings() | fronts.front_settings(keys, method, has_costs=bool(self._costs))

    def offered_keys(self, table: TomlTable) -> TomlTable:
        keys = super().offered_keys(table)
        if "fusion" not in keys:
            return keys
        fusion = self.registry.create("fusion", keys["fusion"])
        # These would turn the method into another sort of method, so they are offered only where that loses nothing.
        others = ["engine", "model"] if table in ({}, self.new_method(self.registry)) else []
        others += ["optimizer"] * (isinstance(fusion, LinearFusion) or fusion.uses_budget)
        others += ["front"] * (isinstance(fusion, LinearFusion) and "optimizer" in keys)
        return dict.fromkeys(others) | keys

    def objectives(self, table: TomlTable) -> set[int]:
        return {2 if "front" in table else 1}

    def front_axes(self, settings: TomlTable) -> list[tuple[str, int, int]]:
        first, second = settings["front"]
        return [(second, 1, -1 if second == COST else 1), (first, 0, 1)]

    def rows_of(self, settings: TomlTable, point: TomlTable) -> list[tuple[TomlTable, TomlTable]]:
        if "front" in settings and settings["front"] not in self._front_objectives:
            raise ParameterError("front", "it cannot be swept; give each front a method of its own")
        if "model" in settings and (self.scenario.protocol.members or "members" in point):
            raise ParameterError("model", "a stored model needs its own runs, so `members` cannot draw them")
        if "max_cost" in settings and (self.scenario.protocol.members or "members" in point):
            raise ParameterError("front", "a front with a cost chooses its own runs, so `members` cannot draw them")
        return [(own, settings | own) for own in fronts.front_rows(settings, self._run_costs)]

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
        self._split_digests = [
            digest(qrels.digest, split.train, split.test, pool.groups, self._costs) for split in splits
        ]
        self._run_digests = {run.name: run.digest for run in runs}
        sizes = f" ({len(splits[0].train):,} and {len(splits[0].test):,})" if protocol.explicit else ""
        caption = (
            f"{counted(len(runs), 'simulated run' if simulated else 'run')}, {counted(len(pool.topics), 'topic')}; "
        )
        caption += f"{describe_protocol(self.scenario, len(splits))}{sizes}."
        if pool.groups:
            caption += f" There are {describe_groups(pool.groups)}; each group counts once in the tests."
            if self.scenario.protocol.topic_groups is None:
                caption += f" They share their relevant documents: {some(map(quoted, pool.groups))}."
        if self._front_objectives:
            caption += " A front is searched on the training topics, where each of its rows also chooses its point."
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
            training = evaluate_run(name, seen, measures, depth).means
            return self._with_cost(TrialResult(training=training, **held_out, learned={"run": name}), [name])
        if "model" in settings:
            stored = self._stored.models[settings["model"]]
            held_out = _held_out(stored.evaluate_pool(unseen, measures)) if unseen.topics else {}
            training = stored.evaluate_pool(seen, measures).means
            return self._with_cost(TrialResult(training=training, **held_out, weights=stored.influence), stored.runs)
        if len(layouts) > _LAYOUTS_KEPT:
            layouts.clear()
        method, seed = self._method(settings), [trial.seed, trial.case.draw]
        search = method.weight_search(jobs, progress, layouts)
        method.warm_up(seen, search)
        if "front" in settings:
            key = digest(method.settings(), settings["front"], trial.case.fingerprint, seed)
            front, seconds = self._fronts.get(
                key, lambda: fronts.search_front(settings, method, seen.cut(method.window), self._costs, seed, search)
            )
            model = fronts.chosen_model(front, settings)
            found: TomlTable = {"evaluations": front.evaluations}
        else:
            began = time.perf_counter()
            model, seconds = method.fit(seen, seed, search), time.perf_counter() - began
            found = {"evaluations": sum(result.evaluations for result in search.results)}
            found |= {"history": list(map(list, search.results[0].history))} if len(search.results) == 1 else {}
        trained = time.perf_counter()
        applied = (unseen if unseen.topics else seen).of_runs(model.runs)
        rankings, fused = model.rank_pool(applied), time.perf_counter()
        learned = {key: value for key, value in model.summary.items() if key != "influence"}
        if method.tune or method.max_runs or method.engine or "max_cost" in settings:
            learned |= {key: value for key, value in model.to_dict().items() if key in ("runs", "fusion", "normalizer")}
        result = TrialResult(
            training=model.evaluate_pool(seen, measures).means,
            **(
                _held_out(evaluate_in_pool(applied, rankings.labels, rankings.bounds, measures))
                if unseen.topics
                else {}
            ),
            weights=model.influence,
            learned=learned,
            training_seconds=seconds,
            fusion_seconds=fused - trained,
            **found,
        )
        return self._with_cost(result, model.runs)

    def uses_seed(self, settings: TomlTable) -> bool:
        fusion = settings.get("fusion")
        return (
            "optimizer" in settings
            or "engine" in settings
            or bool(fusion and self.registry.create("fusion", fusion).is_stochastic)
        )

    def check(self, settings: TomlTable) -> list[str]:
        if "model" in settings:
            return self._stored.check(settings["model"], self._pool)
        if "best_member" in settings:
            return []
        method = self._method(settings)
        check_scaling(self._pool, method.normalizer)
        return list(filter(None, [method.fusion.limitation(self._pool)]))

    def export(self, settings: TomlTable, path: Path, jobs: int) -> str:
        if "best_member" in settings or "model" in settings:
            raise InputError("this row is one of the input runs or a stored model, so there is nothing to save")
        seed = self.scenario.seed
        model = self._fitted(settings, self._pool, seed, jobs)
        fitted = f"of {counted(len(model.runs), 'run')} ({some(model.runs)}), fitted on all judged topics"
        if path.suffix.lower() == ".json":
            attrs.evolve(model, about={"topics": len(self._pool.topics), "seed": seed, **settings, **model.about}).save(
                path
            )
            return f"the model {fitted}"
        # The pool holds only the judged topics, and the fused run should answer the others too.
        _, runs, *_ = self._data.read(self._data.single_files(), jobs)
        model.fuse_pool(Pool.align(runs), "metafuse").save(path)
        return f"the fused run {fitted}"

    def method_on(self, settings: TomlTable, point: TomlTable) -> tuple[Method, Pool]:
        pool, _ = self._drawn(self.cases(point)[0].runs)
        if "model" in settings or "best_member" in settings:
            stored = self._stored_model(settings["model"]) if "model" in settings else None
            own = {"fusion": stored.fusion, "normalizer": stored.normalizer, "window": stored.window} if stored else {}
            parts: TomlTable = {"fusion": "combsum", "measure": self._optimised, "depth": self.scenario.depth} | own
            return Method.of(self.registry, **parts), pool.of_runs(stored.runs) if stored else pool
        return self._method(settings), pool

    def model_of(self, settings: TomlTable, point: TomlTable, jobs: int, held_out: str | None = None) -> Model:
        if "model" in settings:
            return self._stored_model(settings["model"])
        pool, _ = self._drawn(self.cases(point)[0].runs)
        fold = next((split for split in self._splits if held_out in split.test), None)
        seen, seed = (pool.split(fold)[0], [self.scenario.seeds[0], 0]) if fold else (pool, self.scenario.seed)
        if "best_member" in settings:
            alone = seen.of_runs([best_run(seen, self._optimised, settings["depth"])])
            return Method.of(self.registry, fusion="rrf", depth=settings["depth"]).fit(alone)
        key = digest(settings, pool.names, fold and fold.test)
        if key not in self._models:
            self._models[key] = self._fitted(settings, seen, seed, jobs)
        return self._models[key]

    def _stored_model(self, path: str) -> Model:
        self._stored.add(path)
        return self._stored.models[path]

    def _fitted(self, settings: TomlTable, pool: Pool, seed: int | Sequence[int], jobs: int) -> Model:
        method = self._method(settings)
        search = method.weight_search(jobs)
        if "front" not in settings:
            return method.fit(pool, seed, search)
        build(MethodKeys, {key: settings[key] for key in fronts.FRONT_KEYS if key in settings})
        front = fronts.search_front(settings, method, pool.cut(method.window), self._costs, seed, search)
        return fronts.chosen_model(front, settings)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_drawn"}

    @functools.cached_property
    def _drawn(self) -> Callable[[tuple[str, ...]], tuple[Pool, Layouts]]:
        """A small cache of each draw's pool and layouts.

        Trials are ordered by case, so an entry serves many of them.
        """
        pool = self._pool
        return functools.lru_cache(3)(lambda runs: (pool.of_runs(runs), {}))

    def _method(self, settings: TomlTable) -> Method:
        return Method.of(self.registry, **{key: each for key, each in settings.items() if key not in fronts.FRONT_KEYS})

    def _fronts_asked_for(self) -> list[list[str]]:
        """The two objectives of each front. They are needed before the methods are, since they add measures."""
        tables = {f"methods.{name}": table for name, table in self.scenario.methods.items()}
        found = []
        for path, table in tables.items():
            with at_key(path):
                if (front := MethodKeys(front=table.get("front")).front) is not None:
                    found.append(fronts.objectives_of(front, self.registry, has_costs=bool(self._costs)))
        return found

    def _display(self) -> Display:
        """Chart each front, and the first measure against any cost."""
        pairs = [*self._front_objectives, *[[next(iter(self._measures)), COST]] * bool(self._costs)]
        which = "training" if self.scenario.protocol.folds == 0 else "held-out"
        charts = [
            [f"{y} against {x}", x, "cost of the runs in use" if x == COST else f"{which} {x}", y, f"{which} {y}"]
            for y, x in dict.fromkeys(map(tuple, pairs))
        ]
        return attrs.evolve(_DISPLAY, trade_offs=charts, uncharted=["trade_off", "max_cost"])

    def _check_costs(self, found: Sequence[str], kept: Sequence[str]) -> None:
        if strange := [name for name in self._costs if name not in found]:
            raise ParameterError("data.costs", unknown("run", strange[0], found))
        if missing := [name for name in kept if self._costs and name not in self._costs]:
            raise ParameterError("data.costs", f"no cost is given for {some(missing)}")

    def _with_cost(self, result: TrialResult, runs: Sequence[str]) -> TrialResult:
        """Add the cost of the runs in use as one more measure, which is the same on every topic."""
        if not self._costs:
            return result
        cost = {COST: total_cost([self._costs[name] for name in runs])}
        result = attrs.evolve(result, training=result.training | cost)
        if result.held_out is None:
            return result
        per_topic = {COST: [cost[COST]] * len(next(iter(result.per_topic.values())))}
        return attrs.evolve(result, held_out=result.held_out | cost, per_topic=result.per_topic | per_topic)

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
