"""Differential evolution, DE/rand/1/bin (Storn and Price 1997): the paper's DEFusion.

The paper gives neither the strategy nor the constants, so we chose the usual ones.
"""

import attrs
import numpy as np

import metafuse as mf
from metafuse_optimizers.population import Population


@attrs.frozen(kw_only=True, slots=False)
class DifferentialEvolution:
    """Differential evolution: add the scaled difference of two points to a third, then cross with a parent."""

    population: int = mf.param(30, "Number of points in the population", ge=4, le=100_000)
    f: float = mf.param(0.5, "Scale of the difference, F", gt=0, le=2)
    cr: float = mf.param(0.9, "Probability that a coordinate comes from the mutant, CR", ge=0, le=1)

    def search(self, space: mf.SearchSpace, rng: np.random.Generator) -> mf.Search:
        points = space.sample(self.population, rng)
        population = Population(points, (yield points))
        while True:
            trials = space.repair(self.trials(population.points, rng))
            population.select(trials, (yield trials))

    def trials(self, x: mf.Floats, rng: np.random.Generator) -> mf.Floats:
        """Return a trial point for each row of `x`. It may lie outside the space."""
        a, b, c = x[distinct_others(len(x), 3, rng)]
        return crossover(x, a + self.f * (b - c), self.cr, rng)


def distinct_others(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` rows of indices below `size`. The indices in column i differ from each other and from i."""
    offsets = rng.integers(1, size - np.arange(count)[:, None], (count, size))
    # The draws are decoded as a Lehmer code: each one skips the values that earlier draws have taken.
    for earlier in range(count - 2, -1, -1):
        offsets[earlier + 1 :] += offsets[earlier + 1 :] >= offsets[earlier]
    return np.asarray((np.arange(size) + offsets) % size)


def crossover(parents: mf.Floats, mutants: mf.Floats, rate: float | mf.Floats, rng: np.random.Generator) -> mf.Floats:
    """Binomial crossover: take each coordinate from the mutant with probability `rate`, and always at least one."""
    size, dim = parents.shape
    from_mutant = rng.random((size, dim)) < rate
    from_mutant[np.arange(size), rng.integers(dim, size=size)] = True
    return np.where(from_mutant, mutants, parents)


@mf.hookimpl
def metafuse_optimizers() -> dict[str, type]:
    return {"de": DifferentialEvolution}
