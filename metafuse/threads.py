"""How many threads to use."""

from metafuse.parameters import check_whole


def thread_count(jobs: int | None) -> int:
    """`jobs`, or by default every core that this process may use, within a container's CPU quota."""
    if jobs is None:
        import polars

        return polars.thread_pool_size()
    check_whole("jobs", jobs, 1)
    return jobs
