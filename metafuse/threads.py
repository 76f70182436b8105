"""How many threads to use."""

import os

from metafuse.parameters import check_whole


def thread_count(jobs: int | None) -> int:
    """`jobs`, or by default every core that this process may use."""
    if jobs is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    check_whole("jobs", jobs, 1)
    return jobs
