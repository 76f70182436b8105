"""A study on the terminal: progress while it runs, and its table when it ends."""

import contextlib
import json
import signal
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from metafuse.cli.display import print_table, print_text, progress_bar
from metafuse.cli.outcomes import say
from metafuse.errors import InputError, counted
from metafuse.study import events
from metafuse.study.results import Results
from metafuse.study.runner import Runner
from metafuse.study.summary_table import captions, rank_table, reference_table, summary_table
from metafuse.study.tally import Tally


def follow(runner: Runner, log_path: str | None) -> Results | None:
    """Run the study to its end, or to Ctrl-C. There are no results if that came before the data was read."""
    tally, results, reported = Tally(), None, set()
    with _cancelling(runner), _event_log(log_path) as log, progress_bar(runner.study.title[:40]) as progress:
        for event in runner.events():
            log(event)
            tally.add(event)
            progress(tally.done_share)
            match event:
                case events.Notice():
                    say("warning", event.text)
                case events.StudyStarted() if event.reused:
                    click.echo(f"Reusing {event.reused:,} of {counted(event.trials, 'trial')}.", err=True)
                case events.TrialFailed() if (event.method, event.error) not in reported:
                    reported.add((event.method, event.error))
                    say("error", f"a trial of {event.method} failed: {event.error}")
                case events.StudyFinished():
                    results = event.results
    return results


def print_results(results: Results) -> None:
    print_text(results.title, "bold")
    for line in captions(results):
        print_text(line)
    for table in filter(None, [summary_table(results), rank_table(results), reference_table(results)]):
        print_table(table.header, table.rows, labels=table.labels, bold=table.best)
        print_text("\n".join(table.legend), "dim")
    for verdict in results.expectations:
        print_text(
            f"{'PASS' if verdict.met else 'FAIL'}  {verdict.claim}: {verdict.detail}",
            "green" if verdict.met else "red",
        )


@contextlib.contextmanager
def _cancelling(runner: Runner) -> Iterator[None]:
    """Ctrl-C, or a CI system's SIGTERM, asks the runner to stop, so that it can store what it has."""
    before = {number: signal.signal(number, lambda *_: runner.cancel()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _event_log(path: str | None) -> Iterator[Callable[[events.Event], None]]:
    if path is None:
        yield lambda event: None
        return
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with click.open_file(path, "w", encoding="utf-8") as file:
            yield lambda event: click.echo(json.dumps(events.as_record(event)), file)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None
