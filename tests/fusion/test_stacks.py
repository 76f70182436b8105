"""Short topics are worked on in stacks. That must give what they give one at a time, as `serve` takes them."""

import functools

import numpy as np
import pytest
from scipy import stats

import metafuse as mf
from metafuse.data import stacks
from metafuse.fusion.methods import auto, experts
from metafuse.fusion.methods.normalizers import MinMax
from metafuse.fusion.methods.trees import walk
from metafuse.measures.comparison import randomisation_test

pytestmark = pytest.mark.filterwarnings("ignore::metafuse.InputWarning")


@pytest.fixture(autouse=True)
def _small_stacks(monkeypatch):
    monkeypatch.setattr(stacks, "_HITS_IN_A_STACK", 256)


def log(topics=60):
    """The lists are ragged, some are missing or long, and scores tie and fall below 0."""
    rng, qrels, runs = np.random.default_rng(0), {}, {name: {} for name in "abc"}
    for topic in map(str, range(topics)):
        merit = rng.normal(size=90 if topic.endswith("7") else 9)
        qrels[topic] = {f"d{each}": 1 for each in merit.argsort()[-2:]}
        for run in runs.values():
            scores = (merit + rng.normal(size=len(merit))).round(1)
            if size := rng.integers(len(merit)):
                run[topic] = {f"d{each}": float(scores[each]) for each in (-scores).argsort()[:size]}
    return qrels, runs


@pytest.mark.parametrize("window", [None, 4])
@pytest.mark.parametrize(
    ("fusion", "normalizer"),
    [
        *[("combsum", each) for each in ("minmax", "zscore", "none", "rank", "borda", "dbsf", "sum")],
        *[(each, "zscore") for each in ("combmnz", "combmed", "lambdamart(trees=5)")],
        *[(each, None) for each in ("rrf", "auto")],
    ],
)
def test_fusing_a_log_gives_what_serving_each_query_gives(fusion, normalizer, window):
    qrels, runs = log()
    model = mf.train(qrels, runs, fusion=fusion, normalizer=normalizer, window=window, depth=7)
    fused = model.fuse(runs).to_dict()
    for topic in qrels:
        served = dict(model.serve({name: run.get(topic, {}) for name, run in runs.items()}))
        assert list(fused.get(topic, {})) == list(served)
        assert fused.get(topic, {}) == pytest.approx(served, rel=1e-12)
    assert model.about["training"]["AP"] == pytest.approx(mf.evaluate(qrels, model.fuse(runs), "AP")["AP"])


@pytest.mark.parametrize("normalizer", ["zscore", "reciprocal", "borda"])
def test_the_loss_without_a_run_is_that_of_serving_without_it(normalizer):
    qrels, runs = log()
    model = mf.train(qrels, runs, fusion="wsum(weights=[1, 1, 2])", normalizer=normalizer, depth=5)
    explained = mf.explain(model, qrels, runs, folds=0)
    for gone in runs:
        lists = {
            topic: {name: run.get(topic, {}) if name != gone else {} for name, run in runs.items()} for topic in qrels
        }
        served = {topic: dict(hits) for topic, each in lists.items() if (hits := model.serve(each))}
        assert explained.fused - explained.runs[gone].loss_if_dropped == pytest.approx(
            mf.evaluate(qrels, served, "AP")["AP"]
        )


def test_an_error_names_the_topic_within_a_stack():
    _, runs = log()
    runs["b"]["31"] = {"d1": np.inf, "d2": 1.0, "d3": 0.0}
    with pytest.raises(mf.InputError, match="the run 'b', topic '31', has an infinite score"):
        mf.fuse(runs, "combsum")


def test_a_subclass_of_a_built_in_normalizer_gets_one_list_at_a_time():
    class Mine(MinMax):
        @functools.wraps(MinMax.normalize)
        def normalize(self, ranking):
            return ranking.scores.ndim * ranking.scores

    runs = {"a": {"1": {"x": 2.0, "y": 1.0}, "2": {"x": 3.0, "z": 1.0}}}
    assert mf.fuse(runs, "combsum", Mine()).to_dict()["2"] == {"x": 3, "z": 1}


def test_auto_learns_from_a_sample_of_a_long_log(monkeypatch):
    sizes, fit = [], experts.fit_on_examples
    monkeypatch.setattr(experts, "fit_on_examples", lambda *given: sizes.append(given[0].topic[-1] + 1) or fit(*given))
    for name, value in {"_TOPICS_TO_BLEND": 20, "_TOPICS_TO_LEARN": 30, "_FEWEST_GROUPS_SAMPLED": 2}.items():
        monkeypatch.setattr(auto, name, value)
    model = mf.train(*log(), topic_groups="none", evaluations=128)
    assert sorted(sizes) == [10, 10, 30]
    assert "a sample of" in model.summary["choice"]


def test_trees_of_any_size_give_what_descending_them_gives():
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 5, (1500, 4)).astype(float)

    def grown(depth):
        is_leaf = not depth or rng.random() < 0.2
        return (
            rng.normal()
            if is_leaf
            else [int(rng.integers(4)), int(rng.integers(4)), grown(depth - 1), grown(depth - 1)]
        )

    def descend(tree, row):
        return descend(tree[2 + (row[tree[0]] > tree[1])], row) if isinstance(tree, list) else tree

    trees = [grown(depth) for depth in [*range(8), *range(8)]]
    assert walk(trees, rows) == pytest.approx([sum(descend(tree, row) for tree in trees) for row in rows])


def test_a_model_whose_trees_were_edited_is_read_afresh():
    model, lists = mf.train(*log(), fusion="lambdamart(trees=3)"), {"a": {"x": 2, "y": 1}, "b": {}, "c": {}}
    before, content = model.serve(lists), model.to_dict()
    for value in (5.0, 7.0):
        content["state"]["trees"][:] = [value]
        assert mf.Model.from_dict(content).serve(lists)[0][1] == pytest.approx(value, abs=0.01)
    assert model.serve(lists) == before
    content["state"]["trees"][:] = [[0, None, 1.0, 2.0]]
    with pytest.raises(mf.InputError, match="damaged"):
        mf.Model.from_dict(content)


def test_with_thousands_of_topics_the_randomisation_test_is_the_sign_test_of_equal_gains():
    gains = np.zeros((2, 60_000))
    gains[0, :1095], gains[0, 1095:2100] = 1, -1
    gains[1, :9], gains[1, 9:12] = 1, -1
    expected = [stats.binomtest(1095, 2100).pvalue, stats.binomtest(9, 12).pvalue]
    assert randomisation_test(gains) == pytest.approx(expected, abs=0.0002)


def test_a_run_that_a_model_names_is_taken_from_a_folder_though_its_scores_look_like_labels():
    qrels, runs = log()
    runs["a"] = {
        topic: {document: abs(round(score)) for document, score in hits.items()} for topic, hits in runs["a"].items()
    }
    for name, run in runs.items():
        mf.read_run(run).save(f"runs/{name}", "json")
    with pytest.raises(mf.InputError, match="look like relevance labels"):
        mf.fuse("runs", "rrf")
    model = mf.train(qrels, {name: f"runs/{name}" for name in runs}, fusion="rrf")
    assert model.fuse("runs") == model.fuse({name: f"runs/{name}" for name in runs})
