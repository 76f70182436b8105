"""A plugin that breaks its contract gives a message and exit code 1, and never a result."""

import sys
from pathlib import Path

import attrs
import numpy as np
import pytest

import metafuse as mf
from metafuse.fairness.simulator import FILES, FairSimulation
from metafuse.fusion.methods.sums import Linear
from scenarios import SINGLE_OBJECTIVE, stored, write_scenario

pytestmark = pytest.mark.usefixtures("files")

PLUGIN = """\
import sys, attrs, numpy as np, metafuse as mf

@attrs.frozen(kw_only=True)
class {name}(mf.{base}):
    "A component for a test."
    {body}

@mf.hookimpl
def metafuse_{hook}():
    return {{"mine": {name}}}
"""
SOUND = "def per_topic(self, hits): return hits.count\n    "


def plugin(base, body, name="Mine"):
    hook = "policies" if base == "Policy" else f"{base.lower()}s"
    Path("mine.py").write_text(PLUGIN.format(name=name, base=base, body=body, hook=hook))
    return ["--plugin", "mine.py"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("def per_topic(self, hits): return hits.count * np.nan", "NaN"),
        ("def per_topic(self, hits): return hits.count[:, 0]", "shape"),
        ("def per_topic(self, hits): sys.exit(0)", "SystemExit"),
        ("def per_topic(self, hits): return 1 / 0", "ZeroDivisionError"),
        (SOUND + "def tracks(self, labels): sys.exit(0)", "SystemExit"),
        (SOUND + "def mean(self, values): return values.sum(axis=0) * np.inf", "infinity"),
        (SOUND + "def __attrs_post_init__(self): raise KeyError(7)", "KeyError"),
    ],
)
def test_a_faulty_measure_is_named(body, cause, metafuse):
    for command in (["eval"], ["train", "-o", "m.json", "--optimizer", "de", "--evaluations", 40]):
        said = metafuse(*command, "qrels.txt", "runs", "-m", "mine", *plugin("Measure", body), code=1)
        assert "Mine" in said.stderr
        assert cause in said.stderr
        assert not said.stdout


def test_a_policy_that_exits_is_named(metafuse):
    FairSimulation(queries=4, impressions=2).write(Path())
    options = [f"--{key.replace('_', '-')}={name}" for key, name in FILES.items()]
    options += plugin("Policy", "def rankings(self, queries): sys.exit(0)")
    assert "the policy Mine failed" in metafuse("fair", "rank", *options, "--policy=mine", "-o", "out", code=1).stderr


def test_an_exit_from_any_other_method_is_a_failure(metafuse):
    options = plugin("Fusion", "def own_normalizer(self): sys.exit(0)")
    assert "sys.exit(0)" in metafuse("fuse", "runs", "--fusion=mine", "-o", "out", *options, code=1).stderr


@pytest.mark.parametrize("state", [{"weights": [1, 2, 3, 4]}, {"weights": {"bias": "x"}, "summary": "text"}, [1]])
def test_a_fusion_may_keep_any_state(state, metafuse):
    body = (
        f"def fit(self, training): return {state}\n    def score(self, state, topic): return topic.values.sum(axis=1)"
    )
    options = plugin("Fusion", body)
    metafuse("train", "qrels.txt", "runs", "-o", "m.json", "--fusion=mine", *options)
    assert "Loss if dropped" in metafuse("explain", "m.json", "qrels.txt", "runs", *options).stdout


def test_terms_must_have_a_column_for_each_run(small):
    @attrs.frozen(kw_only=True)
    class Wide(Linear):
        def terms(self, topic):
            return np.hstack([topic.values, topic.listed])

    with pytest.raises(mf.PluginError, match=r"terms have shape \(\d+, 8\)"):
        mf.train(*small, fusion=Wide())


def test_a_class_with_a_shipped_name_gets_its_own_results(metafuse):
    options = plugin("Normalizer", "def normalize(self, ranking): return 1 / ranking.ranks**2", name="MinMax")
    for out, normalizers in {"both": ["minmax", "mine"], "alone": ["mine"]}.items():
        metafuse("run", write_scenario(f"[sweep]\nnormalizer = {normalizers}"), "--out", out, "-j", 1, *options)
    both, alone = (
        [row["weights"] for row in stored(out)["rows"] if row["method"] == "DE"] for out in ("both", "alone")
    )
    assert both[0] != both[1] == alone[0]


def test_an_unregistered_class_is_not_stored_as_the_shipped_one_of_its_name(small):
    @attrs.frozen(kw_only=True)
    class MinMax(mf.Normalizer):
        def normalize(self, ranking):
            return 1 / ranking.ranks

    mf.train(*small, fusion="combsum", normalizer=MinMax()).save("m.json")
    with pytest.raises(mf.InputError, match="unknown normalizer"):
        mf.Model.load("m.json")


@pytest.mark.parametrize("optimizer", [*SINGLE_OBJECTIVE, "pymoo(algorithm=DE)"])
def test_every_optimizer_scores_the_starting_points(optimizer):
    start, seen = [[0.9, 0.9], [0.123, 0.456]], []

    def needle(points):
        seen.extend(points.tolist())
        return np.isclose(points, start[1]).all(axis=1) * 1.0

    result = mf.optimize(needle, mf.Box(0, 1, dim=2), optimizer, evaluations=100, start=start)
    assert (result.score, result.evaluations) == (1, len(seen))
    assert optimizer != "grid" or [1, 1] in seen


def test_without_lightgbm_auto_blends_its_other_models(small, metafuse, monkeypatch):
    from metafuse.fusion.methods.trees import why_no_trees

    monkeypatch.setitem(sys.modules, "lightgbm", None)
    monkeypatch.setattr("metafuse.fusion.methods.auto._FEWEST_RELEVANT_FOR_TREES", 1)
    why_no_trees.cache_clear()
    try:
        said = metafuse("train", "qrels.txt", "runs", "-o", "m.json", "--evaluations", 40)
        refused = metafuse("train", "qrels.txt", "runs", "-o", "x.json", "--fusion", "lambdamart", code=1)
        study = metafuse("run", write_scenario("[methods.Auto]\nevaluations = 40\n"))
    finally:
        why_no_trees.cache_clear()
    assert all("libomp" in each.stderr for each in (said, refused, study))
    assert "trees" not in (shares := mf.Model.load("m.json").state["shares"])
    assert len(shares) > 1
