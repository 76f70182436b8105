"""The defaults that the library and the command line share. Nothing is imported, so `--help` stays fast."""

DEFAULT_DEPTH = 1000
DEFAULT_EVALUATIONS = 3000
DEFAULT_FOLDS = 5
DEFAULT_FUSION = "auto"
DEFAULT_MEASURES = ("AP", "nDCG@10", "P@10", "RR")
DEFAULT_NORMALIZER = "minmax"
DEFAULT_OPTIMIZER = "cmaes"
