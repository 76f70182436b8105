import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("files")


def test_train_fuse_and_eval_agree(metafuse):
    trained = json.loads(
        metafuse(
            "train", "qrels.txt", "runs", "-o", "m.json", "--optimizer", "ga", "--evaluations", 100, "--json"
        ).stdout
    )
    metafuse("fuse", "runs", "--model", "m.json", "-o", "fused.gz")
    evaluated = json.loads(metafuse("eval", "qrels.txt", "fused.gz", "-m", "AP", "--json").stdout)
    assert evaluated == {"topics": 12, "runs": {"fused": trained["training"]}}
    assert (trained["evaluations"], trained["folds"], list(trained["held_out"])) == (100, 5, ["AP"])


def test_train_leads_with_the_held_out_score(metafuse):
    said = metafuse("train", "qrels.txt", "runs", "-o", "m.json", "--fusion", "regression").stdout
    assert said.index("Held out") < said.index("Best single run") < said.index("Training AP")


def test_bad_input_touches_no_output(metafuse):
    Path("out").write_text("precious")
    Path("runs/broken").write_text("1 Q0 a 1 1 t\n1 Q0 b\n")
    for command in (["train", "qrels.txt"], ["fuse", "--fusion", "rrf"]):
        assert "broken, line 2" in metafuse(*command, "runs", "-o", "out", code=2).stderr
        assert "absent: No such file" in metafuse(*command, "absent", "-o", "out", code=2).stderr
    assert Path("out").read_text() == "precious"
    assert (
        "skipped 1 bad line" in metafuse("fuse", "runs", "--fusion", "rrf", "-o", "out", "--on-bad-line", "skip").stderr
    )


def test_an_input_is_never_overwritten(metafuse):
    assert "also an input" in metafuse("fuse", "runs", "--fusion", "rrf", "-o", "runs/sim1", code=2).stderr


def test_a_method_that_learns_cannot_fuse_without_a_model(metafuse):
    assert "metafuse train" in metafuse("fuse", "runs", "--fusion", "linear", "-o", "out", code=2).stderr


def test_names_are_shown_as_typed(metafuse):
    said = metafuse("eval", "qrels.txt", "[bold]a :smile: [/x]=runs/sim1", "b\x1b[2J=runs/sim2").stdout
    assert "[bold]a :smile: [/x]" in said
    assert "b\\x1b[2J" in said
    assert "Holm-corrected" in said


def test_trec_layout(metafuse):
    lines = metafuse("eval", "qrels.txt", "runs/sim1", "--trec", "-q", "-m", "P@5").stdout.splitlines()
    assert [line.split("\t")[:2] for line in (lines[0], lines[-1])] == [
        ["P_5".ljust(22), "1"],
        ["P_5".ljust(22), "all"],
    ]


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "polars", "rich"}),
        (["eval", "qrels.txt", "runs"], {"numba", "textual", "matplotlib"}),
        (["fuse", "runs", "--fusion", "combsum", "-o", "out"], {"numba", "textual", "scipy"}),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, unwanted):
    log = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "metafuse", *arguments], capture_output=True, text=True, check=True
    )
    assert not unwanted & {line.split("|")[-1].strip() for line in log.stderr.splitlines()}
