"""What a study may write, replace and fetch, and what it must leave alone."""

import hashlib
import http.server
import json
import ntpath
import os
import threading
import time
import tomllib
from pathlib import Path

import pytest

from metafuse.errors import InputError
from metafuse.study.locations import locate_one
from metafuse.study.scenario import Location
from scenarios import stored, write_scenario

pytestmark = pytest.mark.usefixtures("files")


def contents(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def refusal(metafuse, *arguments):
    """The message of a command that must be refused with nothing touched."""
    before = contents()
    said = metafuse(*arguments, code=2).stderr
    assert contents() == before
    return said


def test_results_of_a_newer_format_are_kept_and_damaged_ones_rebuilt(metafuse):
    metafuse("run", write_scenario())
    Path("results/small/results.json").write_text(json.dumps(stored() | {"version": 99}))
    assert "upgrade metafuse" in refusal(metafuse, "run", "small.toml", "--set", "seed=2")
    Path("results/small/results.json").write_text('{"half')
    metafuse("run", "small.toml")
    assert stored()["status"] == "finished"


def test_paths_on_another_drive_are_kept_absolute(metafuse, monkeypatch):
    monkeypatch.setattr(os.path, "relpath", lambda path, start: ntpath.relpath(f"C:{path}", f"D:{start}"))
    metafuse("init", "qrels.txt", "runs")
    assert tomllib.loads(Path("study.toml").read_text())["data"]["qrels"] == Path("qrels.txt").resolve().as_posix()
    metafuse("run", write_scenario())
    assert Path(stored()["data_folder"]) == Path.cwd()
    assert "Reusing 6 of 6" in metafuse("run", "small.toml").stderr


@pytest.mark.parametrize(
    ("answers", "error"),
    [
        ([(503, b""), (200, b"wh"), (200, b"whole")], None),
        ([(503, b"")] * 4, "503"),
        ([(404, b"")], "404"),
        ([(200, b"other")], "does not match"),
    ],
)
def test_a_download_is_retried_only_if_the_fault_may_pass(monkeypatch, answers, error):
    left = list(answers)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = left.pop(0) if left else (410, b"")
            self.send_response(status)
            self.send_header("Content-Length", "5")
            self.end_headers()
            self.wfile.write(body)

    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        location = Location(url=f"http://127.0.0.1:{server.server_port}/a", sha256=hashlib.sha256(b"whole").hexdigest())
        try:
            if error:
                with pytest.raises(InputError, match=f"/a: .*{error}"):
                    locate_one(location, Path())
            else:
                assert locate_one(location, Path()).read_bytes() == b"whole"
        finally:
            server.shutdown()
    assert not left
