"""L-SHADE (Tanabe and Fukunaga 2014): DE that learns its own F and CR, with a shrinking population.

    v = x + F (x_pbest - x) + F (x_a - x_b)

The source starts with 18 members a dimension, for 10,000 evaluations a dimension. Our one change: the first
population is at most a fortieth of the budget, since a fusion's budget is some thousands in all.
"""

import attrs
import numpy as np

import metafuse as mf
from metafuse_optimizers.de import crossover, distinct_others
from metafuse_optimizers.population import Population, between

_SMALLEST = 4


@attrs.frozen(kw_only=True)
class Lshade:
    """Differential evolution that adapts F and CR to what has worked, and shrinks its population as it goes."""

    size_factor: int = mf.param(18, "First population, for each dimension", ge=1)
    memory: int = mf.param(6, "Remembered pairs of F and CR, H", ge=1, le=10_000)
    best_share: float = mf.param(0.11, "Share of the population from which x_pbest is drawn", gt=0, le=1)
    archive: float = mf.param(2.6, "Size of the archive of beaten parents, as a multiple of the population", ge=0)

    def search(self, space: mf.SearchSpace, rng: np.random.Generator) -> mf.Search:
        first = max(_SMALLEST, min(self.size_factor * space.dim, space.budget // 40))
        x = space.sample(first, rng)
        members, beaten, spent = Population(x, (yield x)), np.empty((0, space.dim)), first
        f_memory, cr_memory, slot = np.full(self.memory, 0.5), np.full(self.memory, 0.5), 0
        while True:
            size = round(between(first, _SMALLEST, spent / space.budget))
            kept = np.argsort(-members.scores)[:size]
            x, before = members.points[kept], members.scores[kept]
            members, beaten = Population(x, before), rng.permutation(beaten)[: round(self.archive * size)]

            drawn = rng.integers(self.memory, size=size)
            f = _positive_cauchy(f_memory[drawn], rng)
            cr = np.where(cr_memory[drawn] > 0, rng.normal(cr_memory[drawn], 0.1).clip(0, 1), 0)
            a, b = distinct_others(size, 2, rng)
            other = rng.integers(2, size + len(beaten), size=size)
            x_b = np.vstack([x, beaten])[np.where(other < size, b, other)]
            x_pbest = x[rng.integers(max(2, round(self.best_share * size)), size=size)]
            trials = space.repair(crossover(x, x + f[:, None] * (x_pbest - x + x[a] - x_b), cr[:, None], rng))
            scores = yield trials
            members.select(trials, scores)
            spent += size

            if (won := scores > before).any():
                gain, beaten = np.minimum(scores[won] - before[won], 1e300), np.vstack([beaten, x[won]])
                f_memory[slot] = _lehmer_mean(f[won], gain)
                cr_memory[slot] = _lehmer_mean(cr[won], gain) if cr_memory[slot] and cr[won].any() else 0
                slot = (slot + 1) % self.memory


def _positive_cauchy(centres: mf.Floats, rng: np.random.Generator) -> mf.Floats:
    """Scale 0.1, drawn again while not above 0, and capped at 1. By the inverse distribution, in one draw."""
    return np.asarray(np.minimum(centres + 0.1 * np.tan(rng.uniform(np.arctan(-centres / 0.1), np.pi / 2)), 1))


def _lehmer_mean(values: mf.Floats, weights: mf.Floats) -> float:
    return float(weights @ values**2) / max(float(weights @ values), 1e-300)


@mf.hookimpl
def metafuse_optimizers() -> dict[str, type]:
    return {"lshade": Lshade}
