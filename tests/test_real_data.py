"""Agreement with published figures and reference tools, on the real runs."""

import json

import ir_measures
import numpy as np
import pytest

import metafuse as mf

pytestmark = pytest.mark.filterwarnings("ignore::metafuse.InputWarning")


@pytest.mark.parametrize(
    ("name", "options"), [("robust04", []), ("robust03", []), ("dl-hard-doc", ["-l2"]), ("medical2011", [])]
)
def test_published_map(real_data, metafuse, name, options):
    folder = real_data / name
    said = metafuse(
        "eval", folder / "qrels.txt.gz", folder / "runs", "-m", "AP", "--json", "--on-bad-line", "skip", *options
    )
    ours = {run: f"{value:.4f}" for run, values in json.loads(said.stdout)["runs"].items() for value in values.values()}
    published = dict(line.split("\t") for line in (folder / "published-map.tsv").read_text().splitlines())
    # One official figure came from comparing scores in 32 bits.
    assert {run for run, value in published.items() if ours[run] != f"{float(value):.4f}"} <= {"input.WWOCorrect"}


@pytest.mark.parametrize(
    ("output", "qrels", "run", "options"),
    [
        ("out.test", "qrels.test", "results.test", []),
        ("out.comment.test", "qrels.comment.test", "results.comment.test", []),
        ("out.test.a", "qrels.test", "results.test", []),
        ("out.test.aq", "qrels.test", "results.test", ["-q"]),
        ("out.test.aqc", "qrels.test", "results.trunc", ["-q"]),
        ("out.test.aqcM", "qrels.test", "results.trunc", ["-q", "-M100"]),
        ("out.test.aql", "qrels.rel_level", "results.test", ["-q", "-l2"]),
    ],
)
def test_trec_evals_own_outputs(real_data, metafuse, output, qrels, run, options):
    folder = real_data / "trec_eval"
    measures = ["-m", "all_trec"] if ".a" in output else []
    ours = metafuse("eval", folder / qrels, folder / run, "--trec", *measures, *options).stdout.splitlines()
    assert len(ours) >= 30
    assert set(ours) <= set((folder / output).read_text().splitlines())


@pytest.mark.parametrize("name", ["robust04", "robust03", "dl-hard-doc", "acordar2", "medical2011"])
def test_each_topic_agrees_with_ir_measures_once_scores_are_32_bit(real_data, name):
    measures = [ir_measures.parse_measure(each) for each in ["AP", "nDCG@10", "P@5", "R@100", "RR", "Rprec", "Bpref"]]
    qrels = mf.read_qrels(real_data / name / "qrels.txt.gz")
    theirs = ir_measures.evaluator(measures, qrels.to_dict())
    for path in sorted((real_data / name / "runs").iterdir())[::8]:
        frame = mf.read_run(path, on_bad_line="skip").to_polars()
        run = mf.read_run(frame.with_columns(score=frame["score"].to_numpy().astype(np.float32)))
        ours = mf.evaluate_per_topic(qrels, run, map(str, measures))
        assert max(abs(ours[m.query_id][str(m.measure)] - m.value) for m in theirs.iter_calc(run.to_dict())) < 1e-12


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("acordar2/runs/BM25 [m].txt.gz", "line 1: a merge-conflict marker"),
        ("medical2011/runs/input.uogTrDeNsEc.xz", "NaN"),
    ],
)
def test_faulty_official_runs_are_refused_for_the_true_cause(real_data, path, cause):
    with pytest.raises(mf.InputError, match=cause):
        mf.read_run(real_data / path)


@pytest.mark.parametrize("name", ["robust04", "robust04-later", "robust03", "acordar2", "dl-hybrid", "cranfield"])
def test_no_real_run_is_doubted_but_the_one_of_another_collection(real_data, name):
    qrels = real_data / name.removesuffix("-later") / "qrels.txt.gz"
    runs = mf.read_runs(real_data / name / "runs", on_bad_line="skip")
    sound = [run for run in runs if "entityretrieval" not in run.name]
    mf.compare(qrels, runs, "AP")
    assert len(mf.train(qrels, sound, fusion="combsum").runs) == len(sound)
    if len(sound) < len(runs):
        with pytest.raises(mf.InputError, match=r"entityretrieval.* never list the same document"):
            mf.fuse(runs)


def test_the_kernel_agrees_with_the_reported_figure_despite_near_twins(real_data):
    folder = real_data / "dl-hard-doc"
    data = mf.read_qrels(folder / "qrels.txt.gz"), mf.read_runs(folder / "runs")
    model = mf.train(*data, optimizer="de", evaluations=300)
    assert mf.Objective(*data)(list(model.weights.values())) == pytest.approx(model.about["training"]["AP"], abs=1e-5)
