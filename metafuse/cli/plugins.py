"""`metafuse plugins list`, `check` and `new`."""

import itertools
from typing import TYPE_CHECKING

import click

from metafuse.cli import options
from metafuse.cli.outcomes import Commands

if TYPE_CHECKING:
    from metafuse.registry import Component


@click.group()
def plugins() -> None:
    """List, check and start plugins."""


@plugins.command("list")
@click.argument("name", required=False)
@options.as_json
@options.plugin
def list_(name: str | None, as_json: bool, plugins: tuple[str, ...]) -> None:
    """Show every component with its origin and parameters, and any plugin that failed. NAME shows one in full."""
    from metafuse.cli.display import print_json, print_text
    from metafuse.registry import Registry

    registry = Registry(plugins)
    found = (
        registry.find_all(name) if name else [each for group in registry.components.values() for each in group.values()]
    )
    if as_json:
        print_json({"components": [each.described() for each in found], "problems": list(map(str, registry.problems))})
        return
    (_print_in_full if name else _print_in_brief)(found)
    for problem in registry.problems:
        print_text(f"Not usable: {problem}", "red")


def _print_in_full(components: list["Component"]) -> None:
    from metafuse.cli.display import print_table, print_text

    for each in components:
        print_text(f"{each.name}: {each.kind} from {each.plugin.origin} {each.plugin.version}", "bold")
        print_text(each.summary)
        rows = ([one.name, one.shown_default, one.accepted, one.help] for one in each.parameters)
        print_table(["Parameter", "Default", "Accepts", "Meaning"], rows, labels=4)


def _print_in_brief(components: list["Component"]) -> None:
    from metafuse.cli.display import print_table

    def row(each: "Component") -> list[str]:
        defaults = ", ".join(f"{one.name}={one.shown_default}" for one in each.parameters)
        return [each.name, f"{each.plugin.origin} {each.plugin.version}", defaults]

    for kind, group in itertools.groupby(components, lambda each: each.kind):
        print_table([kind.title(), "From", "Parameters"], map(row, group), labels=3)


@plugins.command()
@click.argument("name")
@options.plugin
def check(name: str, plugins: tuple[str, ...]) -> None:
    """Check that a component keeps its contract. NAME may give parameters, as in 'de(population=10)'."""
    from metafuse.cli.display import print_text
    from metafuse.testing import kit

    registry = options.registry_for(plugins)
    reports = [kit.check(name, kind, registry) for kind in kit.kinds_of(name, registry)]
    for report in reports:
        print_text(f"The {report.kind} {report.name}", "bold")
        for each in report.findings:
            print_text(
                f"FAIL  {each.check}: {each.problem}" if each.problem else f"pass  {each.check}",
                "red" if each.problem else "",
            )
        if report.advice:
            print_text(f"Advice: {report.advice}")
    click.get_current_context().exit(0 if all(report.passed for report in reports) else Commands.FAILED)


@plugins.command()
@click.argument("name")
def new(name: str) -> None:
    """Write a small installable package with a working optimizer, in a new folder called NAME."""
    from metafuse.cli.scaffold import write_package

    write_package(name, options.registry_for(()))
    click.echo(f"Wrote {name}/. Edit its optimizer, and then:\n")
    click.echo(f"  pip install -e ./{name}\n  metafuse plugins check {name}\n  metafuse run optimizer-shootout")
