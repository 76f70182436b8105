import functools
import hashlib
import http.server
import json
import threading
from pathlib import Path

import pytest
from scipy import stats

import metafuse as mf
from metafuse.io import formats
from metafuse.study.kinds.fusion.inputs import draw_runs
from scenarios import figures, stored, write_scenario

pytestmark = pytest.mark.usefixtures("files")


def sets(*overrides):
    return [part for each in overrides for part in ("--set", each)]


def test_a_study_gives_the_scores_that_train_gives(metafuse, small):
    metafuse("run", write_scenario())
    model = mf.train(*small, optimizer="de(population=10)", evaluations=60, folds=2, seed=1, measure=["AP", "nDCG@10"])
    results = stored()
    assert [row["method"] for row in results["rows"]] == ["CombSUM", "DE", "Best single run"]
    assert results["rows"][1]["held_out"] == model.about["held_out"]
    assert results["data"]["inputs"][0]["sha256"] == hashlib.sha256(Path("qrels.txt").read_bytes()).hexdigest()


def test_the_demo_says_that_it_is_simulated(metafuse):
    said = metafuse(
        "run", "demo", *sets("data.simulate.topics=30", "data.simulate.depth=200", "defaults.evaluations=300")
    )
    assert "simulated" in said.stdout
    assert len(stored("results/demo")["rows"]) == 9


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("protocol.flods=2", ["small.toml", "protocol.flods", "Did you mean 'folds'"]),
        ("protocol.folds=2.9", ["protocol.folds", "2.9", "a whole number"]),
        ("best_member=no", ["best_member", "'no'", "true or false"]),
        ("methods.DE.optimizer.population=2", ["methods.DE.optimizer.population", "at least 4"]),
        ("methods.DE.optimizer=psode", ["methods.DE.optimizer", "Did you mean 'pso-de'"]),
        ("methods.ED.evaluations=9", ["unknown method 'ED'"]),
        ("sweep.optimizer.populaton=[5]", ["Did you mean 'optimizer.population'"]),
        ("sweep.iterations=[5, -1]", ["sweep.iterations", "-1"]),
        ("baseline=Combsum", ["Did you mean 'CombSUM'"]),
        ("data.runs=['nothing/*']", ["data.runs", "no file matches"]),
        ("expect=[{method='DE', measure='RR', at_least=0}]", ["expect.1.measure", "not among"]),
        ("protocol.seeds=1000000000000", ["too large"]),
        ("protocol={train=[1, 2], test=['2-4']}", ["both hold '2'"]),
        ("protocol.members=9", ["protocol.members", "only 4 groups"]),
    ],
)
def test_a_mistake_is_named_before_any_work(metafuse, override, words):
    message = metafuse("run", write_scenario(), "--set", override, code=2).stderr
    assert all(word in message for word in words), message
    assert not Path("results").exists()


def test_a_sweep_too_large_to_hold_is_refused(metafuse):
    sweep = "[sweep]\n" + "".join(f"key{axis} = {list(range(100))}\n" for axis in range(9))
    assert "too large" in metafuse("run", write_scenario(sweep), code=2).stderr


@pytest.mark.parametrize(
    ("protocol", "held_out"),
    [("{folds='odd-even'}", range(1, 13)), ("{test=['10-12', 3]}", [3, 10, 11, 12]), ("{train='train.txt'}", [11, 12])],
)
def test_topics_are_held_out_as_asked(metafuse, protocol, held_out):
    Path("train.txt").write_text("# old topics\n1-9\n10\n")
    metafuse("run", write_scenario(), "--set", f"protocol={protocol}")
    assert stored()["data"]["topics"] == sorted(map(str, held_out))


def test_sweeps_share_draws_parse_once_and_pair_on_topics(metafuse, monkeypatch):
    parsed, parse = [], formats._records
    monkeypatch.setattr(
        formats, "_records", lambda file, *rest, qrels: parsed.append(str(file)) or parse(file, *rest, qrels=qrels)
    )
    Path("groups.tsv").write_text("run\tgroup\nsim1\tA\nsim2\tA\nsim3\tB\nsim4\tC\n")
    scenario = write_scenario("[sweep]\nmembers = [2, 3]\niterations = [1, 4]\n")
    metafuse("run", scenario, *sets("protocol.draws=3", "protocol.seeds=2", "data.groups=groups.tsv"))
    results, drawn = stored(), {}
    for trial in results["trials"]:
        assert drawn.setdefault((trial["point"]["members"], trial["draw"]), trial["runs"]) == trial["runs"]
        assert not {"sim1", "sim2"} <= set(trial["runs"])
        assert trial["evaluations"] == (10 * (trial["point"]["iterations"] + 1) if trial["method"] == "DE" else 0)
    assert len(parsed) == len(set(parsed)) == 5
    baseline, *others = results["rows"][:4]
    raw = [stats.ttest_rel(row["per_topic"]["AP"], baseline["per_topic"]["AP"]).pvalue for row in others]
    assert min(row["against_baseline"]["AP"]["p_t_test"] for row in others) == pytest.approx(min(1, 3 * min(raw)))
    assert len(baseline["per_topic"]["AP"]) == 12


def test_defaults_reach_swept_components_and_a_key_for_one_method_prevails(metafuse):
    extra = "[methods.Other]\nfusion = 'linear'\n[defaults]\noptimizer.population = 8\niterations = 1\n[sweep]\n"
    extra += "optimizer = ['de']\n'methods.DE.optimizer.f' = [0.2]\n'optimizer.f' = [0.7]\n"
    metafuse("run", write_scenario(extra))
    settings = [row["settings"] for row in stored()["rows"][1:3]]
    found = [(each["optimizer"]["population"], each["optimizer"]["f"], each["evaluations"]) for each in settings]
    assert found == [(8, 0.2, 60), (8, 0.7, 16)]


def test_groups_and_then_runs_are_drawn_uniformly():
    drawn = [run for [run] in draw_runs({"a1": "a", "a2": "a", "a3": "a", "b": "b"}, 1, 1200, 0)]
    assert [drawn.count(run) / 1200 for run in ("a1", "b")] == pytest.approx([1 / 6, 1 / 2], abs=0.04)


@pytest.mark.parametrize(
    ("claim", "code"),
    [("at_least = 0.01", 0), ("at_least = 0.99", 1), ("at_most = 0.01", 1), ('beats = "DE"\nsignificant = true', 1)],
)
def test_expectations_decide_the_exit_code(metafuse, claim, code):
    metafuse("run", write_scenario(f'[[expect]]\nmethod = "CombSUM"\nmeasure = "map"\n{claim}\n'), code=code)
    assert ("<failure" in Path("results/small/junit.xml").read_text()) == bool(code)


def test_events_are_json_lines(metafuse):
    said = metafuse("run", write_scenario(), "--events", "-").stdout
    names = [json.loads(line)["event"] for line in said.splitlines()]
    assert (names[0], names[-1], names.count("trial_finished")) == ("study_started", "study_finished", 6)


def test_init_writes_a_scenario_that_runs_and_overwrites_nothing(metafuse):
    Path("runs/sim1").rename('runs/BM25 [m] "k=1".txt')
    metafuse("init", "qrels.txt", "runs", "-o", "studies/mine.toml")
    metafuse("run", "studies/mine.toml", "--set", "protocol.folds=2")
    assert 'BM25 [m] "k=1".txt' in stored("results/mine")["rows"][0]["weights"]
    assert "exists already" in metafuse("init", "qrels.txt", "runs", "-o", "studies/mine.toml", code=2).stderr


def test_an_address_is_fetched_once_and_checked(metafuse):
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=Path.cwd())) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, digest = f"http://127.0.0.1:{server.server_port}/qrels.txt", hashlib.sha256(Path("qrels.txt").read_bytes())
        for out in ("first", "second"):
            metafuse(
                "run",
                write_scenario(),
                "--out",
                out,
                "--set",
                f"data.qrels={{url='{url}', sha256='{digest.hexdigest()}'}}",
            )
        assert requests == ["/qrels.txt"]
        wrong = metafuse("run", "small.toml", "--set", f"data.qrels={{url='{url}', sha256='{'0' * 64}'}}", code=2)
        server.shutdown()
    assert "does not match" in wrong.stderr
    assert figures("first") == figures("second")


@pytest.mark.parametrize("name", ["paper-iterations", "paper-systems", "paper-timing"])
def test_the_paper_scenarios_run_on_any_such_folder(metafuse, name):
    qrels, runs = mf.simulate(topics=4, runs=15, depth=10, relevant=3)
    qrels.save("set/qrels.txt.gz")
    for run in runs:
        run.save(f"set/runs/{run.name}.xz")
    Path("set/groups.tsv").write_text("".join(f"{run.name}\t{run.name}\n" for run in runs))
    metafuse("run", name, "--data", "set", *sets("protocol.draws=1", "sweep.iterations=[2]"))
    rows = stored(f"results/{name}")["rows"]
    assert {row["settings"]["optimizer"]["schedule"] for row in rows if "PSODE" in row["method"]} == {
        "literal",
        "centred",
    }
    assert len(rows[-2]["weights"]) == 14
