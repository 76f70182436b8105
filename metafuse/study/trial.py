"""Trials, their outcomes, and what a kind of study must supply in order to run them."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeAlias

import attrs

from metafuse.measures.base import Measure
from metafuse.registry import Registry
from metafuse.search.protocol import Progress
from metafuse.study.scenario import Scenario

Table: TypeAlias = dict[str, Any]


@attrs.frozen
class Variant:
    """A method at one point of the sweep: one row of the results."""

    method: str
    point: Table
    """The values of those swept keys that apply to the method."""
    settings: Table
    """All that the method does, spelled out. Variants with equal settings share their trials."""


@attrs.frozen
class Case:
    """The part of the data that a trial works on."""

    draw: int
    fold: int
    fingerprint: str
    runs: tuple[str, ...] = ()
    problem: str = ""
    """Trials on different problems are independent of each other, even with one seed."""


@attrs.frozen
class Trial:
    variant: Variant
    case: Case
    seed: int
    key: str
    """A hash of the data, settings and code."""


@attrs.frozen(kw_only=True)
class Outcome:
    training: dict[str, float]
    held_out: dict[str, float] | None = None
    per_topic: dict[str, list[float]] = attrs.Factory(dict)
    """For each measure, its values on the topics that the case holds out."""
    weights: dict[str, float] | None = None
    learned: Table = attrs.Factory(dict)
    """What else the trial chose or found."""
    history: list[list[float]] = attrs.Factory(list)
    """Pairs of evaluations spent and the best training figure."""
    evaluations: int = 0
    training_seconds: float = 0.0
    fusion_seconds: float = 0.0


@attrs.frozen(kw_only=True)
class Description:
    """What the reports say of the data."""

    caption: str
    topics: list[str]
    topic_groups: dict[str, str] = attrs.Factory(dict)
    """The group of each topic that has variants."""
    inputs: list[Table] = attrs.Factory(list)
    simulated: bool = False
    notes: list[str] = attrs.Factory(list)
    references: list[Table] = attrs.Factory(list)
    """Published figures to show beside ours, each with a `name`."""


class Bench(Protocol):
    """A study's data, read. It is pickled to reach a cluster's workers."""

    @property
    def description(self) -> Description: ...

    def cases(self, point: Table) -> Sequence[Case]: ...

    def check(self, settings: Table) -> list[str]:
        """Refuse a method that the data would mislead, and warn of anything here that changes its results."""

    def held_out_topics(self, case: Case) -> Sequence[str]: ...

    def execute(self, trial: Trial, progress: Progress, jobs: int) -> Outcome: ...


class Subject(Protocol):
    """What a study is about: fusing runs, ranking fairly, or searching test functions."""

    kind: ClassVar[str]
    method_keys: ClassVar[type]
    """An attrs class whose fields are the keys of a method's table."""
    new_method: ClassVar[Table]
    """What a method starts as in the editor."""
    measures: Mapping[str, Measure]
    lower_is_better: Sequence[str]
    holds_out: bool
    own_sweeps: Sequence[str]
    """Sweep keys that change the data and not a method."""

    def __init__(self, scenario: Scenario, folder: Path, registry: Registry) -> None: ...

    def resolve(self, table: Table) -> Table:
        """A method's settings, with every default spelled out and nothing that has no bearing."""

    def extra_methods(self) -> dict[str, Table]:
        """The settings of rows that the study adds itself."""

    def case_count(self, points: Sequence[Table]) -> int:
        """How many cases a point has. It checks the swept values too."""

    def dimensions(self, points: Sequence[Table]) -> Iterable[int]:
        """The sizes of the spaces that an optimizer may have to search."""

    def uses_seed(self, settings: Table) -> bool: ...

    def local_files(self) -> Iterable[Path]:
        """The data files. It fails if one is missing, and fetches nothing."""

    def preview(self) -> dict[str, str]:
        """A few facts that need no data read, by their headings."""

    def load(self, points: Sequence[Table], jobs: int) -> Bench: ...

    def export(self, variant: Variant, path: Path, jobs: int) -> str:
        """Fit the variant on all the data and save what it gives. Returns what was written, in words."""


def digest(*content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]
