"""Whole commands against their peers, on the runs of robust04 as plain text."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from xopen import xopen

import metafuse as mf
from harness import print_table, read_set
from metafuse.data.splits import k_fold
from plain_numpy import PlainObjective
from processes import METAFUSE, PYTHON, Cost, cost

IR_MEASURES = """
import glob, ir_measures as m
evaluator = m.evaluator([m.AP, m.nDCG @ 10], m.read_trec_qrels("qrels"))
for path in glob.glob("runs/*"):
    print(evaluator.calc_aggregate(m.read_trec_run(path)))
"""
RANX_FUSE = """
import glob, ranx
runs = [ranx.Run.from_file(path, kind="trec") for path in glob.glob("runs/*")]
shared = set.intersection(*(set(run.keys()) for run in runs))
for run in runs:
    for topic in set(run.keys()) - shared:
        del run.run[topic]
ranx.fuse(runs, "min-max", "sum").save("theirs", kind="trec")
"""
RANX_FIRST = """
import ranx
runs = [ranx.Run({"1": {"a": 1.0, "b": score}}) for score in (0.5, 2.0)]
ranx.evaluate(ranx.Qrels({"1": {"a": 1}}), ranx.fuse(runs, "min-max", "sum"), "map")
"""


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("runs").mkdir()
        for path in (data / "robust04/runs").iterdir():
            with xopen(path, "rb") as file:
                Path("runs", path.stem).write_bytes(file.read())
        qrels, runs = read_set(data / "robust04")
        qrels.save("qrels")
        print_table(["Task", "metafuse", "Peer", "Its cost", "Ratio"], _rows(qrels, runs))


def _versus(task: str, ours: Cost, peer: str, theirs: Cost) -> list[object]:
    return [task, ours, peer, theirs, f"{theirs.seconds / ours.seconds:.1f}x"]


def _rows(qrels: mf.Qrels, runs: list[mf.Run]) -> Iterator[list[object]]:
    yield _versus(
        "`--help`", cost(*METAFUSE, "--help", rounds=9), "`import numpy`", cost(*PYTHON, "import numpy", rounds=9)
    )
    evaluating = cost(*METAFUSE, "eval", "qrels", "runs", "-m", "AP", "-m", "nDCG@10")
    yield _versus("`eval`", evaluating, "ir_measures", cost(*PYTHON, IR_MEASURES, rounds=2))
    if shutil.which("trec_eval"):
        loop = 'for run in runs/*; do trec_eval -m map -m ndcg_cut.10 qrels "$run"; done'
        yield _versus("`eval`", evaluating, "trec_eval, 11 calls", cost("sh", "-c", loop, rounds=2))

    tiny_qrels, tiny_runs = mf.simulate(topics=12, runs=2, depth=20, relevant=4)
    for table in (tiny_qrels, *tiny_runs):
        table.save(f"tiny/{table.name}")
    first = [*METAFUSE, "train", "tiny/qrels", "tiny/sim1", "tiny/sim2", "-o", "model.json"]
    ours = cost(*first, rounds=1, NUMBA_CACHE_DIR="cache")
    theirs = cost(*PYTHON, RANX_FIRST, rounds=1, NUMBA_CACHE_DIR="cache")
    yield _versus("First `train`, empty caches", ours, "ranx's first fuse and evaluate", theirs)
    # ranx writes the whole union, so we do too.
    fusing = cost(*METAFUSE, "fuse", "runs", "--fusion", "combsum", "--depth", 10**6, "-o", "ours")
    yield _versus("`fuse`", fusing, "ranx, warm", cost(*PYTHON, RANX_FUSE, rounds=2, NUMBA_CACHE_DIR="cache"))
    yield from _training(qrels, runs)


def _training(qrels: mf.Qrels, runs: list[mf.Run]) -> Iterator[list[object]]:
    import fastrank

    split = k_fold(qrels.topics, 2)[0]
    qrels.only(split.train).save("fold")
    ours = cost(*METAFUSE, "train", "fold", "runs", "--fusion", "linear", "--folds", 0, "-o", "model.json")
    matrices, labels, totals = zip(*PlainObjective(qrels.only(split.train), runs).topics, strict=True)
    topics = np.repeat(np.arange(len(labels)), list(map(len, labels)))
    table, request = np.vstack(matrices), fastrank.TrainRequest.coordinate_ascent()
    relevant = np.concatenate(labels).astype(float)
    request.measure, request.params.num_restarts, request.params.quiet, request.params.seed = "ap", 1, True, 0
    # fastrank's AP, like ours, then divides by all the relevant documents, listed or not.
    judged = {str(topic): {str(each): 1.0 for each in range(total)} for topic, total in enumerate(totals)}
    request.judgments = fastrank.CQRel.from_dict(judged)
    start = time.process_time()
    learned = fastrank.CDataset.from_numpy(table, relevant, topics).train_model(request)
    theirs = time.process_time() - start
    held_out = mf.Objective(qrels.only(split.test), runs)
    their_map = held_out(learned.to_dict()["Linear"]["weights"])
    weights = mf.Model.load("model.json").weights
    our_map = held_out([weights[run.name] for run in runs])
    peer = "fastrank, one restart, features already built"
    yield [
        "`train --fusion linear`, one fold",
        f"{ours}; held out {our_map:.4f}",
        peer,
        f"{theirs:.1f} s; held out {their_map:.4f}",
        f"{theirs / ours.seconds:.1f}x",
    ]
    start = time.process_time()
    mf.train(qrels.only(split.train), runs)
    auto = time.process_time() - start
    yield ["One `auto` fit, CPU time", f"{auto:.1f} s", "the same", f"{theirs:.1f} s", f"{theirs / auto:.1f}x"]
