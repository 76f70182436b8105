"""A study's results, as results.json holds them. Every report is drawn from these alone."""

import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import attrs
import polars as pl

from metafuse.components.parameters import build
from metafuse.components.specs import as_typed
from metafuse.errors import InputError
from metafuse.io.sources import PathLike
from metafuse.io.stored import read_stored, versioned, write_stored
from metafuse.measures.comparison import Difference
from metafuse.study.trials import Description, Display

FORMAT, VERSION = "metafuse-results", 2
OWNER_FILE = "study.json"
# Version 1 stored only the name of its kind.
_DISPLAY_IN_VERSION_1 = {
    "fusion": Display(
        training_note="Training scores are optimistic: the model has seen those topics.",
        time_charts=True,
        export_suffix=".json",
    ),
    "fairness": Display(
        curve="best training score",
        training_note="Training scores are on other queries.",
        trade_off=["Fairness against utility", "utility", "utility", "difference", "difference"],
        export_suffix=".jsonl",
    ),
    "functions": Display(curve="best error", logarithmic=True, times=["Search (s)"], curves_at_every_point=True),
}


@attrs.frozen(kw_only=True)
class Row:
    """A method at one point of the sweep. Figures are means over its seeds and draws."""

    method: str
    point: dict[str, Any]
    """The values of those swept keys that apply to the method."""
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
    def scores(self) -> dict[str, float]:
        """The held-out figures, or where nothing is held out the training ones."""
        return self.held_out or self.training or {}

    def holds_at(self, point: Mapping[str, Any]) -> bool:
        """A row holds at every value of a swept key that does not apply to it."""
        return all(self.point.get(key, value) == value for key, value in point.items())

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
    """How the optimizers rank on the training score. The repeats are the blocks of Friedman's test."""

    mean: dict[str, float]
    repeats: int
    p_friedman: float | None
    critical_difference: float
    repeat: str = "repeat"
    """What a block is: a problem or a seed."""


@attrs.frozen(kw_only=True)
class Results:
    title: str
    description: str
    kind: str
    display: Display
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
    def exit_code(self) -> int:
        """What `metafuse run` exits with: 0 if the study passed, 1 if it did not, and 130 if it was cancelled."""
        return 130 if self.status == "cancelled" else 0 if self.passed else 1

    def to_polars(self) -> pl.DataFrame:
        """A row for each method, swept value and measure, with the columns of summary.csv."""
        return pl.DataFrame(self.records(), infer_schema_length=None, strict=False)

    def records(self) -> list[dict[str, Any]]:
        compared = ["mean", "low", "high", "wins", "ties", "losses", "p_t_test", "p_randomisation"]
        return [
            self.identity_of(row.method, row.point)
            | {"measure": name, "held_out": (row.held_out or {}).get(name), "training": (row.training or {}).get(name)}
            | {key: getattr(row, key) for key in ("trials", "finished", "training_seconds", "fusion_seconds")}
            | {f"baseline_{key}": getattr(row.against_baseline.get(name), key, None) for key in compared}
            for row in self.rows
            for name in self.measures
        ]

    def identity_of(self, method: str, point: Mapping[str, Any]) -> dict[str, Any]:
        """The first columns of a tidy table: the method, and its value of each swept key."""
        values = {f"sweep_{key}": point.get(key) for key in self.swept}
        plain = (int, float, type(None))
        return {"method": method} | {
            key: each if type(each) in plain else as_typed(each) for key, each in values.items()
        }

    @functools.cached_property
    def swept(self) -> list[str]:
        return list(
            dict.fromkeys(key for row in sorted(self.rows, key=lambda row: -len(row.point)) for key in row.point)
        )

    def baseline_of(self, row: Row) -> Row:
        return baseline_of(row, (each for each in self.rows if each.method == self.baseline))

    def rows_beside(self, row: Row) -> list[Row]:
        """One row for each method, at this row's swept values and at the last value of every other key."""
        return list({each.method: each for each in self.rows if each.holds_at(row.point)}.values())

    def save(self, folder: Path) -> None:
        content = attrs.asdict(self, filter=lambda _, value: value is not self.trials) | {"trials": self.trials}
        # Laying it out is several times slower, and no one reads a large study by eye.
        readable = len(self.trials) <= 200
        write_stored(results_file(folder), {"format": FORMAT, "version": VERSION, **content}, readable=readable)

    @classmethod
    def load(cls, where: PathLike) -> "Results":
        path = results_file(where)
        content = read_stored(path)
        try:
            stored = versioned(content, FORMAT, VERSION)
            if content["version"] == 1:
                display = _DISPLAY_IN_VERSION_1.get(str(stored.get("kind")))
                results = build(cls, stored | {"display": display})._with_wins_corrected()
            else:
                results = build(cls, stored)
            results._check()
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return results

    def _with_wins_corrected(self) -> "Results":
        """Version 1 counted a higher value as a win even where lower is better."""

        def corrected(row: Row) -> Row:
            swapped = {
                name: attrs.evolve(each, wins=each.losses, losses=each.wins)
                for name, each in row.against_baseline.items()
                if name in self.lower_is_better
            }
            return attrs.evolve(row, against_baseline=row.against_baseline | swapped)

        return attrs.evolve(self, rows=list(map(corrected, self.rows)))

    def _check(self) -> None:
        """What the reports rely on, beyond the types."""
        names, baselines = set(self.measures), [row for row in self.rows if row.method == self.baseline]
        sound = bool(names and baselines) and all(
            any(each.holds_at(row.point) for each in baselines) for row in self.rows
        )
        sound &= all({"method", "point"} <= trial.keys() for trial in self.trials)
        for row in self.rows:
            sound &= set(row.scores) in (names, set()) and (bool(row.scores) or not row.complete)
            sound &= all(len(values) == len(self.data.topics) for values in row.per_topic.values())
            sound &= all(len(pair) == 2 for pair in [*row.curve, *row.intervals.values()])
        if not sound:
            raise InputError("its parts do not agree with each other; run the scenario again to rebuild it")


def baseline_of(row: Row, baselines: Iterable[Row]) -> Row:
    """The baseline's row at the same swept values. A key that applies to the baseline alone is at its first value."""
    return next(each for each in baselines if each.holds_at(row.point))


def results_file(where: PathLike) -> Path:
    return Path(where) if Path(where).is_file() else Path(where, "results.json")


def refuse_newer_results(folder: Path) -> None:
    """Raise `InputError` if the folder's results have a newer format. Missing or damaged results may be rebuilt."""
    path = results_file(folder)
    try:
        content = read_stored(path)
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
