"""The selection rules and schedules that the population-based optimizers share."""

from collections.abc import Iterator

import attrs
import numpy as np

import metafuse as mf


@attrs.define
class Population:
    """Points, one in each row, and their scores."""

    points: mf.Floats
    scores: mf.Floats

    def select(self, trials: mf.Floats, scores: mf.Floats) -> np.ndarray:
        """Replace each point by its trial unless the trial is worse, and return which trials were accepted.

        Accepting ties lets a point cross a plateau.
        """
        accepted: np.ndarray = scores >= self.scores
        self.points = np.where(accepted[:, None], trials, self.points)
        self.scores = np.where(accepted, scores, self.scores)
        return accepted

    def improve(self, trials: mf.Floats, scores: mf.Floats) -> None:
        """Replace each point by its trial only if the trial is strictly better."""
        self.select(trials, np.where(scores > self.scores, scores, np.nan))

    @property
    def best(self) -> mf.Floats:
        return np.asarray(self.points[self.scores.argmax()])


def generations(space: mf.SearchSpace, size: int) -> int:
    """Return T, the number of generations of this size that the budget allows after the first population."""
    return max(1, -(-space.budget // size) - 1)


def progress(space: mf.SearchSpace, size: int) -> Iterator[float]:
    """Yield how far along a schedule each generation lies, from 0 for the first to 1 for the last."""
    total = generations(space, size)
    return (index / max(1, total - 1) for index in range(total))


def between(start: float, end: float, along: float) -> float:
    return start + (end - start) * along
