"""Adaptive extended simplified PSO: the paper's AESPSOFusion.

    x <- w x + c1 r1 (mean(p) - x) + c2 r2 (g - x)

The method's abstract gives three changes to PSO: there is no velocity, the mean of all personal bests replaces each
particle's own, and the acceleration coefficients adapt during the search. The abstract gives no schedule for them.
Ours is a reconstruction from PSO with time-varying coefficients: c1 falls and c2 rises, both linearly.
"""

import attrs
import numpy as np

import metafuse as mf
from metafuse_optimizers.population import Population, between, progress


@attrs.frozen(kw_only=True)
class AdaptiveSimplifiedSwarm:
    """A swarm without velocities, drawn first toward the mean of its personal bests and later toward the best."""

    population: int = mf.param(30, "Number of particles in the swarm", ge=2, le=100_000)
    inertia: float = mf.param(0.9, "Share of its position that a particle keeps, w", ge=0, le=2)
    c1_start: float = mf.param(2.5, "Pull toward the mean personal best in the first generation", ge=0)
    c1_end: float = mf.param(0.5, "Pull toward the mean personal best in the last generation", ge=0)
    c2_start: float = mf.param(0.5, "Pull toward the swarm's best in the first generation", ge=0)
    c2_end: float = mf.param(2.5, "Pull toward the swarm's best in the last generation", ge=0)

    def search(self, space: mf.SearchSpace, rng: np.random.Generator) -> mf.Search:
        x = space.sample(self.population, rng)
        personal = Population(x, (yield x))
        for along in progress(space, self.population):
            c1, c2 = between(self.c1_start, self.c1_end, along), between(self.c2_start, self.c2_end, along)
            p_mean, g = personal.points.mean(axis=0), personal.best
            r1, r2 = rng.random((2, *x.shape))
            x = space.repair(self.inertia * x + c1 * r1 * (p_mean - x) + c2 * r2 * (g - x))
            personal.improve(x, (yield x))


@mf.hookimpl
def metafuse_optimizers() -> dict[str, type]:
    return {"aespso": AdaptiveSimplifiedSwarm}
