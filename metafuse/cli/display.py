"""Drawing on the terminal. Users' text always goes in as plain text, never as markup."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from metafuse.errors import printable

_UNLIMITED = 10_000


def print_json(content: Any) -> None:
    """JSON has no infinity or NaN, so they are printed as null."""
    click.echo(json.dumps(json.loads(json.dumps(content), parse_constant=lambda _: None), indent=2))


def print_text(text: str, style: str = "") -> None:
    _console().print(Text(printable(text), style))


def print_table(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    labels: int = 1,
    bold: Iterable[tuple[int, int]] = (),
) -> None:
    """The first `labels` columns hold text and the rest figures. `bold` lists cells as (row, column)."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    stressed = set(bold)
    console = _console()
    for index, title in enumerate(header):
        table.add_column(Text(printable(title)), justify="left" if index < labels else "right", overflow="fold")
    for y, row in enumerate(rows):
        table.add_row(*(Text(printable(cell), "bold" if (y, x) in stressed else "") for x, cell in enumerate(row)))
    with console.capture() as drawn:
        console.print("", table, "")
    click.echo("\n".join(line.rstrip(" ") for line in drawn.get().splitlines()), color=console.is_terminal)


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """A bar on standard error, if that is a terminal. The callback takes the share that is done."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    columns = [TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()]
    columns += [TimeElapsedColumn(), TimeRemainingColumn()]
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(printable(title), total=1)
        yield lambda done: bar.update(task, completed=done)


def _console() -> Console:
    """Output that goes to a file or a pipe is never wrapped."""
    return Console(width=None if sys.stdout.isatty() else _UNLIMITED, highlight=False)
