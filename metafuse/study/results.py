"""A study's results, as results.json holds them. Every report is drawn from these alone."""

from pathlib import Path
from typing import Any, Literal

import attrs

from metafuse.calls import as_typed
from metafuse.data.documents import read_document, versioned, write_document
from metafuse.data.sources import PathLike
from metafuse.errors import InputError
from metafuse.measures.significance import Difference
from metafuse.parameters import build
from metafuse.study.trial import Description

FORMAT, VERSION = "metafuse-results", 1
OWNER_FILE = "study.json"


@attrs.frozen(kw_only=True)
class Row:
    """A method at one point of the sweep. Figures are means over its seeds and draws."""

    method: str
    point: dict[str, Any]
    held_out: dict[str, float] | None = None
    training: dict[str, float] | None = None
    trials: int
    finished: int
    intervals: dict[str, list[float]] = attrs.Factory(dict)
    """For each measure, the 95% interval of the held-out mean over topics."""
    against_baseline: dict[str, Difference] = attrs.Factory(dict)
    weights: dict[str, float] = attrs.Factory(dict)
    """Each run's mean weight, over the trials that it took part in."""
    evaluations: float = 0
    training_seconds: float = 0
    fusion_seconds: float = 0
    curve: list[list[float]] = attrs.Factory(list)
    """Pairs of evaluations spent and the mean best training figure."""
    per_topic: dict[str, list[float]] = attrs.Factory(dict)
    settings: dict[str, Any]

    @property
    def complete(self) -> bool:
        return self.finished == self.trials

    @property
    def figures(self) -> dict[str, float]:
        """The held-out figures, or where nothing is held out the training ones."""
        return self.held_out or self.training or {}

    @property
    def place(self) -> str:
        return ", ".join(f"{key} = {as_typed(value)}" for key, value in self.point.items())

    @property
    def label(self) -> str:
        return f"{self.method} ({self.place})" if self.point else self.method


@attrs.frozen
class Verdict:
    claim: str
    met: bool
    detail: str


@attrs.frozen
class Ranks:
    """How the optimizers rank on the training figure, over independent repeats."""

    mean: dict[str, float]
    repeats: int
    p_friedman: float | None
    critical_difference: float


@attrs.frozen(kw_only=True)
class Results:
    title: str
    description: str
    kind: str
    status: Literal["finished", "cancelled"]
    measures: list[str]
    lower_is_better: list[str]
    holds_out: bool
    baseline: str
    rows: list[Row]
    expectations: list[Verdict]
    ranks: Ranks | None
    data: Description
    seeds: list[int]
    scenario: dict[str, Any]
    scenario_name: str
    data_folder: str
    """Where the scenario's paths started from, relative to the results."""
    versions: dict[str, str]
    plugins: list[dict[str, str]]
    trials: list[dict[str, Any]]

    @property
    def failures(self) -> list[dict[str, Any]]:
        return [trial for trial in self.trials if "error" in trial]

    @property
    def passed(self) -> bool:
        return all(row.complete for row in self.rows) and all(verdict.met for verdict in self.expectations)

    @property
    def swept(self) -> list[str]:
        return list(self.rows[0].point)

    def baseline_of(self, row: Row) -> Row:
        return next(each for each in self.rows if each.method == self.baseline and each.point == row.point)

    def save(self, folder: Path) -> None:
        content = attrs.asdict(self, filter=lambda _, value: value is not self.trials) | {"trials": self.trials}
        # Laying it out is several times slower, and no one reads a large study by eye.
        readable = len(self.trials) <= 200
        write_document(results_file(folder), {"format": FORMAT, "version": VERSION, **content}, readable=readable)

    @classmethod
    def load(cls, where: PathLike) -> "Results":
        path = results_file(where)
        content = read_document(path)
        try:
            results = build(cls, versioned(content, FORMAT, VERSION))
            results._check()
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return results

    def _check(self) -> None:
        """What the reports rely on, beyond the types."""
        methods, names = {row.method for row in self.rows}, set(self.measures)
        sound = (
            bool(names)
            and self.baseline in methods
            and len(self.rows) == len(methods) * len({row.place for row in self.rows})
        )
        sound &= all({"method", "point"} <= trial.keys() for trial in self.trials)
        for row in self.rows:
            sound &= set(row.figures) in (names, set()) and (bool(row.figures) or not row.complete)
            sound &= all(len(values) == len(self.data.topics) for values in row.per_topic.values())
            sound &= all(len(pair) == 2 for pair in [*row.curve, *row.intervals.values()])
        if not sound:
            raise InputError("its parts do not agree with each other; run the scenario again to rebuild it")


def results_file(where: PathLike) -> Path:
    return Path(where) if Path(where).is_file() else Path(where, "results.json")


def refuse_newer_results(folder: Path) -> None:
    """Raise `InputError` if the folder's results have a newer format. Missing or damaged results may be rebuilt."""
    path = results_file(folder)
    try:
        content = read_document(path)
    except InputError:
        return
    match content:
        case {"format": name, "version": int(version)} if name == FORMAT and version > VERSION:
            raise InputError(
                f"{path}: has format version {version}, and this metafuse would replace it with version {VERSION}; "
                "upgrade metafuse, or choose another folder with --out"
            )


def stored_results() -> list[Path]:
    """The result folders in and near the current one, the newest first."""
    files = [file for depth in ("", "*/", "*/*/") for file in Path().glob(f"{depth}results.json")]
    ours = [file for file in files if file.with_name(OWNER_FILE).exists() or file.parent.parent.name == "results"]
    return [file.parent for file in sorted(ours, key=lambda file: -file.lstat().st_mtime)]
