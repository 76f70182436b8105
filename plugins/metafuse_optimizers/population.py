"""What the population-based optimizers share."""

from collections.abc import Iterator

import attrs
import numpy as np

import metafuse as mf


@attrs.define
class Population:
    points: mf.Floats
    scores: mf.Floats

    def select(self, trials: mf.Floats, scores: mf.Floats) -> np.ndarray:
        """Each trial replaces its parent unless it is worse. Accepting ties lets a point cross a plateau."""
        accepted: np.ndarray = scores >= self.scores
        self.points = np.where(accepted[:, None], trials, self.points)
        self.scores = np.where(accepted, scores, self.scores)
        return accepted

    def improve(self, trials: mf.Floats, scores: mf.Floats) -> None:
        """As `select`, but only on a strict gain."""
        self.select(trials, np.where(scores > self.scores, scores, np.nan))

    @property
    def best(self) -> mf.Floats:
        return np.asarray(self.points[self.scores.argmax()])


def generations(space: mf.SearchSpace, size: int) -> int:
    """T: how many generations of this size the budget allows after the first population."""
    return max(1, -(-space.budget // size) - 1)


def progress(space: mf.SearchSpace, size: int) -> Iterator[float]:
    """For each generation, how far along a schedule it lies: 0 for the first and 1 for the last."""
    total = generations(space, size)
    return (index / max(1, total - 1) for index in range(total))


def between(start: float, end: float, along: float) -> float:
    return start + (end - start) * along
