"""Each measure: `evaluate` against ir_measures on one run in memory, and as the objective."""

from pathlib import Path

import ir_measures
import numpy as np

import metafuse as mf
from harness import SMALL, against, best_times, print_table, read_set

SPELLINGS = {"P": "P@10", "R": "R@100", "Success": "Success@10", "Judged": "Judged@10", "IPrec": "IPrec@0.5"}
THEIR_SPELLINGS = {"F1": "SetF", "GMAP": None, "DCG": None, "ERR": None, "RBP": None}


def main(data: Path) -> None:
    small, (qrels, runs) = mf.simulate(**SMALL), read_set(data / "robust03")
    batch = np.random.default_rng(0).dirichlet(np.ones(len(runs)), 32)

    def row(name: str) -> list[str]:
        spelling = THEIR_SPELLINGS.get(name, name)
        theirs = [ir_measures.parse_measure(spelling)] if spelling else None

        def prepared(qrels: mf.Qrels, runs: list[mf.Run]) -> str:
            evaluator, listed = theirs and ir_measures.evaluator(theirs, qrels.to_dict()), runs[0].to_dict()
            return against(
                lambda: mf.evaluate(qrels, runs[0], name), theirs and (lambda: evaluator.calc_aggregate(listed))
            )

        def from_dicts(*dicts: dict) -> str:
            return against(
                lambda: mf.evaluate(*dicts, name), theirs and (lambda: ir_measures.calc_aggregate(theirs, *dicts))
            )

        raw = from_dicts(small[0].to_dict(), small[1][0].to_dict()), from_dicts(qrels.to_dict(), runs[0].to_dict())
        objective = mf.Objective(qrels, runs, measure=name, jobs=1)
        seconds = best_times({name: lambda: objective(batch)}, rounds=2)[name] / len(batch)
        return [name, prepared(*small), prepared(qrels, runs), *raw, f"{seconds * 1e3:.2f}"]

    names = [SPELLINGS.get(name, name) for name in mf.Registry().components["measure"]]
    header = ["Measure", "Small", "robust03", "Small, from dicts", "robust03, from dicts", "Objective, ms a vector"]
    print_table(header, map(row, names))
