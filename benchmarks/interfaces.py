"""One job through each interface, on simulated runs: one search for linear weights."""

import contextlib
import tempfile
from pathlib import Path

import metafuse as mf
from harness import SHAPES, SMALL, print_table, save_set
from processes import METAFUSE, PYTHON, cost
from terminal import watched

SCRIPT = 'import metafuse as mf; mf.train("qrels", "runs", fusion="linear").save("model.json")'
SCENARIO = """
data = { qrels = "qrels", runs = ["runs/*"] }
protocol.folds = 0
best_member = false
methods.linear.fusion = "linear"
"""


def main(data: Path) -> None:
    header = ["Shape", "Lines", "`mf.train`", "`train`", "`run`", "Terminal UI"]
    print_table(header, (_row(*each) for each in {"small": SMALL, **SHAPES}.items()))


def _row(name: str, shape: dict[str, float]) -> list[object]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        qrels, runs = mf.simulate(**shape)
        save_set(qrels, runs)
        Path("study.toml").write_text(SCENARIO)
        commands = [
            [*PYTHON, SCRIPT],
            [*METAFUSE, "train", "qrels", "runs", "--fusion=linear", "--folds=0", "-o", "model.json"],
            [*METAFUSE, "run", "study.toml"],
        ]
        costs = [cost(*command, rounds=1) for command in commands]
        return [name, f"{sum(map(len, runs)):,}", *costs, watched(Path(folder), Path(folder))[0]]
