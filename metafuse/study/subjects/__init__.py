"""The kinds of study. Each turns a scenario into settings, cases and outcomes; the rest is common to all."""

from metafuse.study.subjects.fairness import FairnessSubject
from metafuse.study.subjects.functions import FunctionSubject
from metafuse.study.subjects.fusion import FusionSubject
from metafuse.study.trial import Subject, Table


def subject_class(scenario: Table) -> type[Subject]:
    return FairnessSubject if "fairness" in scenario else FunctionSubject if "problem" in scenario else FusionSubject
