"""Trying a policy on the training queries, and tuning it there with any optimizer."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from metafuse.arrays import Floats
from metafuse.fairness.base import Policy, play
from metafuse.fairness.method import FairMethod
from metafuse.fairness.queries import Queries, padded
from metafuse.fairness.relevance import probabilities
from metafuse.fairness.samples import Query
from metafuse.registry import Registry
from metafuse.search.loop import SearchResult, optimize
from metafuse.search.spaces import Box

# With the groups hidden, the difference is that to expect if any two documents share a group with this chance.
SAME_GROUP = 0.4
_SIGNAL_BOUNDS = (2 / 3, 3 / 2)
# The fitted weights are calibrated. Some hundred queries are too few to move them far on exposure alone.
_SIGNAL_PENALTY = 0.1


@attrs.frozen(eq=False)
class Rehearsal:
    """A batch of training queries, and the truth about them that the policy is not shown."""

    shown: Queries
    terms: Floats
    judged: Queries
    """The same rows, extended by the judged documents that are not among the candidates."""
    target: Floats

    @classmethod
    def of(cls, shown: Queries, terms: Sequence[Floats], queries: Sequence[Query]) -> "Rehearsal":
        documents = [
            list(dict.fromkeys([*listed, *query.grades]))
            for listed, query in zip(shown.documents, queries, strict=True)
        ]
        grades = [
            np.array([query.grades.get(each) or 0 for each in listed])
            for listed, query in zip(documents, queries, strict=True)
        ]
        judged = attrs.evolve(
            shown, documents=documents, relevance=padded([(each > 0).astype(float) for each in grades]), units={}
        )
        return cls(
            shown, padded(terms), judged, padded([shown.cascade.target(each) for each in grades]) * judged.counted
        )

    def figures(self, policy: Policy, signal_weights: Floats, impressions: int) -> Floats:
        """The difference and the utility of each query, as two rows."""
        shown, judged = self.shown, self.judged
        shown = attrs.evolve(shown, relevance=probabilities(self.terms, signal_weights) * shown.present)
        width = shown.relevance.shape[1]
        truth, exposure = judged.relevance[:, :width] * shown.present, np.zeros(judged.relevance.shape)
        for order in play(policy, shown, impressions, check=False):
            exposure[:, :width] += shown.exposure(order, truth) / impressions
        error = exposure * judged.counted - self.target
        if judged.knows_groups:
            groups = judged.units("group")
            difference = np.bincount(groups.row, groups.total(error) ** 2, len(error))
        else:
            difference = (1 - SAME_GROUP) * np.square(error).sum(axis=1) + SAME_GROUP * error.sum(axis=1) ** 2
        return np.array([difference, judged.cascade.stop * (exposure * judged.relevance).sum(axis=1)])


@attrs.frozen
class Setting:
    """What tuning decides."""

    policy: Policy
    signal_weights: dict[str, float]

    def described(self, registry: Registry) -> dict[str, Any]:
        return {"policy": registry.spec_of(self.policy), "signal_weights": self.signal_weights}


def rehearse(setting: Setting, rehearsals: Sequence[Rehearsal], impressions: int) -> dict[str, float]:
    weights = np.array(list(setting.signal_weights.values()))
    difference, utility = np.hstack([each.figures(setting.policy, weights, impressions) for each in rehearsals]).mean(
        axis=1
    )
    return {"difference": float(difference), "utility": float(utility)}


def tune(
    start: Setting,
    rehearsals: Sequence[Rehearsal],
    impressions: int,
    method: FairMethod,
    seed: int,
    registry: Registry,
    progress: Callable[[int, float], None] | None,
) -> tuple[Setting, SearchResult]:
    """Search the policy's parameters and the signal weights, all on a logarithmic scale."""
    tunable = start.policy.tunable
    lower, upper = np.log([*tunable.values(), *[_SIGNAL_BOUNDS] * len(start.signal_weights)]).T

    def setting_at(point: Floats) -> Setting:
        values = np.exp(point).tolist()
        policy = attrs.evolve(start.policy, **dict(zip(tunable, values, strict=False)))
        return Setting(policy, dict(zip(start.signal_weights, values[len(tunable) :], strict=True)))

    def score(point: Floats) -> float:
        figures = rehearse(setting_at(point), rehearsals, impressions)
        straying = _SIGNAL_PENALTY * float(np.square(point[len(tunable) :]).sum())
        return (method.utility_weight or 0) * figures["utility"] - figures["difference"] - straying

    given = [max(getattr(start.policy, name), 1e-12) for name in tunable]
    result = optimize(
        lambda points: list(map(score, points)),
        Box(lower, upper),
        method.optimizer,
        evaluations=method.evaluations,
        seed=seed,
        start=np.log([*given, *start.signal_weights.values()]),
        progress=progress,
        registry=registry,
    )
    return setting_at(result.best), result
