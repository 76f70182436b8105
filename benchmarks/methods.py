"""Each normalizer and fusion against ranx, from runs in memory to the fused run, with any learning."""

import contextlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ranx
from ranx import fusion as learning

import metafuse as mf
from harness import SMALL, against, print_table, read_set, save_set
from processes import METAFUSE, cost

THEIR_NORMALIZERS = {"minmax": "min-max", "zscore": "zmuv", "none": None} | {
    name: name for name in ("max", "sum", "rank", "borda")
}
THEIR_FUSIONS = {"borda": "bordafuse", "wborda": "w_bordafuse", "wcondorcet": "w_condorcet"}
WEIGHTED = {"wsum", "wmnz", "mixed", "wrrf", "wborda", "wcondorcet"}
ON_SCORES = {"sum", "mnz", "anz", "gmnz", "min", "max", "med", "wsum", "wmnz", "mixed", "segfuse"}
SETTINGS = {"gmnz": {"gamma": 0.5}, "rbc": {"phi": 0.95}, "slidefuse": {"w": 5}}
LEARNED: dict[str, Callable[..., dict[str, Any]]] = {
    "mapfuse": lambda *judged: {"map_scores": learning.mapfuse_train(*judged)},
    "posfuse": lambda *judged: {"probs": learning.posfuse_train(*judged)},
    "slidefuse": lambda *judged: {"probs": learning.slidefuse_train(*judged)},
    "probfuse": lambda *judged: {"probs": learning.probfuse_train(*judged, 25)},
    "segfuse": lambda *judged: {"probs": learning.segfuse_train(*judged)},
    "bayesfuse": lambda *judged: {"log_odds": learning.bayesfuse_train(*judged)},
}
# ranx needs minutes for these on the large input.
SLOW_IN_RANX = {"borda", "wborda", "condorcet", "wcondorcet"}
ONLY_OURS = {"auto", "linear", "wrrf", "map-power", "regression", "logistic", "lambdamart"}


class Inputs:
    def __init__(self, qrels: mf.Qrels, runs: list[mf.Run]) -> None:
        self.qrels, self.runs = qrels, runs
        self.weights = list(range(1, len(runs) + 1))
        self._judged = ranx.Qrels(qrels.to_dict()), [ranx.Run(run.to_dict()) for run in runs]

    def spelled(self, fusion: str) -> str:
        return f"{fusion}(weights={self.weights})" if fusion in WEIGHTED else fusion

    def timed(self, fusion: str, normalizer: str, *, peer: bool = True) -> str:
        def ours() -> mf.Run:
            if learns(fusion, normalizer):
                return mf.train(self.qrels, self.runs, fusion=fusion, normalizer=normalizer).fuse(self.runs)
            return mf.fuse(self.runs, self.spelled(fusion), normalizer)

        def theirs() -> ranx.Run:
            name = THEIR_FUSIONS.get(fusion, fusion.removeprefix("comb").replace("-", "_"))
            settings = SETTINGS.get(name, {}) | ({"weights": self.weights} if fusion in WEIGHTED else {})
            settings |= LEARNED[name](*self._judged) if name in LEARNED else {}
            return ranx.fuse(
                self._judged[1], THEIR_NORMALIZERS[normalizer] if name in ON_SCORES else None, name, settings
            )

        return against(ours, theirs if peer and fusion not in ONLY_OURS and normalizer in THEIR_NORMALIZERS else None)


def learns(fusion: str, normalizer: str) -> bool:
    return fusion in {*LEARNED, *ONLY_OURS} - WEIGHTED or normalizer in ("logistic", "offset")


def main(data: Path) -> None:
    qrels, runs = read_set(data / "robust03")
    small, large = Inputs(*mf.simulate(**SMALL)), Inputs(qrels, runs[:5])
    components = mf.Registry().components
    normalizers = [name for name in components["normalizer"] if name != "per-run"]  # that one only calls the others

    def row(name: str, fusion: str, normalizer: str) -> list[object]:
        command = ["train", "qrels", "--folds=0"] if learns(fusion, normalizer) else ["fuse"]
        settings = ["--fusion", large.spelled(fusion), "--normalizer", normalizer]
        whole = cost(*METAFUSE, *command, "runs", *settings, "-o", "out", rounds=1)
        times = small.timed(fusion, normalizer), large.timed(fusion, normalizer, peer=name not in SLOW_IN_RANX)
        return [name, *times, f"`{command[0]}` {whole}"]

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        save_set(large.qrels, large.runs)
        header = ["Small", "5 runs of robust03", "The command on those"]
        print_table(["Normalizer", *header], (row(name, "combsum", name) for name in normalizers))
        print_table(["Fusion", *header], (row(name, name, "minmax") for name in components["fusion"]))
