"""The three forms of `eval`'s output."""

from collections.abc import Mapping
from typing import Any

import attrs
import click

from metafuse.cli.display import print_json, print_table, print_text
from metafuse.errors import counted, printable
from metafuse.measures.comparison import Comparison
from metafuse.measures.evaluation import Evaluation
from metafuse.measures.significance import ALPHA, Difference, p_value


def print_as_json(evaluations: Mapping[str, Evaluation], comparison: Comparison, *, per_topic: bool) -> None:
    content: dict[str, Any] = {
        "topics": len(evaluations[comparison.baseline].topics),
        "runs": comparison.means,
    }
    if per_topic:
        content["per_topic"] = {run: each.by_topic for run, each in evaluations.items()}
    if comparison.differences:
        content |= {key: attrs.asdict(comparison)[key] for key in ("baseline", "differences")}
    print_json(content)


def print_trec(
    tag: str, evaluation: Evaluation, names: Mapping[str, str], heading: list[str], *, per_topic: bool
) -> None:
    """`names` gives trec_eval's name for each measure to print, and `heading` may hold `runid` and `num_q`."""
    lines = []
    for topic, values in evaluation.by_topic.items() if per_topic else ():
        lines += [(theirs, topic, _figure(ours, values[ours])) for ours, theirs in names.items() if theirs != "gm_map"]
    facts, means = {"runid": tag, "num_q": str(len(evaluation.topics))}, evaluation.means
    lines += [(name, "all", facts[name]) for name in heading]
    lines += [(theirs, "all", _figure(ours, means[ours])) for ours, theirs in names.items()]
    click.echo("\n".join(f"{name:<22}\t{printable(topic)}\t{printable(value)}" for name, topic, value in lines))


def print_tables(evaluations: Mapping[str, Evaluation], comparison: Comparison, *, per_topic: bool) -> None:
    first = evaluations[comparison.baseline]
    if per_topic:
        rows = [
            [run, topic, *(_figure(*pair) for pair in values.items())]
            for run, evaluation in evaluations.items()
            for topic, values in evaluation.by_topic.items()
        ]
        print_table(["Run", "Topic", *first.measures], rows, labels=2)

    def cell(run: str, name: str) -> str:
        difference = comparison.differences.get(run, {}).get(name)
        mark = {"+": "▲ ", "-": "▼ ", "": ""}[difference.mark if difference else ""]
        return mark + _figure(name, comparison.means[run][name])

    print_text(f"Means over {counted(len(first.topics), 'topic')}", "bold")
    print_table(
        ["Run", *first.measures],
        ([run, *(cell(run, name) for name in first.measures)] for run in evaluations),
    )
    if not comparison.differences:
        return
    for name in first.measures:
        scale = " (differences of logarithms)" if name.startswith("GMAP") else ""
        print_text(f"{name} against the baseline, {comparison.baseline}{scale}", "bold")
        rows = [[run, *_difference_cells(each[name])] for run, each in comparison.differences.items()]
        print_table(["Run", "Gain", "95% interval", "W/T/L", "p (t)", "p (rand.)"], rows)
    print_text(
        f"▲ better, ▼ worse than the baseline, with p (t) below {ALPHA}. No mark: chance could explain the gain.\n"
        "W/T/L: topics won, tied and lost. The interval is for the mean gain, and is not corrected.\n"
        "p: how often chance alone would give a gain this large, by a paired t-test and by a randomisation test;\n"
        f"both are two-sided and Holm-corrected for {counted(len(comparison.differences), 'comparison')} a measure.",
        "dim",
    )


def _difference_cells(each: Difference) -> list[str]:
    return [
        f"{each.mean:+.4f}",
        each.interval,
        each.record,
        p_value(each.p_t_test),
        p_value(each.p_randomisation),
    ]


def _figure(measure: str, value: float) -> str:
    return f"{value:.0f}" if measure.startswith("Num") else f"{value:.4f}"
