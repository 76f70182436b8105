"""Running a study to its end without a screen, and writing its reports."""

from collections.abc import Iterable
from pathlib import Path

from metafuse.components.registry import Registry, registry_with
from metafuse.errors import Cancelled, InputError, warn
from metafuse.io.sources import PathLike
from metafuse.reports import text
from metafuse.reports.study_tables import tidy_summary, tidy_topics, tidy_trials
from metafuse.study.results import Results, results_file
from metafuse.study.run.runner import Runner
from metafuse.study.run.store import REPORT_FILES, check_reports, locked, put_reports
from metafuse.study.study import Study


def run_study(
    scenario: PathLike,
    out: PathLike | None = None,
    *,
    data: PathLike | None = None,
    overrides: Iterable[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    registry: Registry | None = None,
) -> Results:
    """Run a scenario as `metafuse run` does, and write its results and reports."""
    study = Study.open(scenario, registry or registry_with(), overrides, data)
    runner = Runner(study, out, jobs=jobs, scheduler=scheduler)
    with locked(runner.out):
        results = runner.run()
        if results is None:
            raise Cancelled("the study was cancelled")
        write_reports(results, runner.out)
    warn(results.data.notes)
    return results


def write_reports(results: Results, folder: Path) -> None:
    """Write every report into the folder that holds the results.

    Raises `InputError` if the folder is in use, has newer results, or has a user's own file of a report's name.
    """
    from metafuse.reports import html  # matplotlib is slow to import

    check_reports(folder)  # before the lock file is made, so that a refusal leaves nothing behind
    with locked(folder):
        # The terminal UI may show results for hours, and another run may replace them in that time.
        if results_file(folder).is_file() and _identity(Results.load(folder)) != _identity(results):
            raise InputError(f"{results_file(folder)}: holds other results than these; open that file for its reports")
        tables = (text.as_csv(table(results)) for table in (tidy_summary, tidy_topics, tidy_trials))
        reports = text.markdown(results), text.latex(results), *tables, text.junit(results), html.page(results)
        put_reports(folder, dict(zip(REPORT_FILES, reports, strict=True)))


def _identity(results: Results) -> tuple[object, ...]:
    return results.title, results.expectations, [(trial.get("key"), "training" in trial) for trial in results.trials]
