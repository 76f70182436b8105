"""Input that can be parsed, but would give a wrong result if it were used unchanged."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import metafuse as mf
from scenarios import stored, write_scenario

pytestmark = pytest.mark.usefixtures("files")


def hits(run):
    """The topic, document, rank and score of each row, best first."""
    return [(t, d, rank, s) for t, listed in run.to_dict().items() for rank, (d, s) in enumerate(listed.items(), 1)]


def trec(rows):
    return "".join(f"{topic} Q0 {document} {rank} {score} tag\n" for topic, document, rank, score in rows)


def csv(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [header.split(), *rows])


def nested(rows):
    content = {}
    for topic, document, value in rows:
        content.setdefault(topic, {})[document] = value
    return content


def shuffled(rows):
    return random.Random(0).sample(rows, len(rows))


UPSIDE_DOWN = {
    "distances with ranks": lambda rows: trec(shuffled([(t, d, r, 99 - s) for t, d, r, s in rows])),
    "distances called score": lambda rows: csv("qid docno score", [(t, d, 99 - s) for t, d, _, s in rows]),
    "rank 0 throughout": lambda rows: trec((t, d, 0, 99 - s) for t, d, _, s in rows),
    "rank and score swapped": lambda rows: trec((t, d, s, r) for t, d, r, s in rows),
    "the same with whole scores": lambda rows: trec((t, d, 500 - r, r) for t, d, r, _ in rows),
    "JSON of ranks": lambda rows: json.dumps(nested((t, d, r) for t, d, r, _ in rows)),
    "the same with sorted keys": lambda rows: json.dumps(nested((t, d, r) for t, d, r, _ in rows), sort_keys=True),
}


@pytest.fixture
def best(small):
    return small[1][0]


@pytest.mark.parametrize("kind", UPSIDE_DOWN)
def test_an_upside_down_run_is_refused_everywhere_and_can_be_declared(kind, best, metafuse):
    Path("runs/sim1").write_text(UPSIDE_DOWN[kind](hits(best)))
    for command in (
        ["eval", "qrels.txt", "runs"],
        ["train", "qrels.txt", "runs", "-o", "out"],
        ["fuse", "runs", "--fusion", "rrf", "-o", "out"],
        ["run", write_scenario()],
    ):
        message = metafuse(*command, code=2).stderr
        assert all(words in message for words in ["sim1: it seems", "--distances sim1", "--as-is sim1"]), message
    for use in (mf.fuse, lambda runs: mf.compare("qrels.txt", runs), lambda runs: runs[0].save("out")):
        with pytest.raises(mf.InputError, match="upside down"):
            use(mf.read_runs("runs"))
    assert mf.evaluate("qrels.txt", "runs/sim1", distances="s?m*") == mf.evaluate("qrels.txt", best)
    assert mf.evaluate("qrels.txt", "runs/sim1", "AP", as_is=True)["AP"] < mf.evaluate("qrels.txt", best)["AP"] / 2


def test_judgments_alone_show_an_upside_down_run_and_outweigh_the_file():
    qrels, [run] = mf.simulate(topics=30, runs=1, depth=50, relevant=8)
    with pytest.raises(mf.InputError, match=r"relevant documents lie [6-9]\d% of the way down"):
        mf.evaluate(qrels, nested(shuffled([(t, d, -s) for t, d, _, s in hits(run)])))
    Path("worst-first").write_text(trec((t, d, 51 - r, s) for t, d, r, s in hits(run)[::-1]))
    assert mf.evaluate(qrels, "worst-first") == mf.evaluate(qrels, run)
    with pytest.raises(mf.InputError, match="--by-rank worst-first"):
        mf.fuse(["worst-first"])


def test_ranks_that_agree_outweigh_the_row_order_and_a_toy_is_no_evidence(best):
    Path("reversed").write_text(trec(hits(best)[::-1]))
    assert mf.fuse(["reversed"]) == mf.fuse([best])
    assert mf.evaluate({"1": {"c": 1}}, {"1": {"a": 1, "b": 2, "c": 3}}, "RR") == {"RR": 1}


def test_random_runs_are_not_refused():
    rng = np.random.default_rng(0)
    for topics, depth in [(1, 4), (3, 3), (5, 2), (8, 10), (40, 5)] * 10:
        run = {str(t): {f"d{d}": rng.random() for d in range(depth)} for t in range(topics)}
        assert 0 < mf.evaluate({topic: {"d0": 1} for topic in run}, run, "RR")["RR"] <= 1


def test_a_run_declared_as_distances_must_hold_them():
    with pytest.raises(mf.InputError, match="declared to hold distances"):
        mf.fuse(["runs/sim1"], distances=True)


def test_three_columns_that_count_down_are_refused(best):
    Path("short").write_text("".join(f"{t} {d} {41 - r}\n" for t, d, r, _ in hits(best)))
    with pytest.raises(mf.InputError, match="add the header"):
        mf.fuse(["short"])
    Path("short").write_text("qid docno rank\n" + Path("short").read_text())
    with pytest.raises(mf.InputError, match="--column score="):
        mf.fuse(["short"])


@pytest.mark.parametrize(
    "write",
    [
        lambda rows: trec((t, d, r, 1) for t, d, r, _ in rows),
        lambda rows: csv("qid docno score", [(t, d, 0.5) for t, d, *_ in rows]),
        lambda rows: csv("qid docno rank score", [(t, d, r - 1, t) for t, d, r, _ in shuffled(rows)]),
    ],
)
def test_a_run_with_one_score_is_ordered_by_rank_and_a_model_remembers_that(write, small, best, metafuse):
    Path("runs/sim1").write_text(write(hits(best)))
    assert "--by-rank sim1" in metafuse("eval", "qrels.txt", "runs", code=2).stderr
    metafuse("train", "qrels.txt", "runs", "--by-rank", "sim1", "--fusion", "rrf", "-o", "m.json")
    model, expected = mf.Model.load("m.json"), mf.fuse(small[1], "rrf").to_dict()
    assert model.fuse("runs").to_dict() == expected
    lists = {run.name: run.to_dict()["1"] for run in small[1]}
    assert dict(model.serve(lists | {"sim1": dict.fromkeys(lists["sim1"], 1.0)})) == expected["1"]


@pytest.mark.parametrize("content", ["1 Q0 a 0 2 t\n1 Q0 b 0 3 t\n", '{"1": {"a": 0.5, "b": 7.0}}'])
def test_a_run_with_neither_ranks_nor_sorted_rows_cannot_be_ordered_by_rank(content):
    Path("run").write_text(content)
    with pytest.raises(mf.InputError, match="no ranks to be ordered by"):
        mf.read_run("run", by_rank=True)


def test_a_model_remembers_the_column_of_scores(small, best):
    Path("runs/sim1").write_text(csv("qid docno score ce", [(t, d, r % 7, s) for t, d, r, s in hits(best)]))
    mf.train("qrels.txt", "runs", fusion="combsum", column="score=ce").save("m.json")
    model = mf.Model.load("m.json")
    assert model.fuse("runs") == model.fuse(small[1]) == mf.fuse(small[1])


def test_a_distance_is_a_rival_unless_it_says_the_same(best):
    frame = best.to_polars()
    assert mf.read_run(frame.with_columns(distance=-pl.col("score"))) == best
    with pytest.raises(mf.InputError, match="'score' and 'distance' give different rankings"):
        mf.read_run(frame.with_columns(distance=-pl.col("score"), score=0.0))


def test_a_run_that_is_upside_down_in_some_topics_is_refused(best):
    Path("joined").write_text(trec((t, d, r, -s if t == "3" else s) for t, d, r, s in hits(best)))
    with pytest.raises(mf.InputError, match="rise with the rank number in 1 topic, though they fall in 11"):
        mf.evaluate("qrels.txt", "joined")


def test_other_copies_of_the_judgments_are_never_fused(small, metafuse):
    Path("runs/binary.json").write_text(json.dumps(nested((t, d, 1) for t, d, _, s in hits(small[0]) if s)))
    assert "binary.json (qrels)" in metafuse("train", "qrels.txt", "runs", "--fusion=rrf", "-o", "m.json").stderr
    assert "look like relevance labels" in metafuse("fuse", "runs", "--fusion=rrf", "-o", "out", code=2).stderr
    Path("runs/binary.json").unlink()
    Path("runs/test.tsv").write_text(
        csv("query-id corpus-id score", [(t, d, s) for t, d, _, s in hits(small[0])]).replace(",", "\t")
    )
    assert "holds judgments" in metafuse("fuse", "runs", "--fusion=rrf", "-o", "runs/test.tsv", code=2).stderr
    assert "test.tsv (qrels)" in metafuse("fuse", "runs", "--fusion=rrf", "-o", "runs/fused").stderr
    assert "it is a fused run" in metafuse("train", "qrels.txt", "runs", "-o", "m.json", code=2).stderr


def test_fillers_of_several_values_are_refused(best):
    padded = {t: dict(list(hits.items())[: 20 + int(t)]) for t, hits in best.to_dict().items()}
    padded = {t: hits | {f"pad{i}": -10000 - i for i in range(len(hits), 40)} for t, hits in padded.items()}
    with pytest.raises(mf.InputError, match="the score -10039 ends 12 lists"):
        mf.fuse([padded])
    assert len(mf.fuse([padded], by_rank=True)) == 480


@pytest.mark.parametrize("first", ["score", "rank"])
def test_two_columns_that_could_be_the_score_must_agree(first, best):
    rows = [(t, d, r if first == "rank" else s, r % 7, 2 * s, "bm25") for t, d, r, s in hits(best)]
    Path("both.csv").write_text(csv(f"qid docno {first} rerank_score doubled_score score_type", rows))
    frame = pl.read_csv("both.csv")
    for source in ("both.csv", frame):
        with pytest.raises(mf.InputError, match=f"'{first}' and 'rerank_score' give different rankings"):
            mf.read_run(source)
        chosen = mf.read_run(source, column={"score": "rerank_score"}, as_is=True)
        assert chosen.to_dict() == nested((t, d, value) for t, d, _, value, *_ in rows)
    assert mf.read_run(frame.drop("rerank_score")).documents.equals(best.documents)


def test_a_misspelt_name_is_refused(metafuse):
    for option, cause in {
        "--as-is=sim": "unknown run 'sim'",
        "--column=score=x": "'x'",
        "--column=sore=x": "role",
    }.items():
        assert cause in metafuse("eval", "qrels.txt", "runs", option, code=2).stderr


def test_qrels_without_a_relevant_document_are_refused(small, metafuse):
    Path("qrels.txt").write_text("".join(f"{t} 1 {d} 0\n" for t, d, *_ in hits(small[0])))
    for command in (
        ["eval", "qrels.txt", "runs"],
        ["train", "qrels.txt", "runs", "-o", "m"],
        ["run", write_scenario()],
    ):
        assert "qrels.txt: no label is above 0" in metafuse(*command, code=2).stderr
    metafuse("eval", "qrels.txt", "runs", "-l", 0)


def test_what_is_not_a_run_in_a_folder_is_passed_over_and_named(small, metafuse):
    qrels, others = small[0], ["README", "notes.md", "Thumbs.db", ".DS_Store"]
    for name in others:
        Path("runs", name).write_text("Made by hand.")
    shutil.copy("qrels.txt", "runs/test.txt")
    qrels.save("runs/labels.json.gz")
    qrels.save("runs/copy.json")
    Path("runs/dev.csv").write_text(csv("qid docno label", [(t, d, s) for t, d, _, s in hits(qrels)]))
    mf.train(*small, fusion="rrf").save("runs/m.json")
    others += ["test.txt", "labels.json.gz", "copy.json", "dev.csv", "m.json"]
    said = metafuse("train", "qrels.txt", "runs", "--fusion", "combsum", "-o", "m.json").stderr
    assert all(name in said for name in others), said
    metafuse("run", write_scenario())
    assert "README" in " ".join(stored()["data"]["notes"])
    assert list(mf.Model.load("m.json").runs) == list(stored()["rows"][0]["weights"]) == [f"sim{n}" for n in "1234"]


def test_judgments_that_are_named_as_a_run_are_not_fused(small):
    with pytest.raises(mf.InputError, match="it holds the judgments"):
        mf.train(small[0], [small[1][0], small[0].to_dict()], fusion="combsum")
    assert mf.evaluate(small[0], small[0].to_dict(), "AP") == {"AP": 1}


@pytest.mark.parametrize(("filler", "topics"), [(-3.4028235e38, 1), (-1.7e308, 1), (-10000, 12)])
def test_a_filler_is_refused_only_where_scores_are_normalised(filler, topics, small, best, metafuse):
    model = mf.train(*small, evaluations=60)
    Path("runs/sim1").write_text(trec([*hits(best), *((topic, -1, 41, filler) for topic in best.topics[:topics])]))
    for use in (mf.fuse, model.fuse, lambda runs: mf.train("qrels.txt", runs, normalizer="zscore")):
        with pytest.raises(mf.InputError, match=r"sim1: the score .* makes them all alike"):
            use("runs")
    assert "all alike" in metafuse("run", write_scenario(), code=2).stderr
    assert mf.evaluate("qrels.txt", "runs/sim1") == mf.evaluate("qrels.txt", best)
    assert len(mf.fuse("runs", "rrf")) == len(mf.fuse("runs", as_is="sim1")) > 0


def test_far_out_scores_that_are_real_are_kept(best):
    top = [(t, d, r, 1e6 if r == 1 else s) for t, d, r, s in hits(best)]
    low = [(t, d, r, -1e4 * int(t) if r == 40 else s) for t, d, r, s in hits(best)]
    for rows in (top, low):
        assert mf.fuse([nested((t, d, s) for t, d, _, s in rows)]).topics == best.topics


@pytest.mark.parametrize("distances", [True, False])
def test_bounds_that_would_erase_a_run_are_refused(distances):
    scores = {"a": 0.1, "b": 0.4, "c": 0.9}
    runs = {"dense": {"1": {d: s if distances else -s for d, s in scores.items()}}}
    with pytest.raises(mf.InputError, match=r"'dense' the same value.*low=-1"):
        mf.fuse(runs, normalizer="fixed-minmax", distances=distances)
    fused = mf.fuse(runs, normalizer="fixed-minmax(low=-2, high=0)", distances=distances)
    assert fused.to_dict()["1"] == pytest.approx({"a": 0.95, "b": 0.8, "c": 0.55})


@pytest.mark.filterwarnings("ignore:.*no document in common")
@pytest.mark.parametrize("renamed", [["sim3"], ["sim2", "sim3"]])
def test_runs_whose_ids_match_no_others_are_fused_only_as_they_are(renamed, small, metafuse):
    for name in renamed:
        Path("runs", name).write_text(Path("runs", name).read_text().replace(" D", " "))
    for command in (["fuse", "runs", "--fusion", "rrf"], ["train", "qrels.txt", "runs", "--fusion", "rrf"]):
        assert "never list the same document" in metafuse(*command, "-o", "out.json", code=2).stderr
        metafuse(*command, "-o", "out.json", "--as-is", "sim3")
    assert len(mf.Model.load("out.json").fuse("runs")) > 0


@pytest.mark.filterwarnings("ignore:.*fused without it")
def test_runs_of_different_topics_may_be_joined(best):
    assert mf.fuse({"a": best.only(best.topics[:5]), "b": best.only(best.topics[5:])}).topics == best.topics


def test_serving_joins_equal_ids_and_refuses_padding(small):
    model = mf.train(small[0], small[1][:2], fusion="combsum")
    assert model.serve({"sim1": [(101, 2), (7, 1)], "sim2": [(np.float32(101), 1), (8.0, 0)]})[0] == (101, 2)
    assert len(model.serve({"sim1": [("a", 1)], "sim2": [("b", 1)]})) == 2
    for hits, cause in {((1.5, 1),): "floating-point", ((1, 0.9), (2, 0.5), (-1, -3.4028235e38)): "padded"}.items():
        with pytest.raises(mf.InputError, match=cause):
            model.serve({"sim1": hits, "sim2": []})


def test_init_writes_the_reading_options(best, metafuse):
    Path("runs/sim1").write_text(csv("qid docno l2", [(t, d, 99 - s) for t, d, _, s in hits(best)]))
    metafuse("init", "qrels.txt", "runs", "--distances", "sim1", "--column", "score=l2")
    metafuse("run", "study.toml", "--set", "methods={CombSUM={fusion='combsum'}}")
    fused = mf.fuse("runs", distances="sim1", column="score=l2")
    assert stored("results/study")["rows"][0]["held_out"] == pytest.approx(
        mf.evaluate("qrels.txt", fused, ["AP", "nDCG@10"])
    )
