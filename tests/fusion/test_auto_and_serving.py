import json
import subprocess
import sys

import attrs
import numpy as np
import pytest

import metafuse as mf
import oracles
from metafuse.components.registry import registry_with
from metafuse.data.pool import Pool
from metafuse.fusion.method import Method
from metafuse.fusion.methods import auto, experts
from metafuse.fusion.methods.normalizers import MinMax
from metafuse.fusion.training_topics import Training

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


def telling_lists(topics, seed):
    """A useful run, one that lists only wrong answers, and one whose single hit is right if its score is high."""
    rng, qrels, runs = np.random.default_rng(seed), {}, {"useful": {}, "spam": {}, "sure": {}}
    for topic in map(str, range(topics)):
        documents, is_sure = [f"D{n}" for n in rng.permutation(100)[:12]], rng.random() < 0.5
        qrels[topic] = dict.fromkeys(documents[:3], 1)
        runs["useful"][topic] = {each: rng.normal() + (place < 3) for place, each in enumerate(documents)}
        runs["spam"][topic] = {each: rng.random() for each in documents[3:8]}
        runs["sure"][topic] = {documents[0 if is_sure else 11]: rng.random() + 10 * is_sure}
    return qrels, runs


def test_on_short_lists_auto_learns_from_absence_and_from_the_runs_own_scores():
    model = mf.Model.from_dict(
        json.loads(
            json.dumps(mf.train(*telling_lists(120, 0), evaluations=200, fusion="auto(raw_scores=true)").to_dict())
        )
    )
    _, unseen = telling_lists(40, 1)
    for topic, fused in model.fuse(unseen).to_dict().items():
        lists = {name: run[topic] for name, run in unseen.items()}
        [(hit, score)] = lists["sure"].items()
        assert (hit in list(fused)[:3]) == (score > 10)
        assert not set(list(fused)[:3]) & set(lists["spam"])
        assert model.serve(lists) == list(fused.items())
    # Scores beyond those of training all count alike, so they cannot outweigh everything else.
    assert model.serve(lists | {"sure": {hit: 1e4}}) == model.serve(lists | {"sure": {hit: 1e300}})


def test_by_default_auto_ignores_the_scale_of_scores_but_reads_ranks_given_as_distances():
    (qrels, runs), (_, unseen) = telling_lists(120, 0), telling_lists(20, 1)

    def changed(runs, change):
        return runs | {"sure": {t: {d: change(s) for d, s in own.items()} for t, own in runs["sure"].items()}}

    model = mf.train(qrels, runs, evaluations=200)
    assert model.state["shares"]["unconstrained"] > 0.3
    assert model.fuse(changed(unseen, lambda score: 1.3 * score + 5)) == model.fuse(unseen)
    runs, unseen = (changed(each, lambda score: 1 if score > 10 else 50) for each in (runs, unseen))
    for topic, fused in mf.train(qrels, runs, evaluations=200, distances="sure").fuse(unseen).to_dict().items():
        [(hit, rank)] = unseen["sure"][topic].items()
        assert (hit in list(fused)[:3]) == (rank == 1)


def test_serving_a_run_whose_ranks_start_at_0_gives_the_answer_of_fuse():
    qrels, runs = telling_lists(120, 0)
    ordered = {topic: sorted(own, key=own.get, reverse=True) for topic, own in runs["useful"].items()}
    rows = [{"qid": t, "docno": d, "rank": n, "score": 1.0} for t, own in ordered.items() for n, d in enumerate(own)]
    given = runs | {"useful": rows}
    model = mf.train(qrels, given, evaluations=200, fusion="auto(raw_scores=true)", by_rank="useful")
    for topic, fused in model.fuse(given).to_dict().items():
        served = model.serve({name: run[topic] for name, run in runs.items()} | {"useful": ordered[topic]})
        assert served == list(fused.items())


def test_on_unfamiliar_lists_the_other_models_decide():
    qrels, runs = telling_lists(120, 0)
    model = mf.train(qrels, runs, evaluations=200)
    shares = {name: share for name, share in model.state["shares"].items() if name != "unconstrained"}
    rest = attrs.evolve(model, state=model.state | {"shares": shares})
    runs["spam"]["1"] |= {f"X{n}": -n for n in range(20)}
    del runs["sure"]["2"]
    ours, theirs = (each.fuse(runs).to_dict() for each in (model, rest))
    assert [topic for topic in ours if ours[topic] == theirs[topic]] == ["1", "2"]


@pytest.mark.parametrize(("topics", "expert"), [(30, "trees"), (50, "unconstrained")])
def test_the_short_way_to_leave_out_each_run_gives_what_fusing_the_rest_gives(topics, expert, monkeypatch):
    qrels, runs = mf.simulate(topics=topics, runs=5, depth=30, relevant=20, ties=0.3)
    runs[0] = runs[0].only(runs[0].topics[1:])
    model = mf.train(qrels, runs, evaluations=64, fusion="auto(raw_scores=true)")
    assert {expert, "logistic"} <= set(model.state["experts"])
    states = model.state["experts"] | dict.fromkeys(["scores", "ranks"], (0.1, 0.3, 0.2, 0.0, 0.4))
    model = attrs.evolve(
        model, state=model.state | {"experts": states, "shares": dict.fromkeys(["combsum", *states], 1)}
    )
    runs = [run.only(run.topics[:-1]) if place else run.only(run.topics[:-2]) for place, run in enumerate(runs)]
    long_way = [each.loss_if_dropped for each in mf.explain(model, qrels, runs, folds=0).runs.values()]
    monkeypatch.setattr("metafuse.fusion.explanation._HITS_OF_A_LONG_TOPIC", 0)
    monkeypatch.delattr(Pool, "silencing")
    short_way = [each.loss_if_dropped for each in mf.explain(model, qrels, runs, folds=0).runs.values()]
    assert short_way == pytest.approx(long_way, abs=1e-12)


def test_no_inner_fold_learns_from_its_held_out_topics_with_fractional_labels(monkeypatch):
    qrels, runs = mf.simulate(topics=60, runs=2, depth=20, relevant=8)
    # Each topic has a label of its own, by which its examples can be told.
    labels = {t: {d: bool(v) * 2 ** (int(t) / 10) for d, v in own.items()} for t, own in qrels.to_dict().items()}
    learned, searched, fit, search = [], [], experts.fit_on_examples, experts.search_weights
    monkeypatch.setattr(experts, "fit_on_examples", lambda *given: learned.append(given[0].label) or fit(*given))
    monkeypatch.setattr(experts, "search_weights", lambda *given: searched.append(given[0].pool) or search(*given))
    mf.train(labels, runs, measure="nDCG@10", evaluations=40, jobs=1, topic_groups="none")
    for seen, pool in zip(learned[:2], searched[::2], strict=True):
        assert {str(round(10 * np.log2(each))) for each in seen[seen > 0]} == set(pool.topic_ids)


def test_auto_takes_only_the_trees_that_the_data_can_support():
    def usable(**shape):
        pool = Pool.align(*reversed(mf.simulate(runs=2, **shape)))
        search = Method.of(registry_with()).weight_search()
        return auto._usable_experts(Training(pool, MinMax(), search))[4:]

    assert usable(topics=45, depth=50, relevant=10) == ["unconstrained"]
    assert usable(topics=45, depth=300, relevant=10) == ["trees"]
    assert usable(topics=30, depth=50, relevant=20) == ["trees"]
    assert usable(topics=45, depth=50, relevant=2) == []


def test_a_fusion_sees_ranks_and_own_scores():
    class Spy(mf.Fusion):
        def score(self, state, topic):
            seen.extend(zip(topic.ranks.tolist(), np.nan_to_num(topic.scores, nan=99).tolist(), strict=True))
            return topic.votes

    seen = []
    mf.fuse({"a": {"1": {"x": 9.0, "y": 7.0}}, "b": {"1": {"y": 0.1, "z": 0.2}}}, Spy(), distances="b")
    assert sorted(seen) == [([1, np.inf], [9, 99]), ([2, 1], [7, -0.1]), ([np.inf, 2], [99, -0.2])]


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
