"""The shipped policies. A surplus is exposure given less exposure owed, summed over the impressions so far."""

import itertools
from collections.abc import Iterator, Mapping
from typing import ClassVar

import attrs
import numpy as np

from metafuse.arrays import Ints
from metafuse.components.parameters import param
from metafuse.components.plugins import hookimpl
from metafuse.fairness.base import Policy, Queries, UnitKind

Bounds = Mapping[str, tuple[float, float]]

_UNIT_HELP = "Whose exposure is balanced; `known` is the groups if they are given, and else the documents"


@attrs.frozen(kw_only=True)
class Static(Policy):
    """Always the same ranking, by estimated relevance."""

    horizon_free: ClassVar[bool] = True

    def rankings(self, queries: Queries) -> Iterator[Ints]:
        return itertools.repeat(queries.ranked_by(queries.relevance))


@attrs.frozen(kw_only=True)
class Shuffle(Policy):
    """A uniformly random order each time."""

    def rankings(self, queries: Queries) -> Iterator[Ints]:
        return map(queries.ranked_by, queries.uniform())


@attrs.frozen(kw_only=True)
class PlackettLuce(Policy):
    """Draw documents without replacement, in proportion to a power of their relevance."""

    power: float = param(1.0, "The larger, the closer to a static ranking", ge=0)
    tunable: ClassVar[Bounds] = {"power": (0.2, 8)}

    def rankings(self, queries: Queries) -> Iterator[Ints]:
        log_weights = self.power * np.log(np.maximum(queries.relevance, 1e-300))
        return (queries.ranked_by(log_weights - np.log(-np.log(np.maximum(u, 1e-300)))) for u in queries.uniform())


@attrs.frozen(kw_only=True)
class AuthorController(Policy):
    """Hold back documents whose authors have a surplus: Naver Labs Europe's winning run, as others have rebuilt it.

    Our one change: a document without authors is its own author. In the original nothing holds it back.
    """

    theta: float = param(0.9, "Weight of relevance against the authors' advantage", ge=0, le=1)
    stop: float = param(0.7, "The stop probability that the controller assumes", ge=0, le=1)
    tunable: ClassVar[Bounds] = {"theta": (0.5, 0.9999)}

    def rankings(self, queries: Queries) -> Iterator[Ints]:
        queries = attrs.evolve(queries, cascade=attrs.evolve(queries.cascade, stop=self.stop))
        authors = queries.units("author")
        surplus, count = np.zeros(len(authors.row)), np.maximum(authors.spread(np.ones(len(authors.row))), 1)
        while True:
            advantage = authors.spread(np.sign(surplus) * surplus**2) / count
            yield (order := queries.ranked_by(self.theta * queries.relevance - (1 - self.theta) * advantage))
            surplus += authors.total(queries.counted * (queries.exposure(order) - queries.target))


@attrs.frozen(kw_only=True)
class FairCo(Policy):
    """Boost groups that lag in exposure for their merit (Morik et al. 2020). It does not aim at the track's target."""

    gain: float = param(0.01, "Strength of the boost, lambda", ge=0)
    unit: UnitKind = param("known", _UNIT_HELP)
    tunable: ClassVar[Bounds] = {"gain": (0.001, 1)}

    def rankings(self, queries: Queries) -> Iterator[Ints]:
        groups = queries.units(self.unit)
        merit, exposure = np.maximum(groups.total(queries.relevance), 1e-9), np.zeros(len(groups.row))
        count = np.maximum(groups.spread(np.ones(len(merit))), 1)
        while True:
            # The lag is the best group's ratio less one's own; the first term is the same for a whole row.
            yield (order := queries.ranked_by(queries.relevance - self.gain * groups.spread(exposure / merit) / count))
            exposure += groups.total(queries.exposure(order))


@attrs.frozen(kw_only=True)
class Tracker(Policy):
    """Drive each document's mean exposure to its expected target, with no regard for utility."""

    horizon_free: ClassVar[bool] = True

    def rankings(self, queries: Queries) -> Iterator[Ints]:
        surplus = np.zeros(queries.relevance.shape)
        while True:
            yield (order := queries.ranked_by(queries.counted * (queries.target - surplus) / queries.absorption))
            surplus += queries.exposure(order) - queries.target


@attrs.frozen(kw_only=True)
class GroupController(Policy):
    """Rank by relevance, less a multiple of the surplus of the document's groups."""

    gain: float = param(0.01, "Weight of the surplus, lambda", ge=0)
    unit: UnitKind = param("known", _UNIT_HELP)
    tunable: ClassVar[Bounds] = {"gain": (0.001, 1)}

    def rankings(self, queries: Queries) -> Iterator[Ints]:
        groups = queries.units(self.unit)
        surplus = np.zeros(len(groups.row))
        while True:
            value = queries.relevance - self.gain * queries.counted * groups.spread(surplus)
            yield (order := queries.ranked_by(value / queries.absorption))
            surplus += groups.total(queries.counted * (queries.exposure(order) - queries.target))


@attrs.frozen(kw_only=True)
class Balance(Policy):
    """Each ranking is the one that most improves expected utility less expected difference (Frank-Wolfe).

    It is the group controller with a mean surplus in place of the sum, so one setting suits any number of
    impressions; and in retrieval it allows for not knowing which documents will count.
    """

    fairness: float = param(1.5, "Weight of the difference against utility", ge=0)
    unit: UnitKind = param("known", _UNIT_HELP)
    tunable: ClassVar[Bounds] = {"fairness": (0.3, 30)}
    horizon_free: ClassVar[bool] = True

    def rankings(self, queries: Queries) -> Iterator[Ints]:
        groups, counted = queries.units(self.unit), queries.counted
        # Where it is uncertain that a document counts, its own variance adds to its groups' squared error.
        own = (1 - counted) * groups.spread(np.ones(len(groups.row)))
        surplus = np.zeros(counted.shape)
        for impression in itertools.count(1):
            slope = counted * (groups.spread(groups.total(counted * surplus)) + own * surplus) / impression
            yield (order := queries.ranked_by((queries.relevance - self.fairness * slope) / queries.absorption))
            surplus += queries.exposure(order) - queries.target


@hookimpl
def metafuse_policies() -> dict[str, type]:
    return {
        "balance": Balance,
        "static": Static,
        "shuffle": Shuffle,
        "plackett-luce": PlackettLuce,
        "author-controller": AuthorController,
        "fairco": FairCo,
        "tracker": Tracker,
        "group-controller": GroupController,
    }
