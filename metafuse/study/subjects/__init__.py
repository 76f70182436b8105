"""The kinds of study. Each turns a scenario into settings, cases and outcomes; the rest is common to all."""

from pathlib import Path

from metafuse.registry import Registry
from metafuse.study.scenario import Scenario
from metafuse.study.subjects.fusion import FusionSubject
from metafuse.study.trial import Subject


def subject_of(scenario: Scenario, folder: Path, registry: Registry) -> Subject:
    return FusionSubject(scenario, folder, registry)
