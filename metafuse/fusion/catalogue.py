"""The names of the shipped fusions."""

from metafuse.fusion import regression, sums
from metafuse.hooks import hookimpl


@hookimpl
def metafuse_fusions() -> dict[str, type]:
    return {
        "linear": sums.Linear,
        "combsum": sums.CombSum,
        "combmnz": sums.CombMnz,
        "rrf": sums.ReciprocalRankFusion,
        "regression": regression.LeastSquares,
    }
