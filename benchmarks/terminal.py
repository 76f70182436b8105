"""Driving the terminal UI in tmux, on the study.toml of a folder."""

import contextlib
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from processes import METAFUSE, Cost

RESULTS = "results/study/results.json"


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


@contextlib.contextmanager
def opened(folder: Path, data: Path) -> Iterator[Terminal]:
    shutil.rmtree(folder / "results", ignore_errors=True)
    terminal, command = Terminal(folder), shlex.join([*METAFUSE, "tui", "study.toml", "--data", str(data)])
    terminal("new-session", "-d", "-x200", "-y50", "-c", str(folder), f"exec {command}")
    try:
        terminal.seconds_until(" trial", pause=0.05)
        yield terminal
    finally:
        terminal("kill-server")


def watched(folder: Path, data: Path) -> tuple[Cost, list[int]]:
    """Return the cost from the launch until the results are stored, and samples of the megabytes in use."""
    start, memory = time.time(), []
    with opened(folder, data) as terminal:
        process = psutil.Process(int(terminal("display", "-p", "#{pane_pid}")))
        terminal("send-keys", "Enter")
        while not (folder / RESULTS).exists():
            time.sleep(0.1)
            memory.append(process.memory_info().rss >> 20)
        return Cost((folder / RESULTS).stat().st_mtime - start, max(memory)), memory
