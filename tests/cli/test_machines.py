"""How the commands cope with their environment: full disks, endless input, other encodings and upgrades."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import metafuse as mf
from metafuse.io import sources
from metafuse.io.formats import binary

pytestmark = pytest.mark.usefixtures("files")
FUSE = ["fuse", "runs", "--fusion", "rrf", "-o"]


def process(*arguments, stdout=subprocess.PIPE, input=None, **variables):
    command = [sys.executable, "-m", "metafuse", *arguments]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, input=input, env=os.environ | variables)


def test_a_read_only_file_is_not_replaced(small, metafuse):
    Path("out").write_text("precious")
    Path("out").chmod(0o444)
    assert "read-only" in metafuse(*FUSE, "out", code=2).stderr
    with pytest.raises(mf.InputError, match="read-only"):
        small[0].save("out")
    assert Path("out").read_text() == "precious"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
@pytest.mark.parametrize("arguments", [[*FUSE, "-"], [*FUSE, "full.parquet"], ["eval", "qrels.txt", "runs"]])
def test_a_full_disk_gives_one_line(arguments):
    Path("full.parquet").symlink_to("/dev/full")
    with Path("/dev/full").open("w") as full:
        ended = process(*arguments, stdout=full)
    [line] = ended.stderr.decode().splitlines()
    assert (ended.returncode, "No space left" in line) == (2, True)


def test_a_tiny_parquet_file_of_very_many_rows_is_refused(monkeypatch):
    monkeypatch.setattr(binary, "ROWS_ALWAYS_ALLOWED", 1000)
    pl.select(qid=pl.repeat("1", 100_000), docno=pl.lit("d"), score=1.0).write_parquet("run.parquet")
    with pytest.raises(mf.InputError, match="100,000 rows in"):
        mf.read_run("run.parquet")


def test_a_pipe_has_a_lower_limit_than_a_file(monkeypatch):
    monkeypatch.setattr(sources, "MAX_PIPED_LINES", 100)
    assert len(mf.read_run("runs/sim1")) == 480
    code = "while True: print('1 Q0 d 1 1 t')"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as endless:
        monkeypatch.setattr(sys, "stdin", endless.stdout)
        with pytest.raises(mf.InputError, match="a pipe may give at most"):
            mf.read_run("-")
        endless.kill()


def test_marks_are_plain_where_the_encoding_lacks_them():
    said = process("eval", "qrels.txt", "runs", PYTHONIOENCODING="cp1252").stdout.decode("cp1252")
    assert "^ better, v worse" in said
    assert "\\u" not in said


def test_threads_follow_the_limit_that_polars_finds():
    code = "from metafuse.defaults import thread_count; print(thread_count(None))"
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"POLARS_MAX_THREADS": "7"}).strip()
        == b"7"
    )


def test_a_long_quoted_cell_is_read():
    Path("run.csv").write_text(f'qid,docno,score,text\n1,a,2,"{"word, " * 50_000}"\n1,b,1,short\n')
    assert mf.read_run("run.csv").to_dict() == {"1": {"a": 2, "b": 1}}


def test_written_json_holds_no_infinity():
    content = {"Infinity": {'"Infinity': float("inf"), "b": -float("inf")}}
    mf.read_run(content).save("run.json")
    assert json.loads(Path("run.json").read_text(), parse_constant=pytest.fail) == content


def test_the_kernel_is_compiled_again_when_its_vector_type_changes():
    shutil.copytree(Path(mf.__file__).parent, "metafuse", ignore=shutil.ignore_patterns("__pycache__"))
    code = "import metafuse as mf; print(mf.Objective('qrels.txt', 'runs')([1, 2, 3, 4]))"
    before = subprocess.check_output([sys.executable, "-c", code])
    [lanes] = Path("metafuse").rglob("lanes.py")
    lanes.write_text(lanes.read_text().replace("builder.fadd", "builder.fsub"))
    assert subprocess.check_output([sys.executable, "-c", code]) != before


def test_trec_output_follows_trec_eval(metafuse):
    def lines(*options):
        return [
            line.split() for line in metafuse("eval", "qrels.txt", "renamed", "--trec", *options).stdout.splitlines()
        ]

    shutil.copy("runs/sim1", "renamed")
    assert lines("-c", "-q", "-m", "num_q") == [["num_q", "all", "12"]]
    assert lines("-m", "runid") == [["runid", "all", "sim1"]]
    assert "infAP" in metafuse("eval", "qrels.txt", "renamed", "--trec", "-m", "all_trec").stderr
    Path("qrels.txt").write_text("1 0 a 1\n1 0 b 2\n")
    Path("renamed").write_text("1 Q0 a 1 2 t\n1 Q0 b 2 1 t\n")
    assert lines("-m", "rbp") == [["rbp", "all", f"{0.1 * (1 / 2 + 0.9):.4f}"]]


def test_a_closed_pipe_is_not_blamed_on_a_plugin(files):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        command = [sys.executable, "-m", "metafuse", "eval", "qrels.txt", "runs"]
        result = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE, text=True, check=False)
    assert (result.returncode, result.stderr) == (1, "")
