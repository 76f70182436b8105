"""Studies of fusion: from a scenario to its settings and its data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import attrs

from metafuse.data.atomic import check_output
from metafuse.data.coverage import coverage_notes
from metafuse.data.doubts import check_labels
from metafuse.data.options import Reading
from metafuse.data.pool import Pool
from metafuse.data.topic_groups import describe_groups
from metafuse.defaults import DEFAULT_FOLDS
from metafuse.errors import InputError, counted, some
from metafuse.fusion.fitting import fit
from metafuse.fusion.method import Method
from metafuse.fusion.training import Training
from metafuse.fusion.workflow import BEST_MEMBER, check_learnable
from metafuse.measures.base import Measure
from metafuse.measures.spelling import parse_measures
from metafuse.parameters import ParameterError, at_key, build, param
from metafuse.registry import Registry
from metafuse.study.scenario import Protocol, Scenario
from metafuse.study.subjects.fusion_bench import FusionBench
from metafuse.study.subjects.fusion_data import FusionData
from metafuse.study.subjects.sampling import describe_protocol, draw_members, read_run_groups, splits_for
from metafuse.study.trial import Description, Table, Variant


@attrs.frozen(kw_only=True)
class MethodKeys:
    fusion: Any = param(None, "How the runs are combined")
    normalizer: Any = param(None, "How their scores are made comparable; minmax if unset")
    optimizer: Any = param(None, "What searches for the weights")
    evaluations: int | None = param(None, "The search's budget; 3,000 if unset", ge=1)
    iterations: int | None = param(None, "The budget as in the paper: population x (iterations + 1)", ge=0)
    signed: bool | None = param(None, "Let the optimizer find negative weights too")
    tune: bool | None = param(None, "Choose the parameters of the fusion and the normalizer on the training topics")
    max_runs: int | None = param(None, "Use only this many of the runs, chosen on the training topics", ge=1)


class FusionSubject:
    kind: ClassVar[str] = "fusion"
    method_keys: ClassVar[type] = MethodKeys
    new_method: ClassVar[Table] = {"fusion": "linear"}
    lower_is_better: Sequence[str] = ()
    own_sweeps: Sequence[str] = ("members",)

    def __init__(self, scenario: Scenario, folder: Path, registry: Registry) -> None:
        self._scenario, self._data, self._registry = scenario, FusionData(scenario, folder), registry
        with at_key("measures"):
            self.measures: Mapping[str, Measure] = parse_measures(
                ["AP"] if scenario.measures is None else scenario.measures, registry
            )
        self.holds_out = scenario.protocol.folds != 0
        data = scenario.data
        if data.simulate and (
            data.qrels or data.runs or data.groups or data.reading != Reading(on_bad_line=data.on_bad_line)
        ):
            raise ParameterError("data", "give either simulate, or qrels and runs")
        for key in ("qrels", "runs"):
            if not data.simulate and not getattr(data, key):
                raise ParameterError(f"data.{key}", "is missing; give qrels and runs, or a simulate table")

    def resolve(self, table: Table) -> Table:
        given = {key: value for key, value in attrs.asdict(build(MethodKeys, table)).items() if value is not None}
        return Method.of(self._registry, measure=self._optimised, depth=self._scenario.depth, **given).settings()

    def extra_methods(self) -> dict[str, Table]:
        return {BEST_MEMBER: {"best_member": True, "depth": self._scenario.depth}} if self._scenario.best_member else {}

    def case_count(self, points: Sequence[Table]) -> int:
        protocol = self._scenario.protocol
        if protocol.draws > 1 and self._sizes(points) == [None]:
            raise ParameterError("protocol.draws", "there is nothing to draw; say how many runs with `members`")
        self._sizes(points)
        folds = (
            1 if protocol.explicit else {None: DEFAULT_FOLDS, 0: 1, "odd-even": 2}.get(protocol.folds, protocol.folds)
        )
        return protocol.draws * int(folds or 1)

    def dimensions(self, points: Sequence[Table]) -> list[int]:
        simulated = self._scenario.data.simulate
        runs = len(self._data.kept(list(simulated.groups)) if simulated else self._data.run_files([], fetch=False))
        return [size or runs for size in self._sizes(points)]

    def uses_seed(self, settings: Table) -> bool:
        return "optimizer" in settings or (
            "fusion" in settings and self._registry.create("fusion", settings["fusion"]).uses_chance
        )

    def local_files(self) -> list[Path]:
        return [
            *self._data.single_files(fetch=False).values(),
            *map(Path, self._data.run_files([], fetch=False).values()),
        ]

    def preview(self) -> dict[str, str]:
        data = self._scenario.data
        if data.simulate:
            source = f"{counted(data.simulate.runs, 'simulated run')} on {counted(data.simulate.topics, 'topic')}"
        else:
            names = list(self._data.run_files([], fetch=False))
            source = f"{counted(len(names), 'run')} ({some(names, 4)})"
        return {"Data": source, "Protocol": describe_protocol(self._scenario)}

    def load(self, points: Sequence[Table], jobs: int) -> FusionBench:
        scenario, files = self._scenario, self._data.single_files()
        qrels, runs, inputs, notes = self._data.read(files, jobs)
        check_labels(qrels, self._optimised.rel)
        notes += coverage_notes(qrels, runs)
        pool = Pool.checked(runs, qrels, files.get("topic_groups", scenario.protocol.topic_groups))
        check_learnable(pool, self._optimised, next(iter(self.measures)))
        with at_key("data.groups"):
            simulated = scenario.data.simulate
            groups = simulated.groups if simulated else read_run_groups(files.get("groups"), pool.names)
        with at_key("protocol"):
            splits = splits_for(scenario.protocol, pool, files)
            draws = {
                size: draw_members(
                    {name: groups[name] for name in pool.names}, size, scenario.protocol.draws, scenario.seed
                )
                for size in self._sizes(points)
            }
        source = counted(len(runs), "simulated run" if simulated else "run")
        protocol = describe_protocol(scenario, len(splits))
        if scenario.protocol.explicit:
            protocol += f" ({len(splits[0].train):,} and {len(splits[0].test):,})"
        caption = f"{source}, {counted(len(pool.lists), 'topic')}; {protocol}."
        if pool.groups:
            caption += f" There are {describe_groups(pool.groups)}; each group counts once in the tests."
        description = Description(
            caption=caption,
            topic_groups=dict(pool.groups),
            topics=sorted(topic for split in splits for topic in split.test),
            inputs=inputs,
            simulated=simulated is not None,
            notes=notes,
        )
        digests = {run.name: run.digest for run in runs}
        return FusionBench(
            description,
            pool,
            qrels.digest,
            digests,
            splits,
            draws,
            scenario.protocol.members,
            list(self.measures),
            self._registry,
        )

    def export(self, variant: Variant, path: Path, jobs: int) -> str:
        if "fusion" not in variant.settings:
            raise InputError("this row is one of the input runs, so there is nothing to save")
        files = self._data.single_files()
        check_output(path, self.local_files())
        qrels, runs, *_ = self._data.read(files, jobs)
        method = Method.of(self._registry, **variant.settings)
        pool = Pool.checked(runs, qrels, files.get("topic_groups", self._scenario.protocol.topic_groups))
        model = fit(Training(pool, method, self._scenario.seed, jobs))
        is_model = path.suffix.lower() == ".json"
        if is_model:
            attrs.evolve(
                model, about={"topics": len(qrels.topics), "seed": self._scenario.seed, **variant.settings}
            ).save(path)
        else:
            model.fuse_pool(Pool.align(runs), "metafuse").save(path)
        return f"the {'model' if is_model else 'fused run'}, fitted on all runs and all judged topics"

    @property
    def _optimised(self) -> Measure:
        return next(iter(self.measures.values()))

    def _sizes(self, points: Sequence[Table]) -> list[int | None]:
        if "members" not in points[0]:
            return [self._scenario.protocol.members]
        if self._scenario.protocol.members:
            raise ParameterError("protocol.members", "it is also swept; remove one of the two")
        with at_key("sweep"):
            return list(dict.fromkeys(Protocol(members=point["members"]).members for point in points))
