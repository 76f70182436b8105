"""A generic real-valued genetic algorithm, standing in for the paper's GAFusion.

The source (Ghosh, Parui and Majumder 2015) was to be had only as an abstract, so every operator here is our
choice: tournament selection, blend crossover, Gaussian mutation and elitism.
"""

import attrs
import numpy as np

import metafuse as mf


@attrs.frozen(kw_only=True)
class GeneticAlgorithm:
    """A genetic algorithm: tournaments pick parents, whose genes are blended and mutated."""

    population: int = mf.param(30, "Members of the population", ge=2, le=100_000)
    tournament: int = mf.param(2, "Members that compete to be a parent", ge=1, le=1000)
    crossover: float = mf.param(0.8, "Chance that a child blends two parents", ge=0, le=1)
    blend: float = mf.param(0.5, "How far beyond its parents a gene may lie, as a share of their distance", ge=0)
    sigma: float = mf.param(0.1, "Deviation of a mutation; each gene mutates with chance 1/dim", ge=0)
    elite: int = mf.param(1, "Best members that replace the worst children", ge=0)

    def search(self, space: mf.SearchSpace, rng: np.random.Generator) -> mf.Search:
        members = space.sample(self.population, rng)
        scores = yield members
        while True:
            mothers, fathers = members[self._winners(scores, rng)]
            children = space.repair(self._mutated(self._blended(mothers, fathers, rng), rng))
            child_scores = yield children
            elite, worst = np.argsort(-scores)[: self.elite], np.argsort(child_scores)[: self.elite]
            children[worst], child_scores[worst] = members[elite], scores[elite]
            members, scores = children, child_scores

    def _winners(self, scores: mf.Floats, rng: np.random.Generator) -> np.ndarray:
        """Two parents for each child. The winner of a tournament is the entrant with the lowest place."""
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
