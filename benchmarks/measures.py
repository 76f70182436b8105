"""Each measure: `evaluate` against ir_measures on one run in memory, and as the objective."""

from pathlib import Path

import ir_measures
import numpy as np

import metafuse as mf
from harness import SMALL, against, best_times, print_table, read_set

SPELLINGS = {"P": "P@10", "R": "R@100", "Success": "Success@10", "Judged": "Judged@10", "IPrec": "IPrec@0.5"}
THEIR_SPELLINGS = {"F1": "SetF", "GMAP": None, "RBP": None}


def main(data: Path) -> None:
    sets = [mf.simulate(**SMALL), read_set(data / "robust03")]
    as_dicts = [(qrels.to_dict(), runs[0].to_dict()) for qrels, runs in sets]
    batch = np.random.default_rng(0).dirichlet(np.ones(len(sets[1][1])), 32)

    def row(name: str) -> list[str]:
        spelling = THEIR_SPELLINGS.get(name, name)
        theirs = spelling and [ir_measures.parse_measure(spelling)]
        cells = [
            against(
                lambda ours=ours: mf.evaluate(ours[0], ours[1][0], name),
                theirs and (lambda plain=plain: ir_measures.calc_aggregate(theirs, *plain)),
            )
            for ours, plain in zip(sets, as_dicts, strict=True)
        ]
        objective = mf.Objective(*sets[1], measure=name, jobs=1)
        return [name, *cells, f"{best_times({name: lambda: objective(batch)}, rounds=2)[name] / len(batch) * 1e3:.2f}"]

    names = [SPELLINGS.get(name, name) for name in mf.Registry().components["measure"]]
    print_table(["Measure", "Small", "robust03", "Objective, ms a vector"], map(row, names))
