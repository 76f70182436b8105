import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import metafuse as mf
from metafuse.fairness.cascade import Cascade

pytestmark = pytest.mark.filterwarnings("ignore::metafuse.InputWarning")

CASES = {
    case["name"]: case for case in json.loads((Path(__file__).parents[1] / "cases/fair-corner-cases.json").read_text())
}
# Where the official evaluator is at fault, the sound answer is tested below instead.
FAULTS = ["query-missing-from-run", "query-missing-from-qrels", "negative-grade", "duplicate-document"]
FAULTS += [name for name in CASES if name.startswith("error")]


def evaluate(name, flags, **options):
    Path("qrels").write_text("\n".join(CASES[name]["qrels"]) + "\n")
    Path("run").write_text("\n".join(CASES[name]["run"]) + "\n")
    words = flags.split()
    values = dict(itertools.pairwise(words))
    options |= {"patience": float(values.get("-p", 0.5)), "stop": 0 if "rbp" in words else float(values.get("-r", 0.5))}
    task = "rerank" if "-C" in words else "retrieval"
    return mf.fair_evaluate(
        "run", "qrels", None if "-G" in words else "none", task=task, binary="-B" in words, **options
    )


@pytest.mark.parametrize("name", [name for name in CASES if name not in FAULTS])
def test_the_official_evaluators_values(name):
    for expected in CASES[name]["expected"]:
        if not expected["result"]:
            with pytest.raises(mf.InputError, match="no query has a relevant"):
                evaluate(name, expected["flags"])
            continue
        ours = evaluate(name, expected["flags"]).by_query
        for query, scores in expected["result"].items():
            sound = {key: 0 if float(value) == np.inf else value for key, value in scores.items()}
            assert {key: ours[query][key] for key in scores} == pytest.approx(sound, abs=1e-6), expected["flags"]


def test_an_unanswered_query_never_earns_a_perfect_score():
    missing = evaluate("query-missing-from-run", "-G -C").queries["2"]
    assert missing.scores["difference"] == pytest.approx(sum(np.square(list(missing.target.values()))))
    assert missing.scores["difference"] > 0.5


def test_the_other_faults_are_not_repeated():
    assert evaluate("negative-grade", "-C").queries["1"].target == {"a": 1, "b": 0.1875, "c": 0.1875}
    assert evaluate("error-comma-labels", "-G -C").queries["1"].exposure == {"1": 1, "2": 1.25}
    assert evaluate("error-patience-one", "-p 1 -C").queries["1"].target == {"a": 0.75, "b": 0.75, "c": 0.25, "d": 0.25}
    refused = {
        "query-missing-from-qrels": "'9' is not in qrels",
        "duplicate-document": "'a' is repeated",
        "error-rank-gap": "2 is due",
    }
    for name, cause in refused.items():
        with pytest.raises(mf.InputError, match=rf"run, line \d+: .*{cause}"):
            evaluate(name, "-C")


@pytest.mark.parametrize(("patience", "stop"), [(0.5, 0.5), (0.8, 0.7), (1, 0), (0, 1)])
def test_expected_targets_equal_a_sum_over_every_outcome(patience, stop):
    cascade, probability = Cascade(patience=patience, stop=stop), np.array([0.9, 0.5, 0.2, 0.05, 1, 0])
    expected = sum(
        np.where(outcome, probability, 1 - probability).prod() * cascade.target(np.array(outcome))
        for outcome in itertools.product([0, 1], repeat=6)
    )
    if_relevant, if_not = cascade.expected_targets(probability[None], np.ones((1, 6), bool))
    assert (probability * if_relevant + (1 - probability) * if_not)[0] == pytest.approx(expected, abs=1e-9)


def test_labels_by_author_under_both_definitions():
    Path("qrels").write_text("1 0 a 1\n1 0 b 0\n1 0 c 0\n")
    Path("run").write_text("1 Q0 b 1 3 t\n1 Q0 a 2 2 t\n1 Q0 c 3 1 t\n")
    Path("authors.csv").write_text("paper_sha,corpus_author_id\na,1\na,2\na,2\na,3\nb,3\nb,\nc,4\n")
    Path("labels.csv").write_text("author_id,gid\n1,x\n2,x\n3,y\n")
    by_author, by_document = (
        mf.fair_evaluate("run", "qrels", "labels.csv", paper_authors="authors.csv", unit=unit)
        for unit in ("author", "document")
    )
    assert by_author.queries["1"].exposure == {"x": 1.0, "y": 1.5}
    assert by_author.means["delta"] == pytest.approx(np.hypot(1 - 2, 1.5 - 1.1875))
    assert by_document.queries["1"].exposure == {"Mixed": 0.5, "y": 1, "(unlabelled)": 0.125}


def test_every_query_of_three_full_runs(real_data):
    folder = real_data / "fair-simulated"
    lines = [line.split("\t") for line in (folder / "expected-per-query.tsv").read_text().splitlines()[1:]]
    for (run, flags), expected in itertools.groupby(lines, lambda line: line[:2]):
        groups = folder / "groups-level.csv" if "-G" in flags else None
        task = "rerank" if "-C" in flags else "retrieval"
        ours = mf.fair_evaluate(
            folder / f"runs/{run}.jsonl.gz", folder / "eval-sample.jsonl", groups, task=task
        ).by_query
        for _, _, query, *values in expected:
            assert [ours[query][key] for key in ("difference", "disparity", "relevance")] == pytest.approx(
                list(map(float, values)), abs=1e-6
            )
