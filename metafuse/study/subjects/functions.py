"""Studies of optimizers on standard test functions. There is nothing to hold out; the seeds are the repeats."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import attrs

from metafuse.errors import InputError, counted
from metafuse.measures.base import Measure
from metafuse.parameters import REQUIRED, ParameterError, at_key, build, param
from metafuse.registry import Registry
from metafuse.search.functions import shifted
from metafuse.search.loop import budget_of, optimize
from metafuse.search.protocol import Progress
from metafuse.study.scenario import Problem, Scenario
from metafuse.study.trial import Case, Description, Outcome, Table, Trial, Variant, digest


@attrs.frozen(kw_only=True)
class SearchKeys:
    optimizer: Any = param(REQUIRED, "What searches")
    evaluations: int | None = param(None, "The budget; 3,000 if unset", ge=1, le=10**9)
    iterations: int | None = param(None, "The budget as population x (iterations + 1)", ge=0, le=10**7)


class FunctionSubject:
    """It needs no data, so it is its own bench."""

    kind: ClassVar[str] = "functions"
    method_keys: ClassVar[type] = SearchKeys
    new_method: ClassVar[Table] = {"optimizer": "de"}
    measures: Mapping[str, Measure] = {"error": Measure()}
    lower_is_better: Sequence[str] = ("error",)
    own_sweeps: Sequence[str] = ("function", "dimensions")
    holds_out = False

    def __init__(self, scenario: Scenario, folder: Path, registry: Registry) -> None:
        scenario.refuse_keys_of_fusion("problem")
        if scenario.measures not in (None, ("error",)):
            raise ParameterError("measures", 'a test function has the one measure "error"')
        self._problem, self._registry = scenario.problem or Problem(), registry
        seeds = counted(len(scenario.seeds), "seed")
        self.description = Description(
            caption=f"Test functions, shifted anew for each of {seeds}. The error is the mean lowest value found.",
            topics=[],
        )

    def resolve(self, table: Table) -> Table:
        keys = build(SearchKeys, table)
        with at_key("optimizer"):
            optimizer = self._registry.create("optimizer", keys.optimizer)
        return {
            "optimizer": self._registry.spec_of(optimizer),
            "evaluations": budget_of(optimizer, keys.evaluations, keys.iterations),
        }

    def extra_methods(self) -> dict[str, Table]:
        return {}

    def case_count(self, points: Sequence[Table]) -> int:
        with at_key("sweep"):
            return min(len(self.cases(point)) for point in points)

    def dimensions(self, points: Sequence[Table]) -> list[int]:
        return [self._at(point).dimensions for point in points]

    def uses_seed(self, settings: Table) -> bool:
        return True

    def local_files(self) -> list[Path]:
        return []

    def preview(self) -> dict[str, str]:
        return {"Data": "shifted test functions"}

    def load(self, points: Sequence[Table], jobs: int) -> "FunctionSubject":
        return self

    def export(self, variant: Variant, path: Path, jobs: int) -> str:
        raise InputError("a study of test functions has no model to save")

    def cases(self, point: Table) -> list[Case]:
        problem = repr(self._at(point))
        return [Case(0, 0, digest(problem), problem=problem)]

    def check(self, settings: Table) -> list[str]:
        return []

    def held_out_topics(self, case: Case) -> Sequence[str]:
        return ()

    def execute(self, trial: Trial, progress: Progress, jobs: int) -> Outcome:
        problem, settings, began = self._at(trial.variant.point), trial.variant.settings, time.perf_counter()
        error, box = shifted(problem.function, problem.dimensions, trial.seed)
        result = optimize(
            lambda points: -error(points),
            box,
            settings["optimizer"],
            evaluations=settings["evaluations"],
            seed=trial.seed,
            progress=lambda spent, best: progress(spent, -best),
            registry=self._registry,
        )
        return Outcome(
            training={"error": 0.0 - result.score},
            history=[[spent, 0.0 - best] for spent, best in result.history],
            evaluations=result.evaluations,
            training_seconds=time.perf_counter() - began,
        )

    def _at(self, point: Table) -> Problem:
        return attrs.evolve(self._problem, **{key: point[key] for key in self.own_sweeps if key in point})
