"""A generic real-valued genetic algorithm, standing in for the paper's GAFusion.

Only the abstract of the source (Ghosh, Parui and Majumder 2015) is available to us, so every operator here is our
choice: tournament selection, blend crossover, Gaussian mutation and elitism.
"""

import attrs
import numpy as np

import metafuse as mf


@attrs.frozen(kw_only=True)
class GeneticAlgorithm:
    """A genetic algorithm: tournaments pick parents, whose genes are blended and mutated."""

    population: int = mf.param(30, "Number of points in the population", ge=2, le=100_000)
    tournament: int = mf.param(2, "Number of points that compete to be a parent", ge=1, le=1000)
    crossover: float = mf.param(0.8, "Probability that a child blends two parents", ge=0, le=1)
    blend: float = mf.param(0.5, "How far beyond its parents a gene may lie, as a share of their distance", ge=0)
    sigma: float = mf.param(0.1, "Standard deviation of a mutation, which hits a gene with probability 1/dim", ge=0)
    elite: int = mf.param(1, "Number of best parents that replace the worst children", ge=0)

    def search(self, space: mf.SearchSpace, rng: np.random.Generator) -> mf.Search:
        points = space.sample(self.population, rng)
        scores = yield points
        while True:
            mothers, fathers = points[self._winners(scores, rng)]
            children = space.repair(self._mutated(self._blended(mothers, fathers, rng), rng))
            child_scores = yield children
            elite, worst = np.argsort(-scores)[: self.elite], np.argsort(child_scores)[: self.elite]
            children[worst], child_scores[worst] = points[elite], scores[elite]
            points, scores = children, child_scores

    def _winners(self, scores: mf.Floats, rng: np.random.Generator) -> np.ndarray:
        """Pick two parents for each child. Entrants are drawn by their rank, so the lowest draw wins a tournament."""
        places = rng.integers(len(scores), size=(self.tournament, 2, len(scores))).min(axis=0)
        return np.asarray(np.argsort(-scores)[places])

    def _blended(self, mothers: mf.Floats, fathers: mf.Floats, rng: np.random.Generator) -> mf.Floats:
        along = rng.uniform(-self.blend, 1 + self.blend, mothers.shape)
        crossing = rng.random((len(mothers), 1)) < self.crossover
        return mothers + crossing * along * (fathers - mothers)

    def _mutated(self, genes: mf.Floats, rng: np.random.Generator) -> mf.Floats:
        mutating = rng.random(genes.shape) < 1 / genes.shape[1]
        return np.asarray(genes + mutating * rng.normal(0, self.sigma, genes.shape))


@mf.hookimpl
def metafuse_optimizers() -> dict[str, type]:
    return {"ga": GeneticAlgorithm}
