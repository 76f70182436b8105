"""Trials and their results."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, TypeAlias

import attrs

TomlTable: TypeAlias = dict[str, Any]


@attrs.frozen
class Variant:
    """A method at one point of the sweep: one row of the results."""

    method: str
    point: TomlTable
    """The values of those swept keys that apply to the method."""
    settings: TomlTable
    """All that the method does, spelled out. Variants with equal settings share their trials."""


@attrs.frozen
class Case:
    """The part of the data that a trial works on."""

    draw: int
    fold: int
    fingerprint: str
    runs: tuple[str, ...] = ()
    held_out: Sequence[str] = ()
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
class TrialResult:
    training: dict[str, float]
    held_out: dict[str, float] | None = None
    per_topic: dict[str, list[float]] = attrs.Factory(dict)
    """For each measure, its values on the topics that the case holds out."""
    weights: dict[str, float] | None = None
    learned: TomlTable = attrs.Factory(dict)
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
    inputs: list[TomlTable] = attrs.Factory(list)
    simulated: bool = False
    notes: list[str] = attrs.Factory(list)
    references: list[TomlTable] = attrs.Factory(list)
    """Published figures to show beside ours, each with a `name`."""


@attrs.frozen(kw_only=True)
class Display:
    """How a kind of study is shown. Results carry it, so that no report or screen has to ask for the kind."""

    curve: str = "best training {measure}"
    """What the convergence curves show."""
    logarithmic: bool = False
    training_note: str = ""
    """What to know of the training scores. Where it is empty, the study has one score and nothing to hold out."""
    times: list[str] = attrs.Factory(lambda: ["Fit (s)", "Apply (s)"])
    """The titles of the columns for a trial's training time and, if there is a second, for its fusion time."""
    time_charts: bool = False
    curves_at_every_point: bool = False
    trade_off: list[str] = attrs.Factory(list)
    """A chart of one measure against another: its title, and then each axis's measure and label."""
    export_suffix: str = ""
    """That of the file that a row can be saved as. Where it is empty, there is nothing to save."""
    export_hint: str = ""


def digest(*content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]
