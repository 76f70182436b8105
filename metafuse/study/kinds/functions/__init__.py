"""Studies of optimizers on standard test functions. Nothing is held out, and each seed is one repeat."""

import time
from collections.abc import Sequence
from typing import Any

import attrs

from metafuse.components.parameters import REQUIRED, ParameterError, at_key, build, param
from metafuse.errors import counted
from metafuse.search.functions import FunctionName, shifted
from metafuse.search.loop import Progress, budget_of, optimize
from metafuse.study.kinds.base import Loss, Outline, StudyKind
from metafuse.study.scenario.keys import Scenario
from metafuse.study.trials import Case, Description, Display, TomlTable, Trial, TrialResult, digest


@attrs.frozen(kw_only=True)
class FunctionKeys:
    function: FunctionName = param("sphere", "The test function; each seed shifts its optimum differently")
    dimensions: int = param(10, "The number of dimensions of the test function", ge=1, le=10_000)


@attrs.frozen(kw_only=True)
class FunctionScenario(Scenario):
    problem: FunctionKeys = param(REQUIRED, "A test function for the optimizers")


@attrs.frozen(kw_only=True)
class SearchKeys:
    optimizer: Any = param(REQUIRED, "The optimizer that searches")
    evaluations: int | None = param(None, "The budget of function evaluations; 3,000 if unset", ge=1, le=10**9)
    iterations: int | None = param(None, "Set the budget to population x (iterations + 1)", ge=0, le=10**7)


class FunctionStudy(StudyKind):
    name, table, scenario_keys, method_keys = "functions", "problem", FunctionScenario, SearchKeys
    display = Display(curve="best error", logarithmic=True, times=["Search (s)"], curves_at_every_point=True)
    scenario: FunctionScenario

    def outline(self, points: Sequence[TomlTable]) -> Outline:
        if self.scenario.measures not in (None, ("error",)):
            raise ParameterError("measures", 'a test function has the one measure "error"')
        with at_key("sweep"):
            dimensions = [self._function_at(point).dimensions for point in points]
        return Outline(
            measures={"error": Loss()},
            holds_out=False,
            dimensions=dimensions,
            facts={"Data": "shifted test functions"},
            data_keys=list(attrs.fields_dict(FunctionKeys)),
        )

    def resolve(self, table: TomlTable) -> TomlTable:
        keys = build(SearchKeys, table)
        with at_key("optimizer"):
            optimizer = self.registry.create("optimizer", keys.optimizer)
        budget = budget_of(optimizer, keys.evaluations, keys.iterations)
        return {"optimizer": self.registry.spec_of(optimizer), "evaluations": budget}

    def load(self, points: Sequence[TomlTable], jobs: int) -> Description:
        seeds = counted(len(self.scenario.seeds), "seed")
        caption = f"Test functions, with a new shift for each of {seeds}. The error is the mean lowest value found."
        return Description(caption=caption, topics=[])

    def cases(self, point: TomlTable) -> list[Case]:
        problem = repr(self._function_at(point))
        return [Case(0, 0, digest(problem), problem=problem)]

    def run(self, trial: Trial, progress: Progress, jobs: int) -> TrialResult:
        keys, settings, began = self._function_at(trial.variant.point), trial.variant.settings, time.perf_counter()
        error, box = shifted(keys.function, keys.dimensions, trial.seed)
        result = optimize(
            lambda points: -error(points),
            box,
            settings["optimizer"],
            evaluations=settings["evaluations"],
            seed=trial.seed,
            progress=lambda spent, best: progress(spent, -best),
            registry=self.registry,
        )
        return TrialResult(
            training={"error": 0.0 - result.score},
            history=[[spent, 0.0 - best] for spent, best in result.history],
            evaluations=result.evaluations,
            training_seconds=time.perf_counter() - began,
        )

    def _function_at(self, point: TomlTable) -> FunctionKeys:
        swept = {key: point[key] for key in attrs.fields_dict(FunctionKeys) if key in point}
        return attrs.evolve(self.scenario.problem, **swept)


KIND = FunctionStudy
