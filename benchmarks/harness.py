"""Timing things side by side, and printing the result as Markdown."""

import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import metafuse as mf

SHAPES = {
    "2 runs, 7,000 topics, 1 relevant": {"runs": 2, "topics": 7000, "relevant": 1, "skew": 0},
    "110 runs": {"runs": 110, "topics": 25},
    "depth 100": {"depth": 100, "relevant": 20},
    "depth 10,000": {"depth": 10_000, "topics": 25},
    "1,500 relevant": {"relevant": 1500, "skew": 0.2, "topics": 40},
    "all scores rounded": {"ties": 1},
}
SMALL = {"runs": 3, "topics": 10, "depth": 100, "relevant": 10}
_ENOUGH_SECONDS = 10


def best_times(contenders: Mapping[str, Callable[[], object]], rounds: int = 5, least: float = 0.2) -> dict[str, float]:
    """Return each contender's fastest time. They take turns, so that a drift in the machine's speed affects all.

    In a round, short work is repeated for `least` seconds, as it is in real use. Long work skips the later rounds.
    """
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            spent = 0.0
            while spent < least and (len(times[name]) < 2 or sum(times[name]) < _ENOUGH_SECONDS):
                start = time.perf_counter()
                work()
                times[name].append(time.perf_counter() - start)
                spent += times[name][-1]
    return {name: min(each) for name, each in times.items()}


def against(ours: Callable[[], object], theirs: Callable[[], object] | None) -> str:
    """Format our time and how many times as long the peer takes. The first of two rounds warms both up."""
    times = best_times({"ours": ours} | ({"theirs": theirs} if theirs else {}), rounds=2, least=0.05)
    milliseconds = f"{times['ours'] * 1e3:,.{int(times['ours'] < 0.01)}f} ms"
    return f"{milliseconds}, {times['theirs'] / times['ours']:.1f}x" if theirs else milliseconds


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def read_set(folder: Path) -> tuple[mf.Qrels, list[mf.Run]]:
    with warnings.catch_warnings(action="ignore"):
        return mf.read_qrels(next(folder.glob("qrels.txt*"))), mf.read_runs(folder / "runs", on_bad_line="skip")


def save_set(qrels: mf.Qrels, runs: Sequence[mf.Run], folder: Path = Path()) -> None:
    """Save the judgments as `qrels` and the runs in `runs/`, all as plain text."""
    qrels.save(folder / "qrels")
    for run in runs:
        run.save(folder / "runs" / run.name)
