"""Models, results and scenarios that a release stored still open, and give what they gave then."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import metafuse as mf

RELEASE = Path(__file__).parent / "released" / "0.1.0"
MODELS = ["auto", "linear", "fitted-normalizer", "rank-curve", "distances", "lambdamart"]
STUDIES = ["fusion", "fairness", "functions"]

pytestmark = pytest.mark.filterwarnings("ignore:not in the model")


@pytest.fixture(autouse=True)
def copy_of_release(in_empty_folder):
    shutil.copytree(RELEASE, ".", dirs_exist_ok=True)


def rows_of(folder):
    return json.loads(Path(folder, "results.json").read_text("utf-8"))["rows"]


def lines_of(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_fuses_as_it_did_and_is_saved_whole(name):
    model = mf.Model.load(f"models/{name}.json")
    fused, expected = model.fuse("runs", depth=10), mf.read_run(f"fused/{name}.run")
    assert fused.documents.to_list() == expected.documents.to_list()
    assert fused.values == pytest.approx(expected.values, rel=1e-9)
    model.save("again.json")
    again = json.loads(Path("again.json").read_text())
    assert not again["fusion"].pop("raw_scores", False)  # a parameter that the release did not have
    assert again == json.loads(Path(f"models/{name}.json").read_text())


@pytest.mark.parametrize("name", STUDIES)
def test_results_are_reported_with_the_numbers_that_they_had(name, metafuse):
    def cells(folder):
        table = [line for line in Path(folder, "summary.md").read_text("utf-8").splitlines() if line.startswith("|")]
        return [line.replace("*", "").replace("\\", "").split() for line in table if any(map(str.isdigit, line[-12:]))]

    folder = Path("studies", name)
    metafuse("report", folder)
    # A fall in the difference was shown as a positive gain, and is now shown with its own sign.
    turned = str.maketrans("+-", "-+") if name == "fairness" else {}
    assert cells(folder) == [[each.translate(turned) for each in row] for row in cells(RELEASE / folder)] != []
    assert lines_of(folder / "trials.csv") == lines_of(RELEASE / folder / "trials.csv")


@pytest.mark.parametrize("name", STUDIES)
def test_a_scenario_runs_in_its_old_folder_and_gives_the_same_scores(name, metafuse):
    metafuse("run", f"{name}.toml", "--out", f"studies/{name}")
    rows = rows_of(f"studies/{name}")
    for old in rows_of(RELEASE / "studies" / name):
        [new] = [row for row in rows if row["method"] == old["method"] and row["point"].items() <= old["point"].items()]
        assert new["training"] == pytest.approx(old["training"], rel=1e-6)
        assert (new["held_out"] or {}) == pytest.approx(old["held_out"] or {}, rel=1e-6)
