"""Options that several commands share."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click

from metafuse.cli.outcomes import say
from metafuse.defaults import DEFAULT_NORMALIZER

if TYPE_CHECKING:
    from metafuse.data.options import ReadingOptions
    from metafuse.registry import Kind, Registry

Command = TypeVar("Command", bound=Callable[..., Any])

plugin = click.option("--plugin", "plugins", multiple=True, metavar="FILE", help="Load a plugin from a Python file.")
_READING = {
    "distances": click.option(
        "--distances",
        multiple=True,
        metavar="NAME",
        help="In this run, a lower score is better. NAME may hold * and ?, here and in the next two options.",
    ),
    "by_rank": click.option("--by-rank", multiple=True, metavar="NAME", help="Order this run by its rank column."),
    "as_is": click.option(
        "--as-is", multiple=True, metavar="NAME", help="Take this run by its scores, whatever looks wrong with it."
    ),
    "column": click.option(
        "--column",
        multiple=True,
        metavar="ROLE=NAME",
        help="The column of a table that holds the topic, document, score, rank or label.",
    ),
    "on_bad_line": click.option(
        "--on-bad-line",
        type=click.Choice(["error", "skip"]),
        default="error",
        show_default=True,
        help="Refuse a file that has a bad line, or drop such lines and count them.",
    ),
}
topic_groups = click.option(
    "--topic-groups",
    metavar="FILE|none",
    help="Lines of a topic and its group, which stays in one fold.  "
    "[default: topics with nearly the same relevant documents form a group]",
)
jobs = click.option("--jobs", "-j", type=click.IntRange(1, 4096), metavar="N", help="Threads.  [default: all cores]")
seed = click.option("--seed", type=click.IntRange(0), default=0, show_default=True, metavar="N", help="Random seed.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
fusion = click.option(
    "--fusion", metavar="NAME", help="The fusion method. In train, auto unless a normalizer or an optimizer is named."
)
normalizer = click.option(
    "--normalizer", metavar="NAME", help=f"How scores are made comparable.  [default: {DEFAULT_NORMALIZER}]"
)
optimizer = click.option("--optimizer", metavar="NAME", help="The optimizer that searches.")


def reading(command: Command) -> Command:
    """Add the options that say how runs and qrels are read."""
    for option in reversed(_READING.values()):
        command = option(command)
    return command


def reading_in(given: dict[str, Any]) -> "ReadingOptions":
    return cast("ReadingOptions", {key: given[key] for key in _READING})


def note_unused_normalizer(registry: "Registry", fusion: str | None, normalizer: str | None) -> None:
    if fusion and normalizer and registry.create("fusion", fusion).own_normalizer():
        say("warning", f"{fusion} has a normalizer of its own, so --normalizer has no effect")


def registry_for(plugins: Sequence[str]) -> "Registry":
    """The installed plugins and these files. A named file that cannot be used is an error; others only warn."""
    from metafuse.discovery import LooseFile
    from metafuse.errors import InputError
    from metafuse.registry import registry_with

    registry = registry_with(tuple(map(LooseFile.read, plugins)))
    for problem in registry.problems:
        if problem.plugin.origin in plugins:
            raise InputError(str(problem))
        say("warning", problem)
    return registry


class WithComponents(click.Command):
    """A command whose help ends with the installed components of some kinds."""

    def __init__(self, *args: object, kinds: Sequence["Kind"], **options: object) -> None:
        super().__init__(*args, **options)  # type: ignore[arg-type]
        self._kinds = kinds

    def format_epilog(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        from metafuse.registry import registry_with

        with formatter.section("Names"):
            formatter.write_dl([(kind, ", ".join(registry_with().components[kind])) for kind in self._kinds])
        formatter.write_paragraph()
        formatter.write_text("Give parameters as 'NAME(key=value, ...)'. `metafuse plugins list` shows them all.")
