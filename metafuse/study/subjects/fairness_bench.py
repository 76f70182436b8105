"""The trials of a fairness study."""

import time
from collections.abc import Mapping, Sequence

import attrs

from metafuse.fairness.evaluation import Task, evaluate_exposure
from metafuse.fairness.exposure import Cascade
from metafuse.fairness.groups import Groups
from metafuse.fairness.knowledge import Knowledge
from metafuse.fairness.method import FairMethod
from metafuse.fairness.ranker import Ranker
from metafuse.fairness.samples import Impression, Sample
from metafuse.parameters import build
from metafuse.registry import Registry
from metafuse.search.protocol import Progress
from metafuse.study.trial import Case, Description, Outcome, Table, Trial


@attrs.frozen(eq=False)
class FairnessBench:
    description: Description
    fingerprint: str
    sample: Sample
    sequence: Sequence[Impression]
    knowledge: Knowledge
    definitions: Mapping[str, Groups | None]
    figures: Mapping[str, tuple[str, str]]
    """For each measure, the figure and the group definition."""
    task: Task
    cascade: Cascade
    registry: Registry

    def cases(self, point: Table) -> list[Case]:
        return [Case(0, 0, self.fingerprint)]

    def check(self, settings: Table) -> list[str]:
        return []

    def held_out_topics(self, case: Case) -> Sequence[str]:
        return self.description.topics

    def ranker(self, settings: Table, seed: int) -> Ranker:
        method = build(FairMethod, settings).resolved(self.registry, self.task)
        groups = next(iter(self.definitions.values())) if method.know_groups else None
        return Ranker(self.knowledge, method, groups, self.task == "retrieval", self.cascade, seed)

    def execute(self, trial: Trial, progress: Progress, jobs: int) -> Outcome:
        ranker, began = self.ranker(trial.variant.settings, trial.seed), time.perf_counter()
        fitted, trained = ranker.fit(self.sequence, self.registry, progress), time.perf_counter()
        run, answered = ranker.answer(fitted, self.sample, self.sequence), time.perf_counter()
        found = {
            name: evaluate_exposure(run, self.sample, groups, self.task, self.cascade)
            for name, groups in self.definitions.items()
        }
        return Outcome(
            training=fitted.training,
            held_out={name: found[definition].means[figure] for name, (figure, definition) in self.figures.items()},
            per_topic={name: found[definition].values(figure) for name, (figure, definition) in self.figures.items()},
            weights=fitted.setting.signal_weights,
            learned=fitted.setting.described(self.registry),
            history=[list(step) for step in fitted.search.history] if fitted.search else [],
            evaluations=fitted.search.evaluations if fitted.search else 0,
            training_seconds=trained - began,
            fusion_seconds=answered - trained,
        )
