import json
import subprocess
import sys

import numpy as np
import pytest

import metafuse as mf
import oracles
from metafuse.components.registry import registry_with

pytestmark = pytest.mark.filterwarnings("ignore::metafuse.InputWarning")


def with_noise(topics):
    """Two useful runs, and two whose scores are shuffled."""
    qrels, runs = mf.simulate(topics=topics, runs=4, depth=60, relevant=8)
    named, rng = {run.name: run.to_dict() for run in runs}, np.random.default_rng(0)
    for name in ("sim3", "sim4"):
        named[name] = {t: {f"D{n}": rng.random() for n in range(60)} for t in named[name]}
    return qrels, named


def test_auto_is_the_default_beats_combsum_and_ignores_threads():
    qrels, runs = with_noise(40)
    model = mf.train(qrels, runs, evaluations=400, folds=2, jobs=1)
    assert model.about["held_out"]["AP"] > 1.05 * mf.evaluate(qrels, mf.fuse(runs), "AP")["AP"]
    assert "cross-validation on" in model.summary["choice"]
    assert mf.train(qrels, runs, evaluations=400, jobs=3).state == model.state


def test_with_few_topics_auto_stays_near_combsum():
    qrels, runs = mf.simulate(topics=10, runs=2, depth=50, relevant=8)
    assert mf.train(qrels, runs, evaluations=200).state["shares"]["combsum"] >= 0.5
    few = mf.train(qrels.only("123"), runs)
    assert "plain CombSUM" in few.summary["choice"]
    assert few.fuse(runs).documents.equals(mf.fuse(runs).documents)


def test_a_small_subset_keeps_the_useful_runs():
    qrels, runs = with_noise(20)
    model = mf.train(qrels, runs, optimizer="de", evaluations=100, max_runs=2)
    assert model.runs == ("sim1", "sim2")
    assert model.fuse({name: runs[name] for name in model.runs}) == model.fuse(runs)


def test_an_explanation_agrees_with_doing_it_by_hand(files, small, metafuse):
    qrels, runs = small
    metafuse("train", "qrels.txt", "runs", "-o", "m.json", "--fusion", "combsum", "--folds", 0)
    assert "Loss if dropped" in metafuse("explain", "m.json", "qrels.txt", "runs").stdout
    found = json.loads(metafuse("explain", "m.json", "qrels.txt", "runs", "--json").stdout)
    whole, rest = (mf.evaluate(qrels, mf.fuse(each), "AP")["AP"] for each in (runs, runs[1:]))
    first, second = (run.to_dict() for run in runs[:2])
    part = found["runs"]["sim1"]
    assert (part["loss_if_dropped"], part["weight_range"]) == (pytest.approx(whole - rest), [1, 1])
    assert part["overlap"]["sim2"] == pytest.approx(np.mean([len(first[t].keys() & second[t]) / 40 for t in first]))
    assert np.mean(list(found["gains"].values())) == pytest.approx(whole - found["runs"][found["best_run"]]["alone"])


@pytest.mark.parametrize("fusion", registry_with().components["fusion"])
def test_serving_gives_the_answer_of_fuse(fusion):
    qrels, runs = oracles.awkward_inputs(np.random.default_rng(5), topics=12)
    named = dict(zip("abc", runs, strict=True))
    model = mf.train(qrels, mf.read_runs(named, distances=["b"]), fusion=fusion, evaluations=60, depth=30)
    for topic, expected in model.fuse(named).to_dict().items():
        assert model.serve({name: list(run.get(topic, {}).items()) for name, run in named.items()}) == list(
            expected.items()
        )


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ({"a": []}, "no list for the run 'b'"),
        ({"a": [(1, 2), (1, 3)], "b": []}, "repeated"),
        ({"a": [(1, np.nan)], "b": []}, "NaN"),
    ],
)
def test_serving_refuses_what_a_file_could_not_hold(lists, cause):
    run = {"1": {"x": 1.0}}
    with pytest.raises(mf.InputError, match=cause):
        mf.train({"1": {"x": 1}}, {"a": run, "b": run}, fusion="rrf").serve(lists)


def test_serving_takes_ids_as_text_and_gives_them_back_as_they_came():
    run = {"1": {"x": 1.0}}
    model = mf.train({"1": {"x": 1}}, {"a": run, "b": run}, fusion="combsum")
    assert model.serve({"a": zip([9, 10], [2.0, 1.0], strict=True), "b": {"9": 5.0}}) == [(9, 2.0), (10, 0.0)]


def test_serving_imports_no_heavy_library(small):
    mf.train(*small, evaluations=60).save("model.json")
    code = "import sys, metafuse; model = metafuse.Model.load('model.json'); "
    code += "print(model.serve(dict.fromkeys(model.runs, [(7, 2.0), (8, 1.0)]))[0][0], *sys.modules)"
    best, *modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert best == "7"
    assert not {"numba", "polars", "lightgbm", "scipy"} & set(modules)


def test_langchains_ensemble_ranks_as_a_weighted_rrf_model_does(small):
    from langchain_classic.retrievers import EnsembleRetriever
    from langchain_core.documents import Document
    from langchain_core.runnables import RunnableLambda

    qrels, runs = small
    model, lists = mf.train(qrels, runs, fusion="wrrf(k=20)", evaluations=60), {run.name: run.to_dict() for run in runs}
    retrievers = {
        name: RunnableLambda(lambda topic, run=run: [Document("", metadata={"id": each}) for each in run[topic]])
        for name, run in lists.items()
    }
    ensemble = EnsembleRetriever(
        retrievers=[retrievers[name] for name in model.runs],
        weights=[model.weights[name] for name in model.runs],
        c=int(model.fusion.k),
        id_key="id",
    )
    for topic, ours in model.fuse(runs).to_dict().items():
        # The two break ties differently, so compare the sequences of scores instead of the ids.
        assert [ours[each.metadata["id"]] for each in ensemble.invoke(topic)] == list(ours.values())
