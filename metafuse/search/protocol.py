"""What an optimizer is, and what it is given."""

from collections.abc import Callable, Generator
from typing import Protocol, TypeAlias

import numpy as np

from metafuse.arrays import Floats
from metafuse.search.spaces import Space

Search: TypeAlias = Generator[Floats, Floats, None]
"""Yields candidates as the rows of an array, and is sent their scores. Higher is better."""
Progress: TypeAlias = Callable[[int, float | None], None]
"""Is told the evaluations spent and the best score so far, if there is one. It may raise, to cancel."""


class SearchSpace:
    """The optimizer's view of a problem: the simplex or the unit cube in `dim` dimensions."""

    def __init__(self, space: Space, budget: int, start: Floats | None = None) -> None:
        self.dim = space.dim
        self.budget = budget
        """How many candidates will be scored in all."""
        self.is_simplex = space.is_simplex
        self.start = np.empty((0, space.dim)) if start is None else start
        """The user's starting points. The loop scores any that the first batch leaves out."""
        self._space, self._start = space, start

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        """`n` random points. In the first call, the user's starting points replace the first rows."""
        points = self.repair(rng.random((n, self.dim)))
        if self._start is not None:
            points[: len(self._start)] = self._start[:n]
            self._start = None
        return points

    def repair(self, points: Floats) -> Floats:
        """The points, moved inside the space."""
        return self._space.repair(np.asarray(points, float))


class Optimizer(Protocol):
    def search(self, space: SearchSpace, rng: np.random.Generator) -> Search: ...
