"""Where users wait, against release 0.1.0, which is installed from this repository's history."""

import compileall
import contextlib
import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import metafuse as mf
from harness import SMALL, print_table, save_set

RELEASE = "e238ad0"
_CANDIDATES, _DEPTH = 25, 10


def main(data: Path) -> None:
    robust04, repository = data / "robust04", Path(__file__).resolve().parents[1]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        subprocess.run(["git", "-C", repository, "archive", "-o", Path("old.zip").resolve(), RELEASE], check=True)
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", "old", "./old.zip"], check=True
        )
        for name, topics in {"short": 10_000, "long": 100_000}.items():
            save_set(*_query_log(topics), Path(name))
        save_set(*mf.simulate(**SMALL), Path("tiny"))
        real = [next(robust04.glob("qrels.txt*")), robust04 / "runs", "--on-bad-line=skip"]
        tasks: dict[str, list[object]] = {
            "`train` on 10 topics": ["train", "tiny/qrels", "tiny/runs", "-o", "model.json"],
            "`train` on robust04": ["train", *real, "-o", "model.json"],
            "`train --folds 0` on 10,000 queries": [
                "train",
                "short/qrels",
                "short/runs",
                "--folds=0",
                "-o",
                "model.json",
            ],
            "`eval` on 100,000 queries": ["eval", "long/qrels", "long/runs"],
            "`fuse` on 100,000 queries": ["fuse", "long/runs", "--fusion=combsum", "-o", "fused.run"],
        }
        for fusion, count in itertools.product(("combsum", "auto"), (11, 110)):
            save_set(*mf.simulate(topics=20, runs=count), Path(str(count)))
            model, inputs = f"{fusion}-{count}.json", [f"{count}/qrels", f"{count}/runs", "--folds=0"]
            _seconds(["train", *inputs, "--fusion", fusion, "-o", model], "old")  # both versions can read this model
            tasks[f"`explain` of `{fusion}` on {count} runs"] = ["explain", model, *inputs]
        for package in ("metafuse", "plugins"):  # as pip has done for the release
            compileall.compile_dir(repository / package, quiet=2)
        for path in ("old", ""):  # compile the kernels
            _seconds(next(iter(tasks.values())), path)
        print_table(["Task", "0.1.0", "Now", "Ratio", "Ratio of CPU time"], (_row(*each) for each in tasks.items()))


def _row(name: str, arguments: list[object]) -> list[str]:
    rounds = [[_seconds(arguments, path) for path in ("old", "")]]
    while len(rounds) < 3 and rounds[0][0][0] < 60:
        rounds.append([_seconds(arguments, path) for path in ("old", "")])
    old, new = np.min(rounds, axis=0)
    return [name, f"{old[0]:.1f} s", f"{new[0]:.1f} s", *(f"{a / b:.1f}x" for a, b in zip(old, new, strict=True))]


def _seconds(arguments: list[object], path: str) -> tuple[float, float]:
    """Return the elapsed time and the CPU time of a command."""
    command = [sys.executable, "-m", "metafuse", *map(str, arguments)]
    start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, check=True)
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def _query_log(topics: int) -> tuple[mf.Qrels, list[mf.Run]]:
    """Simulate three systems that each list ten of a query's 25 candidates, of which two are relevant."""
    rng = np.random.default_rng(0)
    merit = rng.normal(size=(topics, _CANDIDATES))
    documents = rng.integers(10**6, size=(topics, 1)) * _CANDIDATES + np.arange(_CANDIDATES)

    def best(scores: np.ndarray, count: int) -> pl.DataFrame:
        order = (-scores).argsort()[:, :count]
        columns = {"docno": documents, "score": scores.round(5)}
        listed = {name: np.take_along_axis(each, order, 1).ravel() for name, each in columns.items()}
        return pl.DataFrame({"qid": np.arange(topics).repeat(count), **listed})

    noisy = {f"run{run}": best(merit + rng.normal(0, 1 + run / 3, merit.shape), _DEPTH) for run in range(3)}
    return mf.read_qrels(best(merit, 2).drop("score")), mf.read_runs(noisy)
