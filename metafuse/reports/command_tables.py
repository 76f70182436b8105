"""The output of the `eval`, `train`, `explain` and `fair eval` commands."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from metafuse.components.specs import format_spec
from metafuse.errors import counted, printable
from metafuse.measures.comparison import ALPHA, Comparison, p_value
from metafuse.measures.evaluation import Evaluation
from metafuse.reports.table import Cell, Column, Note, Section, Table

if TYPE_CHECKING:  # each command loads only what it needs
    from metafuse.fairness.exposure import FairEvaluation
    from metafuse.fusion.cross_validation import Validation
    from metafuse.fusion.explanation import Explanation

_BAR_WIDTH, _TOPICS_SHOWN = 24, 5
_SCORE, _GAIN = "{:.4f}".format, "{:+.4f}".format
_VERDICTS = {
    "better": "is better than",
    "worse": "is worse than",
    "unclear": "is not significantly different from",
    "too few": "differs on too few topics to be compared with",
}
_EXPOSURE_MEASURES = {
    "difference": "squared distance from the target exposure; lower is fairer",
    "delta": "the mean of its root",
    "disparity": "sum of squared exposures; lower is more even",
    "relevance": "exposure times target; higher is better",
    "utility": "probability that a user is satisfied; higher is better",
}


def evaluation_sections(
    evaluations: Mapping[str, Evaluation],
    comparison: Comparison,
    *,
    per_topic: bool,
    noun: tuple[str, str] = ("topic", "topics"),
) -> Iterator[Section]:
    first = evaluations[comparison.baseline]
    scores = [Column(name, _format_of(name)) for name in first.measures]
    if per_topic:
        rows = [
            [run, topic, *values.values()]
            for run, each in evaluations.items()
            for topic, values in each.by_topic.items()
        ]
        yield Table([Column("Run"), Column(noun[0].title()), *scores], rows)

    def mean(run: str, name: str) -> Cell:
        difference = comparison.differences.get(run, {}).get(name)
        mark = difference.mark(first.measures[name]) if difference else ""
        return Cell(comparison.means[run][name], {"+": "▲", "-": "▼", "": ""}[mark])

    yield Note(f"Means over {counted(len(first.topics), *noun)}", "bold")
    yield Table([Column("Run"), *scores], [[run, *(mean(run, name) for name in first.measures)] for run in evaluations])
    if not comparison.differences:
        return
    columns = [
        Column("95% interval", str),
        Column("W/T/L", str),
        Column("p (t)", p_value),
        Column("p (rand.)", p_value),
    ]
    for name, measure in first.measures.items():
        scale = " (differences of logarithms)" if name.startswith("GMAP") else ""
        yield Note(
            f"{name} against the baseline, {comparison.baseline}{scale}{'; lower is better' * measure.lower_is_better}",
            "bold",
        )
        change = Column("Change" if measure.lower_is_better else "Gain", _GAIN)
        found = {run: each[name] for run, each in comparison.differences.items()}
        yield Table(
            [Column("Run"), change, *columns],
            [[run, d.mean, d.interval, d.record, d.p_t_test, d.p_randomisation] for run, d in found.items()],
        )
    yield Note(
        f"▲ better, ▼ worse than the baseline, with p (t) below {ALPHA}. No mark: the change is not significant.\n"
        f"W/T/L: {noun[1]} won, tied and lost. The interval is for the mean change, and is not Holm-corrected.\n"
        "p: the probability of so large a change between equal runs, by a paired t-test and a randomisation test;\n"
        f"both are two-sided and Holm-corrected for {counted(len(comparison.differences), 'comparison')} per measure.",
        "dim",
    )


def evaluation_as_json(
    evaluations: Mapping[str, Evaluation], comparison: Comparison, *, per_topic: bool
) -> dict[str, Any]:
    content: dict[str, Any] = {"topics": len(evaluations[comparison.baseline].topics), "runs": comparison.means}
    if per_topic:
        content["per_topic"] = {run: each.by_topic for run, each in evaluations.items()}
    if comparison.differences:
        content |= {key: attrs.asdict(comparison)[key] for key in ("baseline", "differences", "regressions")}
    return content


def evaluation_as_trec(
    tag: str, evaluation: Evaluation, names: Mapping[str, str], heading: list[str], *, per_topic: bool
) -> str:
    """Format an evaluation as trec_eval does.

    `names` gives trec_eval's name for each measure to print, and `heading` may hold `runid` and `num_q`.
    """
    lines = []
    for topic, values in evaluation.by_topic.items() if per_topic else ():
        lines += [
            (theirs, topic, _format_of(ours)(values[ours])) for ours, theirs in names.items() if theirs != "gm_map"
        ]
    facts, means = {"runid": tag, "num_q": str(len(evaluation.topics))}, evaluation.means
    lines += [(name, "all", facts[name]) for name in heading]
    lines += [(theirs, "all", _format_of(ours)(means[ours])) for ours, theirs in names.items()]
    return "\n".join(f"{name:<22}\t{printable(topic)}\t{printable(value)}" for name, topic, value in lines)


def training_sections(validation: "Validation", curve: Sequence[tuple[float, float]]) -> Iterator[Section]:
    from metafuse.fusion.recommendation import verdict

    model, about = validation.model, validation.model.about
    topics = counted(about["topics"], "topic")
    if validation.held_out:
        yield Note(f"Held out: {about['folds']}-fold cross-validation over {topics}", "bold")
        if "topic_groups" in about:
            yield Note(
                f"There are {about['topic_groups']}. Each group stays in one fold, and counts once in the tests."
            )
        rows = [[row, *each.means.values()] for row, each in validation.held_out.items()]
        yield Table([Column("Method"), *(Column(name, _SCORE) for name in about["held_out"])], rows)
        name = about["measure"]
        per_group = " as a mean over groups" * bool(about.get("topic_groups"))
        for row, gain in validation.gains.items():
            interval = f", 95% interval {gain.interval}" if gain.interval else ""
            yield Note(
                f"{name} {_VERDICTS[verdict(gain)]} {row}: {gain.mean:+.4f}{per_group}{interval}, "
                f"topics won/tied/lost {gain.record}, p {p_value(gain.p_t_test)}"
            )
    if validation.best_run:
        yield Note(f"On all the topics, the best single run is {validation.best_run}.")
    if "formula" in about:
        formula = f"{about['engine']['name']}'s {about['formula']}"
        values = format_spec(model.registry.spec_of(model.normalizer))
        yield Note(f"The formula is {formula}. In metafuse's terms, its normalizer is {values}.")
    if model.window:
        yield Note(f"The window is {counted(model.window, 'document')} from each list.")
    if choice := model.summary.get("choice"):
        yield Note(choice)
    if about.get("tune"):
        tuned = [model.fusion] if model.fusion.own_normalizer() else [model.fusion, model.normalizer]
        yield Note(f"Tuned to {' on '.join(format_spec(model.registry.spec_of(each)) for each in tuned)}.")
    if model.influence:
        largest, ordered = (
            max(map(abs, model.influence.values())) or 1,
            sorted(model.influence.items(), key=lambda pair: -pair[1]),
        )
        rows = [[run, "█" * round(_BAR_WIDTH * abs(weight) / largest), weight] for run, weight in ordered]
        yield Table([Column("Run"), Column(""), Column("Weight" if model.weights else "Influence", _SCORE)], rows)
    if curve:
        yield _curve_table(model.runs[1], curve, about["measure"], is_stand_in=model.weights is None)
    scores = ", ".join(f"{name} {value:.4f}" for name, value in about["training"].items())
    yield Note(f"Training {scores}, on the same {topics} that it learned from.")


def _curve_table(run: str, curve: Sequence[tuple[float, float]], measure: str, *, is_stand_in: bool) -> Table:
    lowest, highest = (end(score for _, score in curve) for end in (min, max))
    # A range of less than 0.05 does not fill the width, so that a flat curve looks flat.
    span = max(highest - lowest, 0.05)
    rows = [[weight, score, "█" * (1 + round(_BAR_WIDTH * (1 - (highest - score) / span)))] for weight, score in curve]
    legend = f"Training {measure} by the weight of {run}{', in a plain weighted sum' * is_stand_in}. "
    legend += "Where the bars are level, the weight matters little. They do not start at 0."
    return Table([Column(f"Weight of {run}", "{:.3g}".format), Column(measure, _SCORE), Column("")], rows, [legend])


def explanation_sections(found: "Explanation") -> Iterator[Section]:
    yield Note(
        f"{found.measure} is {found.fused:.4f} on these topics. That is optimistic if the model was trained on them.",
        "bold",
    )
    yield from [Note(found.choice)] if found.choice else []
    ordered = sorted(found.runs.items(), key=lambda pair: -pair[1].loss_if_dropped)
    spread = Column("Across folds", lambda ends: " to ".join(f"{end:.3f}" for end in ends))
    yield Table(
        [
            Column("Run"),
            Column("Weight", "{:.3f}".format),
            spread,
            Column("Alone", _SCORE),
            Column("Loss if dropped", _GAIN),
        ],
        [[run, part.weight, part.weight_range, part.alone, part.loss_if_dropped] for run, part in ordered],
        ["A run's loss is how far the score falls when that run returns nothing and the others keep their weights."],
    )
    yield Table(
        [
            Column("Run"),
            Column("Most like"),
            Column("Overlap in the top 100", "{:.0%}".format),
            Column("Relevant found by it alone", "{:,}".format),
        ],
        [
            [run, *max(part.overlap.items(), key=lambda pair: pair[1]), part.only_relevant]
            for run, part in ordered
            if part.overlap
        ],
        ["Both are for the lists as the model cuts them, if it has a window."],
    )
    yield Table(
        [Column("Window", "{:,}".format), Column(found.measure, _SCORE)],
        list(found.by_window.items()),
        ["The score if only so many documents are fetched for each list, and the weights stay as they are."],
    )
    gains = list(found.gains.items())
    ends = [pair for pair in gains[:_TOPICS_SHOWN] if pair[1] > 0] + [
        pair for pair in gains[-_TOPICS_SHOWN:] if pair[1] < 0
    ]
    yield Note("")
    yield Note(f"The topics that gain and lose most against the best single run, {found.best_run}", "bold")
    yield Table([Column("Topic"), Column("Gain", _GAIN)], ends)


def exposure_sections(
    results: Mapping[str, "FairEvaluation"], comparison: Comparison, definition: str, *, per_query: bool
) -> Iterator[Section]:
    """Yield the output of `fair eval`. `definition` is a phrase that describes how the groups are defined."""
    result = results[comparison.baseline]
    if len(results) > 1:
        yield Note(f"Exposure {definition}", "bold")
        evaluations = {name: each.as_evaluation() for name, each in results.items()}
        yield from evaluation_sections(evaluations, comparison, per_topic=per_query, noun=("query", "queries"))
    else:
        yield from _exposure_of_one_run(result, definition, per_query=per_query)
    if result.grouped:
        caveat = " Unfairness among the others is not seen, so missing labels make a run look fairer."
        yield Note(result.coverage + caveat * (result.labelled < result.candidates))


def exposure_as_json(
    results: Mapping[str, "FairEvaluation"], comparison: Comparison, unit: str, *, per_query: bool
) -> dict[str, Any]:
    result = results[comparison.baseline]
    content: dict[str, Any] = {"queries": len(result.queries), "unit": unit}
    content |= {"candidates": result.candidates, "labelled": result.labelled} if result.grouped else {}
    if len(results) == 1:
        content = result.means | content | {"groups": result.by_group if result.grouped else {}}
        return content | ({"per_query": result.by_query} if per_query else {})
    content |= {"runs": comparison.means, "baseline": comparison.baseline}
    content |= {"differences": attrs.asdict(comparison)["differences"]}
    return content | ({"per_query": {name: each.by_query for name, each in results.items()}} if per_query else {})


def _exposure_of_one_run(result: "FairEvaluation", definition: str, *, per_query: bool) -> Iterator[Section]:
    exact = "{:.6f}".format
    if per_query:
        rows = [[query, *each.values()] for query, each in result.by_query.items()]
        yield Table([Column("Query"), *(Column(name, exact) for name in _EXPOSURE_MEASURES)], rows)
    yield Note(f"Means over {counted(len(result.queries), 'query', 'queries')}, {definition}", "bold")
    rows = [[name, _EXPOSURE_MEASURES[name], value] for name, value in result.means.items()]
    yield Table([Column("Measure"), Column("Meaning"), Column("Value", exact)], rows)
    if result.grouped:  # otherwise there is a group for each document, which would be pages of output
        columns = [
            Column("Group"),
            *(Column(title, _SCORE) for title in ("Exposure", "Target", "Part of the difference")),
        ]
        yield Table(columns, [[name, *each.values()] for name, each in result.by_group.items()])


def _format_of(measure: str) -> Callable[[float], str]:
    return "{:.0f}".format if measure.startswith("Num") else _SCORE
