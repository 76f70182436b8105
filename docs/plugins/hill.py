import attrs

import metafuse as mf


@attrs.frozen(kw_only=True)
class HillClimb:
    """Move to the best of a cloud of Gaussian steps."""

    size: int = mf.param(20, "Number of points in a batch", ge=1)
    sigma: float = mf.param(0.05, "Standard deviation of a step", gt=0)

    def search(self, space, rng):
        best, top = space.sample(1, rng)[0], float("-inf")
        while True:
            points = space.repair(rng.normal(best, self.sigma, (self.size, space.dim)))
            scores = yield points
            if scores.max() > top:
                best, top = points[scores.argmax()], scores.max()


@mf.hookimpl
def metafuse_optimizers():
    return {"hill": HillClimb}
