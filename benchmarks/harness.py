"""Timing things side by side, and printing the result as Markdown."""

import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import metafuse as mf


def best_times(contenders: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Each contender's fastest time. They take turns, so that a drift in the machine's speed hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            spent = 0.0
            while spent < 0.2:  # short work is repeated, as it is in real use
                start = time.perf_counter()
                work()
                times[name].append(time.perf_counter() - start)
                spent += times[name][-1]
    return {name: min(each) for name, each in times.items()}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def read_set(folder: Path) -> tuple[mf.Qrels, list[mf.Run]]:
    with warnings.catch_warnings(action="ignore"):
        return mf.read_qrels(next(folder.glob("qrels.txt*"))), mf.read_runs(folder / "runs", on_bad_line="skip")
