"""Putting a row of stored results to use: its method is fitted on all the data, and saved."""

from pathlib import Path

from metafuse.parameters import build
from metafuse.registry import Registry
from metafuse.study.results import Results, Row
from metafuse.study.scenario import Scenario
from metafuse.study.subjects import subject_class
from metafuse.study.trial import Variant
from metafuse.threads import thread_count


def export(results: Results, folder: Path, row: Row, path: Path, registry: Registry, jobs: int | None) -> str:
    """Returns what was written, in words."""
    data = (folder.resolve() / results.data_folder).resolve()
    subject = subject_class(results.scenario)(build(Scenario, results.scenario), data, registry)
    return subject.export(Variant(row.method, row.point, row.settings), path, thread_count(jobs))
