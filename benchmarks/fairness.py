"""The default fair policy on the simulated stand-in for the track's files: 200 queries, 30,000 rankings."""

import contextlib
import tempfile
from pathlib import Path

import metafuse as mf
from harness import print_table
from processes import METAFUSE, PYTHON, cost

FILES = ["--sample=eval-sample-no-rel.jsonl", "--sequence=eval-seq.csv", "--train=training-sample.jsonl"]
FILES += ["--papers=papers.csv", "--paper-authors=paper_authors.csv", "--features=features-bm25.csv"]
SETTINGS = {
    "Groups hidden": [],
    "Groups known": ["--groups=groups-level.csv"],
    "Retrieval, groups hidden": ["--task=retrieval"],
}


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(data / "fair-simulated"):
        run = Path(folder, "run.jsonl")

        def row(name: str) -> list[str]:
            task = "retrieval" if "Retrieval" in name else "rerank"
            ranking = cost(*METAFUSE, "fair", "rank", *FILES, *SETTINGS[name], "-o", run, rounds=1)
            evaluating = cost(
                *METAFUSE,
                "fair",
                "eval",
                run,
                "--sample=eval-sample.jsonl",
                "--groups=groups-level.csv",
                "--task",
                task,
            )
            parsing = cost(*PYTHON, f"import json\nfor line in open({str(run)!r}): json.loads(line)")
            means = mf.fair_evaluate(run, "eval-sample.jsonl", "groups-level.csv", task=task).means
            times = (f"{each.seconds:.1f} s, {each.seconds / parsing.seconds:.1f}x" for each in (ranking, evaluating))
            return [name, f"{means['difference']:.3f}", f"{means['utility']:.3f}", *times]

        print_table(["Setting", "Difference", "Utility", "`fair rank`", "`fair eval`"], map(row, SETTINGS))
