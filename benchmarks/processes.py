"""Timing whole processes."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

METAFUSE = [str(Path(sys.executable).with_name("metafuse"))]
PYTHON = [sys.executable, "-c"]
# A child's peak memory starts from its parent's, so a small launcher process starts the command.
_LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(status, usage.ru_maxrss, time.perf_counter() - start)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: int

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,} MB"


def cost(*command: object, rounds: int = 3, **environment: str) -> Cost:
    """Run the command several times, and return the time and peak memory of the fastest round."""
    found = []
    for _ in range(rounds):
        launch = [*PYTHON, _LAUNCHER, *map(str, command)]
        status, peak, seconds = subprocess.check_output(launch, env=os.environ | environment).split()
        if int(status):
            raise RuntimeError(f"failed: {command}")
        found.append(Cost(float(seconds), int(peak) >> 10))
    return min(found)
