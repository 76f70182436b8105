"""`metafuse explain`."""

from typing import TYPE_CHECKING, Any

import click

from metafuse.cli import options
from metafuse.defaults import DEFAULT_FOLDS

if TYPE_CHECKING:
    from metafuse.fusion.explanation import Explanation, RunPart

_TOPICS_SHOWN = 5


@click.command()
@click.argument("model")
@click.argument("qrels")
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option("-m", "--measure", metavar="MEASURE", help="[default: the one that the model was trained for]")
@click.option(
    "--folds",
    type=click.IntRange(0),
    default=DEFAULT_FOLDS,
    show_default=True,
    metavar="K",
    help="For the weights' spread, if the model was trained without folds.",
)
@options.as_json
@options.jobs
@options.topic_groups
@options.reading
@options.plugin
def explain(model: str, qrels: str, runs: tuple[str, ...], **given: Any) -> None:
    """Show what each run adds to a model, and on which topics it gains and loses."""
    import attrs

    from metafuse.cli.display import print_json
    from metafuse.fusion import explanation
    from metafuse.fusion.model import Model

    loaded = Model.load(model, options.registry_for(given["plugins"]))
    settings = {key: given[key] for key in ("measure", "folds", "topic_groups", "jobs")}
    found = explanation.explain(loaded, qrels, runs, **settings, **options.reading_in(given))
    if given["as_json"]:
        print_json(attrs.asdict(found))
    else:
        _print(found)


def _print(found: "Explanation") -> None:
    from metafuse.cli.display import print_table, print_text

    print_text(
        f"{found.measure} {found.fused:.4f} on these topics; it flatters the model if it was trained on them.", "bold"
    )
    if found.choice:
        print_text(found.choice)
    ordered = sorted(found.runs.items(), key=lambda pair: -pair[1].loss_if_dropped)
    print_table(
        ["Run", "Weight", "Across folds", "Alone", "Loss if dropped"], ([run, *_figures(part)] for run, part in ordered)
    )
    print_text(
        "A run's loss is what the figure falls by when it returns nothing and the others keep their weights.", "dim"
    )
    nearest = {run: max(part.overlap.items(), key=lambda pair: pair[1]) for run, part in ordered if part.overlap}
    rows = (
        [run, other, f"{share:.0%}", f"{found.runs[run].only_relevant:,}"] for run, (other, share) in nearest.items()
    )
    print_table(["Run", "Most like", "Overlap in the top 100", "Relevant found by it alone"], rows, labels=2)
    gains = list(found.gains.items())
    ends = [pair for pair in gains[:_TOPICS_SHOWN] if pair[1] > 0] + [
        pair for pair in gains[-_TOPICS_SHOWN:] if pair[1] < 0
    ]
    print_text(f"The topics that gain and lose most against the best single run, {found.best_run}", "bold")
    print_table(["Topic", "Gain"], ([topic, f"{gain:+.4f}"] for topic, gain in ends))


def _figures(part: "RunPart") -> list[str]:
    spread = " to ".join(f"{end:.3f}" for end in part.weight_range or ())
    return [
        "" if part.weight is None else f"{part.weight:.3f}",
        spread,
        f"{part.alone:.4f}",
        f"{part.loss_if_dropped:+.4f}",
    ]
