"""L-SHADE (Tanabe and Fukunaga 2014): DE that learns its own F and CR, with a shrinking population.

    v = x + F (x_pbest - x) + F (x_a - x_b)

As in Tanabe's reference code, a coordinate that crosses a bound is put halfway between that bound and its parent.

The source starts with 18 points for each dimension, and has a budget of 10,000 evaluations for each dimension. A
fusion's whole budget is a few thousand evaluations, so we limit the first population to a fortieth of the budget.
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

    size_factor: int = mf.param(18, "Number of points in the first population for each dimension", ge=1)
    memory: int = mf.param(6, "Number of remembered pairs of F and CR, H", ge=1, le=10_000)
    best_share: float = mf.param(0.11, "Top share of the population from which x_pbest is drawn", gt=0, le=1)
    archive: float = mf.param(2.6, "Size of the archive of beaten parents, as a multiple of the population", ge=0)

    def search(self, space: mf.SearchSpace, rng: np.random.Generator) -> mf.Search:
        first = max(_SMALLEST, min(self.size_factor * space.dim, space.budget // 40))
        x = space.sample(first, rng)
        population, beaten, spent = Population(x, (yield x)), np.empty((0, space.dim)), first
        f_memory, cr_memory, slot = np.full(self.memory, 0.5), np.full(self.memory, 0.5), 0
        while True:
            size = round(between(first, _SMALLEST, spent / space.budget))
            kept = np.argsort(-population.scores)[:size]
            x, before = population.points[kept], population.scores[kept]
            population, beaten = Population(x, before), rng.permutation(beaten)[: round(self.archive * size)]

            drawn = rng.integers(self.memory, size=size)
            f = _positive_cauchy(f_memory[drawn], rng)
            cr = np.where(cr_memory[drawn] > 0, rng.normal(cr_memory[drawn], 0.1).clip(0, 1), 0)
            a, b = distinct_others(size, 2, rng)
            other = rng.integers(2, size + len(beaten), size=size)
            x_b = np.vstack([x, beaten])[np.where(other < size, b, other)]
            x_pbest = x[rng.integers(max(2, round(self.best_share * size)), size=size)]
            mutants = _halfway_back(x + f[:, None] * (x_pbest - x + x[a] - x_b), x, space)
            trials = space.repair(crossover(x, mutants, cr[:, None], rng))
            scores = yield trials
            population.select(trials, scores)
            spent += size

            if (won := scores > before).any():
                gain, beaten = np.minimum(scores[won] - before[won], 1e300), np.vstack([beaten, x[won]])
                f_memory[slot] = _lehmer_mean(f[won], gain)
                cr_memory[slot] = _lehmer_mean(cr[won], gain) if cr_memory[slot] and cr[won].any() else 0
                slot = (slot + 1) % self.memory


def _halfway_back(mutants: mf.Floats, parents: mf.Floats, space: mf.SearchSpace) -> mf.Floats:
    """Put each coordinate that crosses a bound halfway between that bound and the parent's coordinate.

    The simplex has only the lower bound, because `space.repair` then divides the point by its sum.
    """
    bounded = mutants.clip(0, None if space.is_simplex else 1)
    return np.where(bounded == mutants, mutants, (bounded + parents) / 2)


def _positive_cauchy(centres: mf.Floats, rng: np.random.Generator) -> mf.Floats:
    """Draw positive values from Cauchy distributions of scale 0.1, and cap them at 1.

    The source draws again until a value is positive. Inverting the distribution function does the same in one draw.
    """
    return np.asarray(np.minimum(centres + 0.1 * np.tan(rng.uniform(np.arctan(-centres / 0.1), np.pi / 2)), 1))


def _lehmer_mean(values: mf.Floats, weights: mf.Floats) -> float:
    return float(weights @ values**2) / max(float(weights @ values), 1e-300)


@mf.hookimpl
def metafuse_optimizers() -> dict[str, type]:
    return {"lshade": Lshade}
