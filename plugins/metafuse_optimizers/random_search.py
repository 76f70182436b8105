"""Random search: the control that every other optimizer has to beat."""

import attrs
import numpy as np

import metafuse as mf


@attrs.frozen(kw_only=True)
class RandomSearch:
    """Draw every candidate at random, learning nothing from the scores."""

    batch: int = mf.param(32, "Candidates scored at once", ge=1, le=100_000)

    def search(self, space: mf.SearchSpace, rng: np.random.Generator) -> mf.Search:
        while True:
            yield space.sample(self.batch, rng)


@mf.hookimpl
def metafuse_optimizers() -> dict[str, type]:
    return {"random": RandomSearch}
