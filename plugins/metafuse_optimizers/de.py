"""Differential evolution, DE/rand/1/bin (Storn and Price 1997): the paper's DEFusion.

The source gives neither strategy nor constants. These are the usual ones, and our choice.
"""

import attrs
import numpy as np

import metafuse as mf
from metafuse_optimizers.population import Population


@attrs.frozen(kw_only=True, slots=False)
class DifferentialEvolution:
    """Differential evolution: add the scaled difference of two members to a third, and cross it with a parent."""

    population: int = mf.param(30, "Members of the population", ge=4, le=100_000)
    f: float = mf.param(0.5, "Scale of the difference, F", gt=0, le=2)
    cr: float = mf.param(0.9, "Chance that a coordinate comes from the mutant, CR", ge=0, le=1)

    def search(self, space: mf.SearchSpace, rng: np.random.Generator) -> mf.Search:
        points = space.sample(self.population, rng)
        members = Population(points, (yield points))
        while True:
            trials = space.repair(self.trials(members.points, rng))
            members.select(trials, (yield trials))

    def trials(self, x: mf.Floats, rng: np.random.Generator) -> mf.Floats:
        a, b, c = x[distinct_others(len(x), 3, rng)]
        return crossover(x, a + self.f * (b - c), self.cr, rng)


def distinct_others(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` rows of indices; column i holds different members, none of them i."""
    offsets = rng.integers(1, size - np.arange(count)[:, None], (count, size))
    # Read as a Lehmer code: each later draw steps over the earlier ones.
    for earlier in range(count - 2, -1, -1):
        offsets[earlier + 1 :] += offsets[earlier + 1 :] >= offsets[earlier]
    return np.asarray((np.arange(size) + offsets) % size)


def crossover(parents: mf.Floats, mutants: mf.Floats, rate: float | mf.Floats, rng: np.random.Generator) -> mf.Floats:
    """Binomial crossover: each coordinate is the mutant's with chance `rate`, and one always is."""
    size, dim = parents.shape
    from_mutant = rng.random((size, dim)) < rate
    from_mutant[np.arange(size), rng.integers(dim, size=size)] = True
    return np.where(from_mutant, mutants, parents)


@mf.hookimpl
def metafuse_optimizers() -> dict[str, type]:
    return {"de": DifferentialEvolution}
