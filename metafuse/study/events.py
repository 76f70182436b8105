"""What a running study tells the world. Every display and log is built from these alone."""

import re
import time
from typing import Any

import attrs

from metafuse.study.results import Results


@attrs.frozen
class Event:
    time: float = attrs.field(factory=time.time, kw_only=True)


@attrs.frozen
class Notice(Event):
    text: str


@attrs.frozen
class StudyStarted(Event):
    title: str
    measures: list[str]
    trials: int
    reused: int
    trials_by_method: dict[str, int]


@attrs.frozen
class TrialEvent(Event):
    key: str
    method: str
    point: dict[str, Any]
    seed: int
    draw: int
    fold: int


@attrs.frozen
class TrialStarted(TrialEvent):
    pass


@attrs.frozen
class TrialProgressed(TrialEvent):
    evaluations: int
    budget: int
    best: float | None


@attrs.frozen
class TrialFinished(TrialEvent):
    reused: bool
    """Its work was done before: in an earlier run, or for another row of this one."""
    held_out: dict[str, float] | None
    training: dict[str, float]
    evaluations: int
    history: list[list[float]]


@attrs.frozen
class TrialFailed(TrialEvent):
    error: str


@attrs.frozen
class StudyFinished(Event):
    """Always the last event. There are no results if the study was cancelled while its data was being read."""

    status: str
    passed: bool
    results: Results | None


def as_record(event: Event) -> dict[str, Any]:
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", type(event).__name__).lower()
    fields = attrs.asdict(event, recurse=False, filter=lambda field, _: field.name not in ("results", "history"))
    return {"event": name, **fields}
