"""DCG, ERR and fractional labels."""

import json
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import metafuse as mf
from metafuse.study.scenario.starter import Selection

pytestmark = pytest.mark.filterwarnings("ignore::metafuse.InputWarning")
LABELS = st.lists(st.none() | st.sampled_from([-1, 0, 0.3, 1, 2.5, 4]), max_size=6).map(lambda labels: [*labels, 1])


def expected_reciprocal_rank(labels):
    total, going = 0, 1
    for rank, label in enumerate(labels, 1):
        stop = (2 ** max(label or 0, 0) - 1) / 16
        total, going = total + going * stop / rank, going * (1 - stop)
    return total


@given(topics=st.lists(LABELS, min_size=1, max_size=3), cutoff=st.integers(1, 8))
def test_dcg_and_err_follow_their_formulas(topics, cutoff):
    qrels = {t: {d: label for d, label in enumerate(labels) if label is not None} for t, labels in enumerate(topics)}
    run = {t: {d: -d for d in range(len(labels))} for t, labels in enumerate(topics)}
    scores = mf.evaluate_per_topic(qrels, run, [f"DCG@{cutoff}", f"ERR@{cutoff}"], as_is=True)
    for topic, labels in enumerate(topics):
        dcg = sum(max(label or 0, 0) / math.log2(rank + 1) for rank, label in enumerate(labels[:cutoff], 1))
        assert list(scores[str(topic)].values()) == pytest.approx([dcg, expected_reciprocal_rank(labels[:cutoff])])


def test_err_refuses_a_label_above_its_scale():
    with pytest.raises(mf.InputError, match="the label 5 is above 4"):
        mf.evaluate({"q": {"a": 5}}, {"q": {"a": 1.5}}, "ERR")
    assert mf.evaluate({"q": {"a": 5}}, {"q": {"a": 1.5}}, "ERR(highest=5)") == {"ERR(highest=5)": 31 / 32}


@pytest.fixture
def fractional(small):
    """The simulated labels times 0.35, so that 2 becomes 0.7, which a 32-bit float cannot hold."""
    return {topic: {d: label * 0.35 for d, label in each.items()} for topic, each in small[0].to_dict().items()}


def test_a_binary_measure_needs_a_threshold(small, fractional, files, metafuse):
    mf.read_qrels(fractional).save("llm.txt")
    for command in (["eval", "llm.txt", "runs"], ["train", "llm.txt", "runs", "-o", "m.json", "--fusion", "rrf"]):
        assert "llm.txt: it has fractional labels, such as 0." in metafuse(*command, code=2).stderr
        metafuse(*command, "-l", "0.35")
    assert json.loads(metafuse("explain", "m.json", "llm.txt", "runs", "--json").stdout)["measure"] == "AP(rel=0.35)"
    assert mf.evaluate(fractional, small[1][0], "AP(rel=1)") == {"AP": 0}


@pytest.mark.parametrize(
    ("measure", "on_whole_labels"),
    [("AP(rel=0.7)", "AP(rel=2)"), ("Bpref(rel=0.7)", "Bpref(rel=2)"), ("nDCG@10", "nDCG@10"), ("ERR@10", None)],
)
def test_the_objective_agrees_with_evaluation_on_fractional_labels(measure, on_whole_labels, small, fractional):
    qrels, runs = small
    fused = mf.fuse(runs, "wsum(weights=[1, 2, 3, 4])")
    [score] = mf.evaluate(fractional, fused, measure).values()
    assert score > 0
    assert mf.Objective(fractional, runs, measure=measure)([[1, 2, 3, 4]]) == pytest.approx([score])
    if on_whole_labels:
        assert [*mf.evaluate(qrels, fused, on_whole_labels).values()] == pytest.approx([score])


@pytest.mark.parametrize("fusion", ["auto", "posfuse"])
def test_methods_that_count_relevant_documents_learn_from_fractional_labels(fusion, small, fractional):
    model = mf.train(fractional, small[1], fusion=fusion, measure="nDCG@10", evaluations=50)
    worst = min(mf.evaluate(fractional, run, "nDCG@10")["nDCG@10"] for run in small[1])
    assert model.about["training"]["nDCG@10"] > worst


def test_a_new_study_on_fractional_labels_uses_no_binary_measure(fractional, files, metafuse):
    mf.read_qrels(fractional).save("qrels.txt")
    picked = Selection(qrels_path=Path("qrels.txt"), run_paths=[Path("runs/sim1")]).picked()
    assert [(each.score, each.error) for each in picked] == [(None, "")] * 2
    metafuse("init", "qrels.txt", "runs", "-o", "study.toml")
    assert 'measures = ["nDCG@10"]' in Path("study.toml").read_text()
