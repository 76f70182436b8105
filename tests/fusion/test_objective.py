import numpy as np
import pytest

import metafuse as mf
import oracles
from metafuse.components.registry import registry_with
from metafuse.fusion.cross_validation import judged_pool
from metafuse.fusion.kernel import layout
from metafuse.fusion.method import Method
from metafuse.fusion.training_topics import Training

pytestmark = pytest.mark.filterwarnings("ignore::metafuse.InputWarning")


def exact_weights(rng, count, runs):
    """Weights that are small whole numbers of either sign, so that sums often tie and are never rounded."""
    return rng.choice([0, 0, 1, 2, 3, -1], (count, runs)).astype(float)


@pytest.fixture(params=["counting", "sorting"])
def kernel(request, monkeypatch):
    """Send every topic to one kernel, whatever its shape."""
    monkeypatch.setattr(layout, "_is_crowded", lambda *_: request.param == "sorting")


@pytest.mark.parametrize("seed", range(30))
def test_the_kernel_equals_a_plain_sort(seed, kernel):
    rng = np.random.default_rng(seed)
    qrels, runs = oracles.awkward_inputs(rng, documents=[8, 90, 700][seed % 3])
    depth, weights = int(rng.choice([1, 3, 20, 65, 1000])), exact_weights(rng, rng.choice([1, 9, 35]), 3)
    rankings = [
        {topic: oracles.ranked(oracles.weighted_sum(runs, row, topic))[:depth] for topic in qrels} for row in weights
    ]
    for name, value in {"AP": oracles.average_precision, "nDCG@10": lambda *pair: oracles.ndcg(*pair, 10)}.items():
        expected = [np.mean([value(ranking[topic], qrels[topic]) for topic in qrels]) for ranking in rankings]
        assert mf.Objective(qrels, runs, measure=name, depth=depth)(weights) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    "name", [*registry_with().components["measure"], "Bpref@5", "P@4", "IPrec@0.4", "AP(judged_only=true)@5"]
)
def test_any_measure_is_optimised_as_it_is_reported(name):
    name, rng = "SetP" if name == "P" else name, np.random.default_rng(1)
    qrels, runs = oracles.awkward_inputs(rng, topics=8)
    method = Method.of(registry_with(), fusion="combsum", depth=25)
    model = method.fit(judged_pool(qrels, runs, method))
    weights = exact_weights(rng, 10, 3)
    for row, value in zip(weights, mf.Objective(qrels, runs, measure=name, depth=25)(weights), strict=True):
        model.state["weights"] = dict(zip(model.runs, row, strict=True))
        assert [value] == pytest.approx(list(mf.evaluate(qrels, model.fuse(runs), name).values()), abs=1e-12)


def test_values_depend_on_neither_threads_nor_batch_nor_scale(kernel):
    qrels, runs = mf.simulate(topics=40, runs=5, depth=500)
    weights = np.random.default_rng(0).dirichlet(np.ones(5), 40)
    alone, shared = (mf.Objective(qrels, runs, jobs=jobs) for jobs in (1, 3))
    values = alone(weights).tolist()
    assert shared(weights).tolist() == values
    assert [alone(row) for row in weights] == values
    assert alone(weights * 2.0**900).tolist() == values


def test_crowded_topics_are_sorted_beside_counted_ones():
    qrels, runs = mf.simulate(topics=8, runs=3, relevant=400, skew=1)
    method = Method.of(registry_with(), fusion="combsum")
    training = Training(judged_pool(qrels, runs, method), method.normalizer, method.weight_search())
    assert {type(topic.layout) for topic in training.prepared(method.fusion)} == {layout.Tiered, layout.Crowded}
    model, weights = method.fit(training.pool), np.random.default_rng(0).normal(size=(5, 3))
    for row, value in zip(weights, mf.Objective(qrels, runs)(weights), strict=True):
        model.state["weights"] = dict(zip(model.runs, row, strict=True))
        assert value == pytest.approx(mf.evaluate(qrels, model.fuse(runs), "AP")["AP"], abs=1e-5)


def test_near_twins_keep_their_64_bit_order(kernel):
    run = {"1": {"a": 1.0, "b": 1 - 1e-12, "c": 0.0}, "2": {"a": 1.0, "b": 0.5}}
    assert mf.Objective({"1": {"a": 1}, "2": {"b": 1}}, [run, run]).per_topic([0.3, 0.7]).tolist() == [1, 0.5]


def test_the_largest_scores_do_not_overflow(kernel):
    run = {"1": {"a": 1.7e308, "b": 1e308, "c": -1.7e308}}
    assert mf.Objective({"1": {"b": 1}}, [run, run], normalizer="none")([0.5, 0.5]) == 0.5


@pytest.mark.parametrize("weights", [[[1, 2]], [[1, 2, 3, np.nan]], np.ones((1, 1, 4))])
def test_bad_weights_are_refused(small, weights):
    with pytest.raises(mf.InputError, match="rows of 4 numbers"):
        mf.Objective(*small)(weights)
