"""Held-out scores of `auto` with its default settings, as the mean of three seeds."""

import statistics
import time
from pathlib import Path

import metafuse as mf
from harness import print_table, read_set
from metafuse.data.splits import Split, k_fold

SETS = ["robust04", "robust03", "acordar2", "dl-hard-doc", "medical2011"]
HYBRID_SETS, IN_PARTS = ["dl-hybrid", "cranfield"], "mq2008-agg"


def main(data: Path) -> None:
    header = ["Set", "Measure", "CombSUM", "auto", "Lowest and highest seed", "CPU seconds a fit"]
    print_table(header, (_row(data / name) for name in [*SETS, *HYBRID_SETS, IN_PARTS] if (data / name).is_dir()))


def _with_splits(folder: Path) -> tuple[mf.Qrels, list[mf.Run], list[Split]]:
    if folder.name == IN_PARTS:
        qrels, parts = mf.read_qrels(folder), [mf.read_qrels(each).topics for each in sorted(folder.iterdir())]
        splits = [Split(tuple(topic for topic in qrels.topics if topic not in part), part) for part in parts]
        return qrels, mf.read_runs(folder, distances=True), splits
    qrels, runs = read_set(folder)
    qrels = qrels.only(topic for topic, span in qrels.spans.items() if qrels.values[span][0] > 0)
    return qrels, runs, k_fold(qrels.topics, 2)


def _row(folder: Path) -> list[str]:
    qrels, runs, splits = _with_splits(folder)
    measure, scores, seconds = "nDCG@10" if folder.name in HYBRID_SETS else "AP", [], []
    for seed in range(3):
        values = []
        for split in splits:
            start = time.process_time()
            model = mf.train(qrels.only(split.train), runs, measure=measure, seed=seed)
            seconds.append(time.process_time() - start)
            fused = model.fuse([run.only(split.test) for run in runs])
            values += [each[measure] for each in mf.evaluate_per_topic(qrels.only(split.test), fused, measure).values()]
        scores.append(statistics.mean(values))
    plain, mean = mf.evaluate(qrels, mf.fuse(runs), measure)[measure], statistics.mean(scores)
    ends = f"{min(scores):.4f}, {max(scores):.4f}"
    return [folder.name, measure, f"{plain:.4f}", f"{mean:.4f}", ends, f"{statistics.median(seconds):.1f}"]
