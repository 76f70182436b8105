"""CMA-ES (Hansen and Ostermeier 2001), as a thin adapter over the ask-and-tell interface of the cmaes library."""

import attrs
import numpy as np

import metafuse as mf


@attrs.frozen(kw_only=True)
class CovarianceAdaptation:
    """Sample points from a Gaussian whose shape learns which weights rise and fall together."""

    population: int = mf.param(16, "Number of points in a generation", ge=4, le=100_000)
    sigma: float = mf.param(
        0.3, "Initial standard deviation, as a share of a coordinate's typical range", gt=0, le=1000
    )

    def search(self, space: mf.SearchSpace, rng: np.random.Generator) -> mf.Search:
        from cmaes import CMA

        sigma = self.sigma * (2 / space.dim if space.is_simplex else 1)
        while True:
            starts = space.sample(self.population, rng)
            scores = yield starts
            seed = int(rng.integers(2**31))
            strategy = CMA(starts[scores.argmax()], sigma, seed=seed, population_size=self.population)
            while not strategy.should_stop():
                samples = np.array([strategy.ask() for _ in range(self.population)])
                scores = yield space.repair(samples)
                # The library minimises, and uses only the order of the losses. A point outside the space gets the
                # score of its repaired copy, so a penalty is needed to draw the search back inside.
                outside = np.square(samples - samples.clip(0, None if space.is_simplex else 1)).sum(axis=1)
                losses = _places(-scores) + 0.3 * _places(outside) * (outside > 0)
                strategy.tell(list(zip(samples, losses, strict=True)))


def _places(values: mf.Floats) -> np.ndarray:
    """Return the rank of each value, with 0 for the lowest."""
    return values.argsort().argsort()


@mf.hookimpl
def metafuse_optimizers() -> dict[str, type]:
    return {"cmaes": CovarianceAdaptation}
