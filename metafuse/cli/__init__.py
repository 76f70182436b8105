"""The command line. Commands parse, call and draw; each imports what it needs only when it runs."""

import codecs
import gc
import io
import os
import sys
from typing import Any

import click

from metafuse import __version__
from metafuse.cli.evaluate import evaluate
from metafuse.cli.fair import fair
from metafuse.cli.fusion import explain, fuse, train
from metafuse.cli.options import Commands, say
from metafuse.cli.plugins import plugins
from metafuse.cli.study import has_terminal, init, report, run, tui

_PLAIN_MARKS = {"▲": "^", "▼": "v", "†": "!", "█": "#", "…": "..."}


@click.group(
    cls=Commands,
    commands=[evaluate, train, fuse, explain, run, init, report, fair, plugins, tui],
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="metafuse")
@click.pass_context
def cli(context: click.Context) -> None:
    """Learn how to fuse the rankings of several search systems.

    With no command it opens the terminal UI. To see it work, try `metafuse run demo`.
    """
    if context.invoked_subcommand is None and has_terminal():
        context.invoke(tui, plugins=())
    elif context.invoked_subcommand is None:
        click.echo(context.get_help())


def _in_plain_letters(error: Any) -> tuple[str, int]:
    """Stand-ins for the characters that the output's encoding lacks."""
    lacking = error.object[error.start : error.end]
    return "".join(_PLAIN_MARKS.get(each) or ascii(each)[1:-1] for each in lacking), error.end


def main() -> None:
    # The work is spread over threads of our own, with which BLAS's would only compete.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    # Importing numba and SciPy makes many objects and little garbage, so the usual collections only cost time.
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that lacks a letter must not end the command
        codecs.register_error("metafuse", _in_plain_letters)
        sys.stdout.reconfigure(errors="metafuse")
    try:
        cli(prog_name="metafuse")
    except OSError as error:  # files have their own messages, so this is nearly always standard output
        say("error", f"{error.filename or 'standard output'}: {error.strerror or error}")
        os._exit(Commands.BAD_INPUT)  # an ordinary exit would try to write the rest again
    except SystemExit as stop:
        if stop.code == Commands.INTERRUPTED:  # without waiting for threads that may be deep in a plugin
            sys.stdout.flush()
            os._exit(Commands.INTERRUPTED)
        gc.freeze()  # nor is there any need to collect on the way out
        raise
