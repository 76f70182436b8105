"""Time and memory as simulated input grows: 250 topics, depth 1,000."""

import contextlib
import tempfile
from pathlib import Path

import metafuse as mf
from harness import print_table
from processes import METAFUSE, cost


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        qrels, runs = mf.simulate(topics=250, runs=110)
        for table in (qrels, *runs):
            table.save(table.name)
        names = [run.name for run in runs]
        del runs

        def row(count: int) -> list[object]:
            evaluating = cost(*METAFUSE, "eval", "qrels", *names[:count], rounds=1)
            train = [*METAFUSE, "train", "qrels", *names[:count], "--folds=0", "-o", "model.json"]
            trainings = (cost(*train, f"--fusion={fusion}", rounds=1) for fusion in ("linear", "auto"))
            return [count, f"{count / 4:g} million", evaluating, *trainings]

        print_table(["Runs", "Lines", "`eval`", "`train`, linear", "`train`, auto"], map(row, (10, 110)))
