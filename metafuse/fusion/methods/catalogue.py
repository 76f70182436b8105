"""Registers the built-in normalizers and fusions under their names."""

from metafuse.components.plugins import hookimpl
from metafuse.fusion.methods import auto, curves, normalizers, regression, sums, trees, voting


@hookimpl
def metafuse_normalizers() -> dict[str, type]:
    return {
        "minmax": normalizers.MinMax,
        "zscore": normalizers.ZScore,
        "reciprocal": normalizers.Reciprocal,
        "none": normalizers.Unchanged,
        "max": normalizers.Max,
        "sum": normalizers.Sum,
        "fixed-minmax": normalizers.FixedMinMax,
        "rank": normalizers.Rank,
        "log-rank": normalizers.LogRank,
        "borda": normalizers.Borda,
        "logistic": curves.LogisticRank,
    }


@hookimpl
def metafuse_fusions() -> dict[str, type]:
    return {
        "auto": auto.Auto,
        "linear": sums.Linear,
        "combsum": sums.CombSum,
        "combmnz": sums.CombMnz,
        "combanz": sums.CombAnz,
        "combgmnz": sums.CombGmnz,
        "combmin": voting.CombMin,
        "combmax": voting.CombMax,
        "combmed": voting.CombMed,
        "wsum": sums.WeightedSum,
        "wmnz": sums.WeightedMnz,
        "mixed": sums.Mixed,
        "rrf": sums.ReciprocalRankFusion,
        "wrrf": sums.WeightedRrf,
        "isr": sums.InverseSquareRank,
        "log-isr": sums.LogIsr,
        "logn-isr": sums.LogNIsr,
        "rbc": sums.RankBiasedCentroid,
        "borda": sums.BordaFuse,
        "wborda": sums.WeightedBorda,
        "condorcet": voting.Condorcet,
        "wcondorcet": voting.WeightedCondorcet,
        "mapfuse": curves.MapFuse,
        "posfuse": curves.PosFuse,
        "slidefuse": curves.SlideFuse,
        "probfuse": curves.ProbFuse,
        "segfuse": curves.SegFuse,
        "bayesfuse": curves.BayesFuse,
        "map-power": sums.PerformanceWeights,
        "regression": regression.LeastSquares,
        "logistic": regression.Logistic,
        "lambdamart": trees.LambdaMart,
    }
