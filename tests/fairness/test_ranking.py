import json
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize

import metafuse as mf
from metafuse.components.registry import registry_with
from metafuse.fairness.simulator import FILES, FairSimulation
from metafuse.logistic import fit_logistic
from scenarios import stored

pytestmark = pytest.mark.filterwarnings("ignore::metafuse.InputWarning")

GROUPS = {"groups": "doc-annotations.csv", "group_column": "DocLevel"}
POLICIES = [*registry_with().components["policy"], "group-controller(unit=community)", "balance(unit=author)"]


@pytest.fixture(autouse=True)
def track_files(in_empty_folder):
    FairSimulation(queries=25, impressions=20).write(Path())


def ranked(name="run.jsonl", **options):
    mf.fair_rank(**FILES | options).save(name)
    return Path(name).read_text().splitlines()


def mean_scores(**options):
    ranked(**options)
    return mf.fair_evaluate("run.jsonl", FILES["sample"], sequence=FILES["sequence"], **GROUPS).means


def sample():
    return [json.loads(line) for line in Path(FILES["sample"]).read_text().splitlines()]


def rewrite(queries, name="other.jsonl"):
    Path(name).write_text("".join(json.dumps(query) + "\n" for query in queries))
    return name


@pytest.mark.parametrize("policy", POLICIES)
def test_no_state_crosses_from_one_sequence_to_another(policy):
    alone = [f"1.{place},{place % 2}\n" for place in range(8)]
    Path("alone.csv").write_text("".join(alone))
    Path("both.csv").write_text("".join([f"0.{place},{place % 7}\n" for place in range(30)] + alone))
    assert ranked(policy=policy, sequence="both.csv")[-8:] == ranked(policy=policy, sequence="alone.csv")


def test_the_policies_trade_fairness_for_utility_as_they_should():
    static, shuffle, hidden, known = (
        mean_scores(policy="static"),
        mean_scores(policy="shuffle"),
        mean_scores(),
        mean_scores(**GROUPS),
    )
    assert known["difference"] < hidden["difference"] < 0.7 * static["difference"]
    assert shuffle["utility"] < hidden["utility"] < static["utility"]


def test_true_relevance_is_met_almost_exactly():
    truth = {
        str(query["qid"]): {each["doc_id"]: each["relevance"] for each in query["documents"]} for query in sample()
    }
    Path(FILES["sequence"]).write_text("".join(f"{q}.{place},{q}\n" for q in range(25) for place in range(150)))
    assert mean_scores(estimates=mf.read_run(truth))["difference"] < 1e-4


@pytest.mark.parametrize("covered", [[FILES["sample"]], [FILES["sample"], FILES["train"]]])
def test_a_good_fused_run_raises_utility(covered):
    rng = np.random.default_rng(0)
    queries = [json.loads(line) for name in covered for line in Path(name).read_text().splitlines()]
    runs = [
        {str(q["qid"]): {d["doc_id"]: rng.normal(2 * d["relevance"]) for d in q["documents"]} for q in queries}
        for _ in "ab"
    ]
    mf.fuse(runs).save("fused.run")
    assert (
        mean_scores(policy="balance", estimates="fused.run")["utility"] > 1.1 * mean_scores(policy="balance")["utility"]
    )


def test_the_samples_labels_are_never_used():
    blank = [query | {"documents": [each | {"relevance": None} for each in query["documents"]]} for query in sample()]
    assert ranked(sample=rewrite(blank), optimizer="pso", evaluations=8) == ranked(optimizer="pso", evaluations=8)


def test_labels_cannot_come_in_by_features_or_by_renumbered_queries():
    honest = ranked(policy="static")
    labels = {each["doc_id"]: each["relevance"] for query in sample() for each in query["documents"]}
    header, *rows = Path(FILES["features"]).read_text().splitlines()
    Path("more.csv").write_text(
        "\n".join([f"{header},relevance", *(f"{row},{labels.get(row.split(',')[1], 0)}" for row in rows)])
    )
    assert ranked(policy="static", features="more.csv") == honest
    training = list(map(json.loads, Path(FILES["train"]).read_text().splitlines()))
    assert (
        ranked(policy="static", train=rewrite(training + [query | {"qid": query["qid"] + 900} for query in sample()]))
        == honest
    )


def test_retrieval_reads_neither_the_candidates_nor_their_features():
    bare = rewrite({"qid": query["qid"], "query": query["query"], "documents": []} for query in sample())
    lines = ranked(task="retrieval", evaluations=8)
    assert lines == ranked(task="retrieval", evaluations=8, sample=bare, features=None)
    assert {len(set(json.loads(line)["ranking"])) for line in lines} == {100}
    assert (
        mf.fair_evaluate("run.jsonl", FILES["sample"], task="retrieval", sequence=FILES["sequence"]).means["utility"]
        > 0.1
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda line: line | {"qid": 999}, "line 3: the query '999' is not in"),
        (lambda line: line | {"ranking": line["ranking"] * 2}, "line 3: the document .* is repeated"),
        (lambda line: line | {"ranking": line["ranking"][1:]}, "line 3: .*1 missing"),
        (lambda line: line | {"q_num": "0.0"}, "line 3: the q_num '0.0' is repeated"),
        (lambda line: line | {"q_num": "7.70"}, "line 3: .*not in the sequence"),
        (lambda line: {"qid": 0}, "line 3: the key 'ranking' is missing"),
    ],
)
def test_an_invalid_run_is_refused_by_line(change, cause):
    lines = list(map(json.loads, ranked(policy="static")))
    with pytest.raises(mf.InputError, match=f"other.jsonl, {cause}"):
        mf.fair_evaluate(
            rewrite([*lines[:2], change(lines[2]), *lines[3:]]), FILES["sample"], sequence=FILES["sequence"]
        )


def test_bad_tables_are_refused_by_cause(metafuse):
    flags = [f"--{key.replace('_', '-')}={name}" for key, name in FILES.items()]
    metafuse("fair", "rank", *flags, "--policy", "tracker", "-o", "run.jsonl")
    blank = rewrite(query | {"documents": [{"doc_id": "a", "relevance": None}]} for query in sample())
    command = ["fair", "eval", "run.jsonl", "--groups", "doc-annotations.csv", "--sample"]
    assert "line 1: every relevance label is null" in metafuse(*command, blank, code=2).stderr
    assert "--group-column: DocLevel" in metafuse(*command, FILES["sample"], code=2).stderr
    assert "Did you mean 'DocLevel'" in metafuse(*command, FILES["sample"], "--group-column=DocLvl", code=2).stderr
    said = json.loads(metafuse(*command, FILES["sample"], "--group-column=DocLevel", "--json").stdout)
    assert sum(group["difference"] for group in said["groups"].values()) == pytest.approx(said["difference"])
    Path(FILES["papers"]).write_text("paper_sha,paper_year\na,2000\n")
    assert (
        "papers.csv, line 1: the column for the title is missing"
        in metafuse("fair", "rank", *flags, "-o", "x", code=2).stderr
    )


def test_a_fairness_study_gives_the_commands_scores(metafuse):
    files = "".join(f'{key} = "{name}"\n' for key, name in FILES.items())
    groups = "groups = { level = { path = 'doc-annotations.csv', column = 'DocLevel' }, each = {} }\n"
    Path("small.toml").write_text(
        f"[fairness]\n{files}{groups}[methods.A]\npolicy = 'shuffle'\n[methods.B]\nknow_groups = true\n"
    )
    metafuse("run", "small.toml")
    held_out, expected = stored()["rows"][1]["held_out"], mean_scores(**GROUPS)
    assert list(held_out) == ["difference", "utility", "difference each"]
    assert held_out["difference"] == pytest.approx(expected["difference"])
    assert "Fairness against utility" in Path("results/small/report.html").read_text()


@pytest.mark.parametrize("non_negative", [False, True])
def test_logistic_regression_reaches_the_minimum_that_scipy_finds(non_negative):
    rng = np.random.default_rng(0)
    features, groups, importance = rng.normal(size=(300, 3)), np.arange(300) // 100, rng.random(300) + 0.5
    relevant = features @ [1, -1, 0.3] + groups + rng.logistic(size=300) > 1

    def loss(point):
        logits = features @ point[:3] + point[3:][groups]
        return importance @ (np.logaddexp(0, logits) - relevant * logits) + point[:3] @ point[:3]

    expected = minimize(loss, np.zeros(6), bounds=[(0 if non_negative else None, None)] * 3 + [(None, None)] * 3).x
    ours = fit_logistic(features, relevant, 2.0, groups=groups, importance=importance, non_negative=non_negative)
    assert np.concatenate(ours) == pytest.approx(expected, abs=1e-3)
