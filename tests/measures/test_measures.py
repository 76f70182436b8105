import ir_measures
import numpy as np
import pytest
from scipy import stats

import metafuse as mf
from metafuse.components.registry import registry_with
from metafuse.measures.comparison import compare_with_baseline, holm
from metafuse.measures.spelling import parse_measures
from oracles import awkward_inputs, ranked

pytestmark = pytest.mark.filterwarnings("ignore::metafuse.InputWarning")

SHARED = ["AP", "AP@7", "AP(rel=2)", "nDCG", "nDCG@5", "P@5", "P(rel=3)@100", "R@10", "RR", "Rprec", "Bpref"]
SHARED += ["Bpref(rel=2)", "Success@2", "SetP", "SetR", "SetF", "AP(judged_only=True)", "nDCG(judged_only=True)@5"]


@pytest.mark.parametrize("seed", range(25))
def test_every_topic_agrees_with_trec_eval(seed):
    qrels, [run, *_] = awkward_inputs(np.random.default_rng(seed))
    for name in SHARED:
        ours = mf.evaluate_per_topic(qrels, run, name)
        for metric in ir_measures.pytrec_eval.iter_calc([ir_measures.parse_measure(name)], qrels, run):
            assert list(ours[metric.query_id].values()) == pytest.approx([metric.value], abs=1e-12), name


@pytest.mark.parametrize("seed", range(10))
def test_measures_that_trec_eval_lacks_follow_their_definitions(seed):
    qrels, [run, *_] = awkward_inputs(np.random.default_rng(seed))
    ours = mf.evaluate_per_topic(qrels, run, ["RBP(p=0.9)", "Judged@10", "F1@10", "RR@2", "IPrec@0.3"])
    for topic, scores in run.items():
        order, labels = ranked(scores), qrels[topic]
        hits = [rank for rank, document in enumerate(order, 1) if labels.get(document, 0) > 0]
        relevant = sum(label > 0 for label in labels.values())
        expected = [
            sum(0.1 * 0.9 ** (rank - 1) for rank in hits),
            np.mean([document in labels for document in order[:10]]),
            2 * sum(rank <= 10 for rank in hits) / (10 + relevant),
            1 / hits[0] if hits and hits[0] <= 2 else 0,
            max((i / rank for i, rank in enumerate(hits, 1) if i >= int(0.3 * relevant + 0.5)), default=0),
        ]
        assert list(ours[topic].values()) == pytest.approx(expected)


def test_gmap_counts_a_missing_topic_as_the_floor():
    assert mf.evaluate({"1": {"a": 1}, "2": {"a": 1}}, {"1": {"a": 1.0}}, "gm_map") == {
        "GMAP": pytest.approx(1e-5**0.5)
    }


@pytest.mark.parametrize(
    ("typed", "standard"),
    [
        ("MAP", "AP"),
        ("map_cut.100", "AP@100"),
        ("NDCG_CUT_10", "nDCG@10"),
        ("P.5,10", "P@5 P@10"),
        ("precision@5", "P@5"),
        ("mrr@10", "RR@10"),
        ("hit_rate@1", "Success@1"),
        ("r-precision", "Rprec"),
        ("rbp.95", "RBP(p=0.95)"),
        ("map@10-l2", "AP(rel=2)@10"),
        ("iprec_at_recall_0.10", "IPrec@0.1"),
        ("set_P", "SetP"),
        ("f1@3", "F1@3"),
        ("ndcg_burges@5", "nDCG(dcg='exp-log2')@5"),
    ],
)
def test_other_tools_spellings_are_understood(typed, standard):
    parsed = parse_measures(typed, registry_with())
    assert list(parsed) == standard.split()
    assert parse_measures(list(parsed), registry_with()) == parsed


@pytest.mark.parametrize(
    ("typed", "hint"), [("ndgc@10", "Did you mean 'nDCG'"), ("P@0", "at least 1"), ("AP(rl=2)", "'rel'")]
)
def test_a_wrong_measure_gets_a_hint(typed, hint):
    with pytest.raises(mf.InputError, match=hint):
        parse_measures(typed, registry_with())


@pytest.mark.parametrize("topics", [9, 60])
def test_significance_agrees_with_scipy(topics):
    ours, theirs = np.random.default_rng(topics).random((2, topics)) + np.array([[0.08], [0]])
    found, t_test = compare_with_baseline(mf.Measure(), {"x": ours}, theirs)["x"], stats.ttest_rel(ours, theirs)
    shuffled = stats.permutation_test(
        [ours - theirs], np.mean, permutation_type="samples", n_resamples=20_000, random_state=0
    )
    assert (found.p_t_test, found.low, found.high) == pytest.approx((t_test.pvalue, *t_test.confidence_interval()))
    assert found.p_randomisation == pytest.approx(shuffled.pvalue, abs=1e-12 if topics == 9 else 0.02)
    assert (found.wins, found.ties, found.losses) == ((ours > theirs).sum(), 0, (ours < theirs).sum())


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_a_run_does_not_differ_from_itself(small):
    qrels, runs = small
    found = mf.compare(qrels, {"a": runs[0], "b": runs[0]}, "AP").differences["b"]["AP"]
    assert (found.ties, found.p_t_test, found.p_randomisation) == (12, 1, 1)
