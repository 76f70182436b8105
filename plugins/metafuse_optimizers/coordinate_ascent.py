"""Coordinate ascent with restarts (Metzler and Croft 2007).

The source's: one weight at a time, in shuffled order, with steps that double. Ours: a coordinate's probes are
scored as one batch, their scale is jittered from visit to visit, and the budget decides the number of restarts.
"""

import attrs
import numpy as np

import metafuse as mf


@attrs.frozen(kw_only=True)
class CoordinateAscent:
    """Move along one coordinate at a time to the best of some probes; start afresh when none gains."""

    probes: int = mf.param(8, "Probes on each side, each half as far as the last", ge=1, le=50)
    reach: float = mf.param(0.5, "Distance of the farthest probe", gt=0)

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
