"""Particle swarm optimisation with inertia (Shi and Eberhart 1998): the paper's PSOFusion.

    v <- clip(w v + c1 r1 (p - x) + c2 r2 (g - x), -vmax, vmax);   x <- x + v

The paper names the inertia, c1, c2, r1, r2, the speed limit, the personal bests and one global best, but gives no
values. We chose every constant, and we chose to let the inertia fall.
"""

import attrs
import numpy as np

import metafuse as mf
from metafuse_optimizers.population import Population, between, progress


@attrs.define
class Swarm:
    """The positions x and the velocities v of the particles, one particle in each row."""

    x: mf.Floats
    v: mf.Floats
    personal: Population
    """Each particle's best point so far, p. The best of them is g."""

    @classmethod
    def at_rest(cls, x: mf.Floats, scores: mf.Floats) -> "Swarm":
        return cls(x, np.zeros_like(x), Population(x, scores))


@attrs.frozen(kw_only=True, slots=False)
class ParticleSwarm:
    """Particle swarm: each particle is drawn toward its own best point and the swarm's."""

    population: int = mf.param(30, "Number of particles in the swarm", ge=2, le=100_000)
    inertia_start: float = mf.param(0.9, "Inertia in the first generation", ge=0, le=2)
    inertia_end: float = mf.param(0.4, "Inertia in the last generation", ge=0, le=2)
    c1: float = mf.param(2.0, "Pull toward the particle's own best", ge=0)
    c2: float = mf.param(2.0, "Pull toward the swarm's best", ge=0)
    vmax: float = mf.param(0.2, "Speed limit in each coordinate", gt=0)

    def search(self, space: mf.SearchSpace, rng: np.random.Generator) -> mf.Search:
        x = space.sample(self.population, rng)
        swarm = Swarm.at_rest(x, (yield x))
        for along in progress(space, self.population):
            yield from self.fly(swarm, along, space, rng)

    def fly(self, swarm: Swarm, along: float, space: mf.SearchSpace, rng: np.random.Generator) -> mf.Search:
        """Move every particle once, yield the new positions, and update the personal bests."""
        x, p, g = swarm.x, swarm.personal.points, swarm.personal.best
        w = between(self.inertia_start, self.inertia_end, along)
        r1, r2 = rng.random((2, *x.shape))
        swarm.v = (w * swarm.v + self.c1 * r1 * (p - x) + self.c2 * r2 * (g - x)).clip(-self.vmax, self.vmax)
        swarm.x = space.repair(x + swarm.v)
        swarm.personal.improve(swarm.x, (yield swarm.x))


@mf.hookimpl
def metafuse_optimizers() -> dict[str, type]:
    return {"pso": ParticleSwarm}
