"""`metafuse tui`, which bare `metafuse` also opens."""

import os
import sys
from pathlib import Path

import click

from metafuse.cli import options


@click.command()
@click.argument("scenario", required=False)
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder that data paths start from.",
)
@options.jobs
@options.plugin
def tui(scenario: str | None, data: Path | None, jobs: int | None, plugins: tuple[str, ...]) -> None:
    """Pick a scenario, watch it learn and explore the result, in a terminal UI."""
    if not has_terminal():
        raise click.UsageError("the terminal UI needs a terminal; without one, use `metafuse run`")
    from metafuse.registry import Registry
    from metafuse.study.files import find_scenario
    from metafuse.tui.app import MetafuseApp

    app = MetafuseApp(Registry(plugins), find_scenario(scenario) if scenario else None, data, jobs)
    app.run()
    # A cancelled trial may still be deep in a plugin, and must not keep the user waiting.
    sys.stdout.flush()
    os._exit(app.return_code or 0)


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()
