"""The tables of a study as plain text cells, for the terminal and for every report."""

import attrs

from metafuse.calls import as_typed
from metafuse.errors import counted
from metafuse.measures.significance import ALPHA, p_value
from metafuse.study.results import Results, Row

MISSING = "n/a"
_ABOUT_TRAINING = {
    "fusion": "Training figures come from the topics that were learned from, and flatter.",
    "fairness": "Training figures are on other queries; with groups hidden, the difference there is a stand-in.",
}


@attrs.frozen
class TextTable:
    header: list[str]
    rows: list[list[str]]
    labels: int
    """How many of the first columns hold text; the rest hold figures."""
    legend: list[str]
    best: frozenset[tuple[int, int]] = frozenset()
    """Cells to stress, as (row, column)."""


def captions(results: Results) -> list[str]:
    lines = [*filter(None, [results.description]), results.data.caption]
    if results.data.simulated:
        lines.append("The data is simulated: these figures say nothing of real systems.")
    if results.status == "cancelled":
        lines.append("The study was stopped before its end; run it again to resume.")
    if results.failures:
        lines.append(
            f"{counted(len(results.failures), 'trial')} failed. The first error: {results.failures[0]['error']}"
        )
    return lines


def figure(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e5 else f"{value:.2e}"


def summary_table(results: Results, *, brief: bool = False) -> TextTable:
    """Held-out figures lead. A brief table leaves out the times and the count of topics won."""
    first, swept = results.measures[0], results.swept
    labels, best = 1 + len(swept), _best_cells(results)
    kind = "held-out" if results.holds_out else "training"
    header = [
        "Method",
        *swept,
        *(name if results.kind == "functions" else f"{name} {kind}" for name in results.measures),
    ]
    if results.holds_out:
        header += ["Gain", *([] if brief else ["W/T/L"]), "p", f"{first} training"]
    rows, times = [], [] if brief else ["Search (s)"] if results.kind == "functions" else ["Fit (s)", "Apply (s)"]
    for index, row in enumerate(results.rows):
        cells = [
            row.method + ("" if row.complete else f" ({row.finished} of {row.trials} trials)"),
            *(as_typed(row.point.get(key, "")) for key in swept),
        ]
        for column, name in enumerate(results.measures):
            cells.append(("* " if (index, column) in best else "") + figure(row.figures.get(name)))
        if results.holds_out:
            gain, record, p = _comparison(results, row)
            cells += [gain, *([] if brief else [record]), p, figure((row.training or {}).get(first))]
        rows.append(cells + [f"{row.training_seconds:.2f}", f"{row.fusion_seconds:.3f}"][: len(times)])
    stressed = frozenset((row, column + labels) for row, column in best)
    return TextTable(header + times, rows, labels, _legend(results, brief), stressed)


def sort_key(results: Results, table: TextTable, row: int, column: int) -> tuple[bool, float, str]:
    """Orders a column of the summary: names by alphabet, swept values and p upwards, figures best first."""
    text, measure = table.rows[row][column], column - table.labels
    try:
        number = float(text.lstrip("*†< ").replace("baseline", "0"))
    except ValueError:
        return True, 0.0, text.lower()
    name = results.measures[measure if 0 <= measure < len(results.measures) else 0]
    title = table.header[column]
    upwards = measure < 0 or title == "p" or (name in results.lower_is_better and title != "Gain")
    return False, number if upwards else -number, ""


def rank_table(results: Results) -> TextTable | None:
    ranks = results.ranks
    if ranks is None:
        return None
    ordered = sorted(ranks.mean.items(), key=lambda pair: pair[1])
    rows = [
        [name, f"{mean:.2f}", "yes" if mean - ordered[0][1] > ranks.critical_difference else "no"]
        for name, mean in ordered
    ]
    friedman = "" if ranks.p_friedman is None else f" Friedman test: p {p_value(ranks.p_friedman)}."
    legend = [
        f"Ranks by the {results.measures[0]} that the search reached, over {counted(ranks.repeats, ranks.repeat)}; "
        f"1 is best.{friedman}",
        f"Mean ranks more than {ranks.critical_difference:.2f} apart differ at p < {ALPHA} (Nemenyi).",
    ]
    return TextTable(["Method", "Mean rank", "Behind the best"], rows, 1, legend, frozenset([(0, 1)]))


def _comparison(results: Results, row: Row) -> tuple[str, str, str]:
    name = results.measures[0]
    difference = row.against_baseline.get(name)
    if difference is None:
        return ("baseline" if row.method == results.baseline else ""), "", ""
    gain = row.figures[name] - results.baseline_of(row).figures[name]
    if name in results.lower_is_better:
        gain = -gain
    mark = "† " if difference.significant else ""
    return f"{mark}{gain:+.4f}", difference.record, p_value(difference.p_t_test)


def _best_cells(results: Results) -> set[tuple[int, int]]:
    """For each measure, the best complete rows among those that agree on the swept keys of every method."""
    cells, common = set(), _common_keys(results)
    places = [repr([row.point[key] for key in common]) for row in results.rows]
    for column, name in enumerate(results.measures):
        sign = -1 if name in results.lower_is_better else 1
        values = {index: sign * row.figures[name] for index, row in enumerate(results.rows) if row.complete}
        tops: dict[str, float] = {}
        for index, value in values.items():
            place = places[index]
            tops[place] = max(value, tops.get(place, value))
        cells |= {(index, column) for index, value in values.items() if value == tops[places[index]]}
    return cells


def _common_keys(results: Results) -> list[str]:
    return [key for key in results.swept if all(key in row.point for row in results.rows)]


def _legend(results: Results, brief: bool) -> list[str]:
    lower = f" Lower is better for {', '.join(results.lower_is_better)}." if results.lower_is_better else ""
    common = _common_keys(results)
    lines = [f"* the best{' for its ' + ' and '.join(common) if common else ''}.{lower}"]
    if results.holds_out:
        record = "" if brief else " W/T/L: topics won, tied and lost."
        baseline = results.baseline_of(results.rows[0])
        fixed = [key for key in baseline.point if key not in common]
        first = ", ".join(f"{key} = {as_typed(baseline.point[key])}" for key in fixed)
        where = f" at the same swept values, or at {first} for a row that has none" if fixed else ""
        lines += [
            f"Gain: in {results.measures[0]}, over {results.baseline}{where}.{record}",
            f"p: paired t-test over topics, Holm-corrected; † marks p < {ALPHA}, a gain or loss unlikely to be chance.",
            _ABOUT_TRAINING[results.kind],
        ]
    return lines


def reference_table(results: Results) -> TextTable | None:
    references = results.data.references
    if not references:
        return None
    names = [key for key in references[0] if key != "name"]
    rows = [[each["name"], *(figure(each[name]) for name in names)] for each in references]
    return TextTable(
        ["Published run", *names],
        rows,
        1,
        ["Figures as published on the real data; they were not measured here."],
    )
