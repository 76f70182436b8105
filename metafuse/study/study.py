"""A study: a scenario that has passed every check that needs no data."""

import json
from collections.abc import Iterable
from pathlib import Path

import attrs

from metafuse.data.sources import PathLike
from metafuse.errors import InputError, unknown
from metafuse.parameters import ParameterError, build
from metafuse.registry import Registry
from metafuse.study import files
from metafuse.study.expectations import checked_expectations
from metafuse.study.fingerprints import code_fingerprint
from metafuse.study.scenario import Expectation, Scenario
from metafuse.study.subjects import subject_class
from metafuse.study.sweep import points_of, usable_optimizers, variants_of
from metafuse.study.trial import Bench, Subject, Table, Trial, Variant, digest

MAX_TRIALS = 200_000


@attrs.frozen(eq=False)
class Study:
    path: Path
    table: Table
    """The scenario as written, with any overrides."""
    folder: Path
    """Where its data paths start from."""
    registry: Registry
    scenario: Scenario
    subject: Subject
    points: list[Table]
    variants: list[Variant]
    baseline: str
    expectations: list[Expectation]
    trial_count: int
    notes: list[str]

    @classmethod
    def open(
        cls, name: PathLike, registry: Registry, overrides: Iterable[str] = (), data: PathLike | None = None
    ) -> "Study":
        path = files.find_scenario(name)
        return cls.of(path, files.overridden(files.parse_table(files.read_text(path), path), overrides), registry, data)

    @classmethod
    def of(cls, path: Path, table: Table, registry: Registry, data: PathLike | None = None) -> "Study":
        folder = Path(data) if data is not None else Path() if files.is_shipped(path) else path.parent
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
        try:
            scenario = build(Scenario, table)
            subject, points = subject_class(table)(scenario, folder, registry), points_of(scenario)
            repeats = len(scenario.seeds) * subject.case_count(points)
            _check_size(len(points) * len(scenario.methods) * repeats)
            optimizers, notes = usable_optimizers(scenario, subject, points, registry)
            variants = variants_of(scenario, subject, points, optimizers)
            _check_size(len(variants) * repeats)
            methods = list(dict.fromkeys(variant.method for variant in variants))
            baseline = methods[0] if scenario.baseline is None else scenario.baseline
            if baseline not in methods:
                raise ParameterError("baseline", unknown("method", baseline, methods))
            expectations = checked_expectations(scenario, subject, methods, points, registry)
            list(subject.local_files())
        except InputError as error:
            raise InputError(f"{_label(path)}: {error}") from None
        count = len(variants) * repeats
        return cls(
            path, table, folder, registry, scenario, subject, points, variants, baseline, expectations, count, notes
        )

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def label(self) -> str:
        return _label(self.path)

    @property
    def title(self) -> str:
        return self.scenario.title or self.name

    def limitations(self, bench: Bench) -> list[str]:
        return list(dict.fromkeys(note for variant in self.variants for note in bench.check(variant.settings)))

    def trials(self, bench: Bench) -> list[Trial]:
        """Row by row. Trials that would do the very same work have the same key."""
        trials = []
        points = {json.dumps(variant.point): variant.point for variant in self.variants}
        cases_at = {key: bench.cases(point) for key, point in points.items()}
        for variant in self.variants:
            code = code_fingerprint(self.registry, variant.settings, self.subject.measures.values())
            work = digest(variant.settings, list(self.subject.measures), code, bench.check(variant.settings))
            seeded = self.subject.uses_seed(variant.settings)
            trials += [
                Trial(variant, case, seed, digest(work, case.fingerprint, [seed, case.draw] if seeded else None))
                for seed in self.scenario.seeds
                for case in cases_at[json.dumps(variant.point)]
            ]
        return trials


def _label(path: Path) -> str:
    return path.stem if files.is_shipped(path) else str(path)


def _check_size(trials: int) -> None:
    if trials > MAX_TRIALS:
        raise InputError(
            f"too large: methods x sweep x seeds x draws x folds makes {trials:,} trials, "
            f"and the limit is {MAX_TRIALS:,}"
        )
