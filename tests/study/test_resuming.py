import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from metafuse.study.run import fingerprints
from scenarios import figures, stored, write_scenario

pytestmark = pytest.mark.usefixtures("files")

GUESS = '[methods.Guess]\noptimizer = {{ name = "guess", {} }}\nevaluations = {}\n'


def computed(metafuse, *options, code=0):
    """Run the scenario, and return the methods of the trials that were computed and not reused."""
    said = metafuse("run", "small.toml", "--plugin", "guess.py", "--events", "-", *options, code=code).stdout
    return sorted(event["method"] for event in map(json.loads, said.splitlines()) if event["event"] == "trial_started")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def finished_trials(folder="results/small"):
    return len(list(Path(folder, "trials").glob("*.json")))


def test_only_what_an_edit_touches_runs_again(metafuse):
    write_scenario(GUESS.format("pause = 0", 20))
    assert len(computed(metafuse)) == 8
    before = figures()
    assert computed(metafuse, "--jobs", 1, "--set", "title=Renamed") == []
    assert figures() == before
    assert computed(metafuse, "--set", "methods.DE.evaluations=70") == ["DE"] * 2
    assert computed(metafuse, "--set", "seed=2") == ["DE"] * 2 + ["Guess"] * 2
    Path("guess.py").write_text(Path("guess.py").read_text().replace("sample(10", "sample(5"))
    assert computed(metafuse) == ["Guess"] * 2
    next(Path("results/small/trials").glob(stored()["trials"][0]["key"] + "*")).write_text('{"half')
    assert computed(metafuse) == ["CombSUM"]
    Path("runs/sim1").write_text(Path("runs/sim1").read_text() + "1 Q0 new 0 99999 t\n")
    assert len(computed(metafuse)) == 8


def test_a_helper_that_a_plugin_imports_late_counts_as_its_code(monkeypatch):
    write_scenario(GUESS.format("pause = 0", 20))
    Path("guess.py").write_text(Path("guess.py").read_text().replace("if self.fail:", "import aid\n        if aid.X:"))
    monkeypatch.setenv("PYTHONPATH", ".")
    command = [sys.executable, "-B", "-m", "metafuse", "run", "small.toml", "--plugin", "guess.py"]
    for value in (0, 1):
        Path("aid.py").write_text(f"X = {value}")
        assert subprocess.run(command, capture_output=True).returncode == value


def test_another_scenarios_folder_is_refused(metafuse):
    metafuse("run", write_scenario(), "--out", "out")
    before = Path("out/results.json").read_bytes()
    Path("elsewhere").mkdir()
    for name in ("other.toml", "elsewhere/small.toml"):
        other = write_scenario("[methods.RRF]\nfusion = 'rrf'\n", name)
        assert "another scenario" in metafuse("run", other, "--data", ".", "--out", "out", code=2).stderr
    assert Path("out/results.json").read_bytes() == before


def test_a_failing_trial_is_reported_and_the_others_finish(metafuse):
    said = metafuse("run", write_scenario(GUESS.format("fail = true", 20)), "--plugin", "guess.py", code=1)
    assert "the optimizer 'guess' raised RuntimeError: out of [luck]" in said.stderr
    assert [row["finished"] for row in stored()["rows"]] == [2, 2, 0, 2]
    assert computed(metafuse, code=1) == ["Guess"] * 2


def test_a_full_disk_loses_nothing(metafuse, monkeypatch):
    metafuse("run", write_scenario(), "--out", "whole")

    def sync(descriptor):
        if finished_trials() >= 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync)
        assert "No space left" in metafuse("run", "small.toml", code=2).stderr
    assert len(computed(metafuse)) == 3
    assert figures() == figures("whole")


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_study_resumes_to_the_same_scores(metafuse, number, code):
    write_scenario(GUESS.format('wait_for = "go"', 3000))
    command = [sys.executable, "-m", "metafuse", "run", "small.toml", "--plugin", "guess.py", "--jobs", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        wait_until(lambda: finished_trials() == 2)
        process.send_signal(number)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == code
    Path("go").touch()
    assert len(computed(metafuse)) == 6
    computed(metafuse, "--out", "whole")
    assert figures() == figures("whole")


@pytest.mark.parametrize("folder", ["other/site-packages", "debian/dist-packages", "target"])
def test_libraries_outside_this_environment_are_not_parsed_as_a_plugins_code(metafuse, monkeypatch, folder):
    library = f"library_in_{Path(folder).parts[0]}"
    Path(folder, library).mkdir(parents=True)
    Path(folder, library, "__init__.py").write_text("# a large library")
    if folder == "target":
        Path(folder, "library-1.dist-info").mkdir()
        Path(folder, "library-1.dist-info/RECORD").write_text(f"{library}/__init__.py,,\n")
    monkeypatch.syspath_prepend(folder)
    write_scenario(GUESS.format("pause = 0", 20) + "[sweep]\nevaluations = [20, 30]\n")
    Path("guess.py").write_text(f"import {library}\n" + Path("guess.py").read_text())
    parsed, imported_by = [], fingerprints._imported_by
    monkeypatch.setattr(fingerprints, "_imported_by", lambda source: parsed.append(source) or imported_by(source))
    metafuse("run", "small.toml", "--plugin", "guess.py")
    assert list(filter(None, parsed)) == [Path("guess.py").read_bytes()]


def test_a_folder_in_use_is_refused_until_its_run_is_killed(metafuse):
    metafuse("run", write_scenario())
    write_scenario(GUESS.format('wait_for = "go"', 3000))
    arguments = ["run", "small.toml", "--plugin", "guess.py", "--events", "log"]
    with subprocess.Popen([sys.executable, "-m", "metafuse", *arguments]) as process:
        try:
            wait_until(lambda: Path("log").exists() and "trial_started" in Path("log").read_text())
            for second in (["run", "small.toml", "--plugin", "guess.py", "--set", "methods.Guess="], arguments):
                assert "another metafuse command" in metafuse(*second, code=2).stderr
            assert "another metafuse command" in metafuse("report", "results/small", code=2).stderr
            assert '"study_started"' in Path("log").read_text().partition("\n")[0]
        finally:
            process.kill()
    Path("go").touch()
    assert computed(metafuse) == ["Guess"] * 2
