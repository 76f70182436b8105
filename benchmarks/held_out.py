"""Held-out MAP of `auto` with its default settings: two folds, the mean of three seeds."""

import statistics
import time
from pathlib import Path

import metafuse as mf
from harness import print_table, read_set
from metafuse.data.splits import k_fold

SETS = ["robust04", "robust03", "acordar2", "dl-hard-doc", "medical2011"]


def main(data: Path) -> None:
    header = ["Set", "CombSUM", "auto", "Lowest and highest seed", "CPU seconds a fit"]
    print_table(header, (_row(data / name) for name in SETS if (data / name).is_dir()))


def _row(folder: Path) -> list[str]:
    qrels, runs = read_set(folder)
    qrels = qrels.only(topic for topic, span in qrels.spans.items() if qrels.values[span][0] > 0)
    scores, seconds = [], []
    for seed in range(3):
        values = []
        for split in k_fold(qrels.topics, 2):
            start = time.process_time()
            model = mf.train(qrels.only(split.train), runs, seed=seed)
            seconds.append(time.process_time() - start)
            fused = model.fuse([run.only(split.test) for run in runs])
            values += [each["AP"] for each in mf.evaluate_per_topic(qrels.only(split.test), fused, "AP").values()]
        scores.append(statistics.mean(values))
    plain, mean = mf.evaluate(qrels, mf.fuse(runs), "AP")["AP"], statistics.mean(scores)
    return [
        folder.name,
        f"{plain:.4f}",
        f"{mean:.4f}",
        f"{min(scores):.4f}, {max(scores):.4f}",
        f"{statistics.median(seconds):.1f}",
    ]
