"""How many threads to use."""

import os

from metafuse.errors import InputError


def thread_count(jobs: int | None) -> int:
    """`jobs`, or by default every core that this process may use."""
    if jobs is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if jobs < 1:
        raise InputError(f"jobs: {jobs!r} is not accepted; give a whole number, at least 1")
    return jobs
