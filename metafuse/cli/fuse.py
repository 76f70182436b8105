"""`metafuse fuse`."""

from typing import Any

import click

from metafuse.cli import options
from metafuse.defaults import DEFAULT_DEPTH


@click.command(cls=options.WithComponents, kinds=["fusion", "normalizer"])
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="OUT",
    help="The fused run: TREC text, .json or .parquet; - for standard output.",
)
@click.option("--model", metavar="MODEL.json", help="A model from `metafuse train`. It finds its runs by name.")
@options.fusion
@options.normalizer
@click.option(
    "--depth",
    type=click.IntRange(1),
    metavar="N",
    help=f"Documents kept for each topic.  [default: {DEFAULT_DEPTH}, or the model's]",
)
@click.option("--tag", default="metafuse", show_default=True, help="The run tag of a TREC file.")
@options.reading
@options.jobs
@options.plugin
def fuse(runs: tuple[str, ...], output: str, model: str | None, fusion: str | None, **given: Any) -> None:
    """Fuse runs into one, with a trained model or by a method that needs no judgments.

    A RUN is a file, a folder of runs, NAME=PATH, or - for standard input.
    """
    from metafuse.data.atomic import check_output
    from metafuse.data.naming import check_not_qrels, name_runs
    from metafuse.fusion import workflow
    from metafuse.fusion.model import Model

    if bool(model) == bool(fusion) or (model and given["normalizer"]):
        raise click.UsageError("give either --model MODEL.json, or --fusion NAME and perhaps --normalizer NAME")
    registry, named = options.registry_for(given["plugins"]), name_runs(runs)
    options.note_unused_normalizer(registry, fusion, given["normalizer"])
    check_not_qrels(output)
    check_output(output, [*named.values(), *given["plugins"], *filter(None, [model])])
    settings: dict[str, Any] = {"name": given["tag"], "jobs": given["jobs"], **options.reading_in(given)}
    if model:
        fused = Model.load(model, registry).fuse(named, depth=given["depth"], **settings)
    else:
        depth = given["depth"] or DEFAULT_DEPTH
        fused = workflow.fuse(named, fusion, given["normalizer"], depth=depth, registry=registry, **settings)
    fused.save(output)
