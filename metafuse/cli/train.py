"""`metafuse train`."""

from typing import Any

import click

from metafuse.cli import options
from metafuse.defaults import DEFAULT_DEPTH, DEFAULT_EVALUATIONS, DEFAULT_FOLDS


@click.command(cls=options.WithComponents, kinds=["fusion", "normalizer", "optimizer"])
@click.argument("qrels")
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option("-o", "--output", required=True, metavar="MODEL.json", help="Where the model goes.")
@options.fusion
@options.normalizer
@options.optimizer
@click.option(
    "-m",
    "--measure",
    "measures",
    multiple=True,
    default=["AP"],
    metavar="MEASURE",
    help="The first is optimised; more are reported.  [default: AP]",
)
@click.option(
    "--evaluations",
    type=click.IntRange(1),
    default=DEFAULT_EVALUATIONS,
    show_default=True,
    metavar="N",
    help="Weight vectors that a search may try; auto makes six searches.",
)
@click.option(
    "--folds",
    type=click.IntRange(0),
    metavar="K",
    help=f"Folds of the cross-validation; 0 skips it.  [default: {DEFAULT_FOLDS}]",
)
@click.option("--signed", is_flag=True, help="Let the optimizer find negative weights too.")
@click.option(
    "--depth",
    type=click.IntRange(1),
    default=DEFAULT_DEPTH,
    show_default=True,
    metavar="N",
    help="Documents kept for each topic.",
)
@click.option(
    "--tune", is_flag=True, help="Choose the method's own parameters, such as RRF's k, on the training topics."
)
@click.option(
    "--max-runs", type=click.IntRange(1), metavar="K", help="Use only K of the runs, chosen on the training topics."
)
@options.topic_groups
@options.seed
@options.jobs
@options.as_json
@options.reading
@options.plugin
def train(qrels: str, runs: tuple[str, ...], output: str, measures: tuple[str, ...], **given: Any) -> None:
    """Learn how to fuse runs: report a cross-validated figure, then fit a model on all topics.

    A RUN is a file, a folder of runs, NAME=PATH, or - for standard input.
    """
    from metafuse.cli.display import print_json, progress_bar
    from metafuse.cli.training_output import print_outcome
    from metafuse.data.atomic import check_output
    from metafuse.data.naming import check_not_qrels, name_runs
    from metafuse.data.options import Reading
    from metafuse.fusion.method import Method
    from metafuse.fusion.workflow import judged_pool, validate_and_fit
    from metafuse.measures.spelling import parse_measures

    registry = options.registry_for(given["plugins"])
    parsed = parse_measures(measures, registry)
    settings = {
        key: given[key]
        for key in ("fusion", "normalizer", "optimizer", "evaluations", "signed", "tune", "max_runs", "depth")
    }
    method = Method.of(registry, measure=next(iter(parsed.values())), **settings)
    options.note_unused_normalizer(registry, given["fusion"], given["normalizer"])
    named = name_runs(runs, qrels)
    check_not_qrels(output)
    check_output(output, [qrels, *named.values(), *given["plugins"], *filter(None, [given["topic_groups"]])])
    reading = Reading.of(options.reading_in(given))
    pool = judged_pool(qrels, named, method, reading, given["topic_groups"], given["jobs"])
    with progress_bar("Training") as progress:
        outcome = validate_and_fit(pool, method, parsed, given["folds"], given["seed"], given["jobs"], progress)
    outcome.model.save(output)
    if output == "-":
        return
    if given["as_json"]:
        baselines = {row: each.means for row, each in outcome.baselines.items()}
        print_json(
            {**outcome.model.about, "baselines": baselines, "weights": outcome.model.weights, **outcome.model.summary}
        )
    else:
        print_outcome(outcome, output)
