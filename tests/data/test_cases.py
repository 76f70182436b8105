import json
from pathlib import Path

import pytest

CASES = sorted(path.parent for path in Path(__file__).parents[1].glob("cases/**/expect.json"))
# For each refused case, the option that its error message names. With it, the case must give the right values.
REMEDIES = {
    "minmax-constant-scores": ["--as-is", "run-a.txt"],
    "milvus-distance-is-similarity": ["--column", "score=distance"],
    "one-score-throughout": ["--by-rank", "run.txt"],
    "ranks-as-json-values": ["--distances", "*.json"],
    "two-score-columns-lancedb": ["--column", "score=_relevance_score"],
}


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)
def test_an_awkward_file_gives_the_right_value_or_names_its_fault(case, metafuse):
    expected = json.loads((case / "expect.json").read_text())
    runs, given = [case / name for name in expected["files"]["runs"]], expected.get("options", [])
    qrels = case / expected["files"].get("qrels", "")
    command = ["fuse", *runs, "-o", "fused"] if expected.get("command") == "fuse" else ["eval", qrels, *runs]

    def means(run, *options):
        measures = [word for name in expected["metrics"] for word in ("-m", name)]
        values, *_ = json.loads(metafuse("eval", qrels, run, *measures, "--json", *options).stdout)["runs"].values()
        return list(values.values())

    def close_to(values):
        return pytest.approx(list(values.values()), abs=1e-9)

    if expected["outcome"] != "value":
        message = metafuse(*command, *given, code=2).stderr
        assert all(word in message for word in expected["error_mentions"]), message
        if case.name not in REMEDIES:
            return
        given = REMEDIES[case.name]
        assert given[0] in message
    assert means(runs[0], *given) == close_to(expected["metrics"])
    for key, options in {
        "metrics_shared_topics_only": ["--shared-topics"],
        "metrics_relevance_level_2": ["-l2"],
    }.items():
        if key in expected:
            assert means(runs[0], *options) == close_to(expected[key])
    if fusion := expected.get("fusion"):
        metafuse("fuse", *runs, "--fusion", "combsum", "-o", "fused", *given)
        assert means("fused") == close_to(fusion.get("metrics") or fusion["metrics_if_constant_list_maps_to_1"])


def test_no_case_has_gone_missing():
    assert len(CASES) == 53
