"""Serving one query, three lists of 100, against a plain dict loop that does the same sum."""

from pathlib import Path

import metafuse as mf
from harness import best_times, print_table


def dict_loop(weights: dict[str, float], lists: dict[str, list[tuple[str, float]]]) -> list[tuple[str, float]]:
    total: dict[str, float] = {}
    for name, results in lists.items():
        high, low, weight = results[0][1], results[-1][1], weights[name]
        for document, score in results:
            total[document] = total.get(document, 0.0) + weight * (score - low) / (high - low)
    return sorted(total.items(), key=lambda pair: pair[1], reverse=True)


def main(data: Path) -> None:
    qrels, runs = mf.simulate(topics=30, runs=3, depth=100, relevant=10)
    lists = {run.name: list(run.to_dict()["1"].items()) for run in runs}
    linear, auto = (mf.train(qrels, runs, fusion=name) for name in ("linear", "auto"))
    # With this many topics, auto adds its unconstrained model.
    larger = mf.train(*mf.simulate(topics=100, runs=3, depth=100, relevant=10))
    weights = linear.weights
    times = best_times(
        {
            "dict loop": lambda: dict_loop(weights, lists),
            "linear": lambda: linear.serve(lists),
            "auto, trained on 30 topics": lambda: auto.serve(lists),
            "auto, trained on 100 topics": lambda: larger.serve(lists),
        }
    )
    rows = ([name, f"{each * 1e6:.0f}", f"{each / times['dict loop']:.1f}"] for name, each in times.items())
    print_table(["Way", "Microseconds", "Times the dict loop"], rows)
