"""The terminal UI in tmux at 200x50, against the same study headless."""

import contextlib
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from harness import print_table

METHODS = "".join(f'[methods.{name}]\noptimizer = "{name}"\n' for name in ["de", "pso", "aespso", "ga", "pso-de"])
STUDIES = {
    "robust04, 36 trials": 'data = { qrels = "qrels.txt*", runs = ["runs/*"] }\nprotocol = { folds = 2, seeds = 3 }\n',
    "simulated, 3,000 trials": "data.simulate = { topics = 20, runs = 4, depth = 100 }\n"
    "protocol = { folds = 2, seeds = 250 }\ndefaults.evaluations = 300\n",
}
COMMAND = [sys.executable, "-m", "metafuse"]


class Terminal:
    def __init__(self, folder: Path) -> None:
        self._tmux = ["tmux", "-S", str(folder / "socket")]

    def __call__(self, *arguments: str) -> str:
        return subprocess.run([*self._tmux, *arguments], capture_output=True, text=True).stdout

    def seconds_until(self, text: str, *keys: str, gone: bool = False, pause: float = 0.004) -> float:
        start = time.perf_counter()
        if keys:
            self("send-keys", *keys)
        while (text in self("capture-pane", "-p")) == gone:
            if time.perf_counter() > start + 900:
                raise TimeoutError(text)
            time.sleep(pause)
        return time.perf_counter() - start


def main(data: Path) -> None:
    header = [
        "Study",
        "Headless",
        "In the UI",
        "Ratio",
        "Key, median",
        "Key, worst",
        "Cancel",
        "Quit",
        "Memory at 1/4 and 3/4",
    ]
    print_table(header, (_row(name, text, data / "robust04") for name, text in STUDIES.items()))


@contextlib.contextmanager
def _opened(folder: Path, data: Path) -> Iterator[Terminal]:
    shutil.rmtree(folder / "results", ignore_errors=True)
    terminal, command = Terminal(folder), shlex.join([*COMMAND, "tui", "study.toml", "--data", str(data)])
    terminal("new-session", "-d", "-x200", "-y50", "-c", str(folder), f"exec {command}")
    try:
        terminal.seconds_until("trials")
        yield terminal
    finally:
        terminal("kill-server")


def _row(name: str, text: str, data: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "study.toml").write_text(text + METHODS)
        # Headless time runs from the launch to the stored results; the reports are extra there.
        start = time.time()
        subprocess.run([*COMMAND, "run", "study.toml", "--data", data], cwd=folder, capture_output=True, check=True)
        headless = (folder / "results/study/results.json").stat().st_mtime - start
        start = time.time()
        with _opened(folder, data) as terminal:
            process = psutil.Process(int(terminal("display", "-p", "#{pane_pid}")))
            terminal.seconds_until("evaluations/s", "Enter", pause=0.2)
            memory = []
            while not (folder / "results/study/results.json").exists():
                memory.append(process.memory_info().rss >> 20)
                time.sleep(0.2)
            shown = (folder / "results/study/results.json").stat().st_mtime - start
        with _opened(folder, data) as terminal:
            terminal.seconds_until("evaluations/s", "Enter")
            time.sleep(3)
            keys = [terminal.seconds_until("Quit?", key, gone=key == "n") for key in "qn" * 10]
            time.sleep(headless / 3)
            cancel = terminal.seconds_until("stopped early", "c")
            terminal.seconds_until("Shipped", "Escape")
            terminal.seconds_until("evaluations/s", "Enter")
            terminal.seconds_until("Quit?", "q")
            leave = terminal.seconds_until("metafuse", "y", gone=True)
    seconds = [f"{each:.2f} s" for each in (statistics.median(keys), max(keys), cancel, leave)]
    sizes = f"{memory[len(memory) // 4]} and {memory[len(memory) * 3 // 4]} MB"
    return [name, f"{headless:.1f} s", f"{shown:.1f} s", f"{shown / headless:.2f}", *seconds, sizes]
