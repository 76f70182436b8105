"""What `train` tells of its result."""

from collections.abc import Mapping

from metafuse.calls import as_call
from metafuse.cli.display import print_table, print_text
from metafuse.data.topic_groups import describe_groups, group_numbers
from metafuse.errors import counted
from metafuse.fusion.workflow import FUSED, Outcome
from metafuse.measures.base import for_testing
from metafuse.measures.significance import differences, p_value

_BAR = 24


def print_outcome(outcome: Outcome, path: str) -> None:
    about = outcome.model.about
    if outcome.held_out:
        _print_held_out(outcome)
    model = outcome.model
    if choice := model.summary.get("choice"):
        print_text(choice)
    if about.get("tune"):
        tuned = [model.fusion] if model.fusion.own_normalizer() else [model.fusion, model.normalizer]
        print_text(f"Tuned to {' on '.join(as_call(model.registry.spec_of(each)) for each in tuned)}.")
    if model.influence:
        print_weights(model.influence, "Weight" if model.weights else "Influence")
    figures = ", ".join(f"{name} {value:.4f}" for name, value in about["training"].items())
    print_text(f"Training {figures}, on the same {counted(about['topics'], 'topic')} that it learned from.")
    print_text(f"Saved the model to {path}")


def print_weights(weights: Mapping[str, float], title: str) -> None:
    largest = max(map(abs, weights.values())) or 1
    ordered = sorted(weights.items(), key=lambda pair: -pair[1])
    rows = [[run, "█" * round(_BAR * abs(weight) / largest), f"{weight:.4f}"] for run, weight in ordered]
    print_table(["Run", "", title], rows, labels=2)


def _print_held_out(outcome: Outcome) -> None:
    about, fused = outcome.model.about, outcome.held_out[FUSED]
    print_text(f"Held out: {about['folds']}-fold cross-validation over {counted(about['topics'], 'topic')}", "bold")
    if outcome.groups:
        print_text(
            f"There are {describe_groups(outcome.groups)}. Each group stays in one fold, and counts once in the tests."
        )
    rows = [[row, *(f"{value:.4f}" for value in each.means.values())] for row, each in outcome.held_out.items()]
    print_table(["Method", *fused.measures], rows)
    name = about["measure"]
    values = {row: for_testing(fused.measures[name], each.values[name]) for row, each in outcome.held_out.items()}
    for row in outcome.baselines:
        gain = differences({FUSED: values[FUSED]}, values[row], group_numbers(fused.topics, outcome.groups))[FUSED]
        gap = fused.means[name] - outcome.held_out[row].means[name]
        verdict = {"+": "better than", "-": "worse than", "": "not significantly different from"}[gain.mark]
        print_text(
            f"{name} is {verdict} {row}: {gap:+.4f}, topics won/tied/lost {gain.record}, p {p_value(gain.p_t_test)}"
        )
