"""Reports, drawn from stored results alone. In each of them, users' text stays text."""

from pathlib import Path

from metafuse.errors import InputError
from metafuse.study.results import Results, results_file
from metafuse.study.store import REPORT_FILES, check_reports, locked, put_reports


def write_reports(results: Results, folder: Path) -> None:
    """Write every report into the folder that holds the results.

    Raises `InputError` if the folder is in use, has newer results, or has a user's own file of a report's name.
    """
    from metafuse.study.reports import html, junit, markup, tidy

    writers = (markup.markdown, markup.latex, tidy.summary, tidy.topics, tidy.trials, junit.junit, html.page)
    check_reports(folder)  # before the lock file is made, so that a refusal leaves nothing behind
    with locked(folder):
        # The terminal UI may show results for hours, and another run may replace them in that time.
        if results_file(folder).is_file() and _identity(Results.load(folder)) != _identity(results):
            raise InputError(f"{results_file(folder)}: holds other results than these; open that file for its reports")
        put_reports(folder, {name: write(results) for name, write in zip(REPORT_FILES, writers, strict=True)})


def _identity(results: Results) -> tuple[object, ...]:
    return results.title, results.expectations, [(trial.get("key"), "training" in trial) for trial in results.trials]
