"""Coordinate ascent with restarts (Metzler and Croft 2007).

As in the source, the weights change one at a time, in shuffled order, by steps that double. We depart from it in three
ways: a coordinate's probes are scored as one batch, their scale varies randomly from visit to visit, and the budget
decides the number of restarts.
"""

import attrs
import numpy as np

import metafuse as mf


@attrs.frozen(kw_only=True)
class CoordinateAscent:
    """Move to the best of several probes along one coordinate at a time, and restart when no coordinate improves."""

    probes: int = mf.param(8, "Number of probes on each side; each is half as far away as the one before", ge=1, le=50)
    reach: float = mf.param(0.5, "Greatest distance from the current point to a probe", gt=0)

    def search(self, space: mf.SearchSpace, rng: np.random.Generator) -> mf.Search:
        steps = np.outer([1, -1], self.reach / 2.0 ** np.arange(self.probes)).ravel()
        while True:
            starts = space.sample(len(steps), rng)
            scores = yield starts
            best, top, gaining = starts[scores.argmax()], scores.max(), True
            while gaining:
                gaining = False
                for axis in np.eye(space.dim)[rng.permutation(space.dim)]:
                    probes = space.repair(best + np.outer(steps * rng.uniform(0.5, 1), axis))
                    scores = yield probes
                    if scores.max() > top:
                        best, top, gaining = probes[scores.argmax()], scores.max(), True


@mf.hookimpl
def metafuse_optimizers() -> dict[str, type]:
    return {"coordinate-ascent": CoordinateAscent}
