"""Comparing several runs with a baseline."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import attrs

from metafuse.data.options import Reading, ReadingOptions
from metafuse.data.reading import read_inputs
from metafuse.defaults import DEFAULT_MEASURES
from metafuse.errors import InputError, unknown
from metafuse.measures.base import Measure, for_testing
from metafuse.measures.evaluation import Evaluation, evaluate_runs
from metafuse.measures.significance import Difference, differences
from metafuse.measures.spelling import parse_measures
from metafuse.registry import Registry, registry_with


@attrs.frozen
class Comparison:
    baseline: str
    means: dict[str, dict[str, float]]
    """By run, then by measure."""
    differences: dict[str, dict[str, Difference]]
    """By run other than the baseline, then by measure."""

    @classmethod
    def of(cls, evaluations: Mapping[str, Evaluation], baseline: str | None = None) -> "Comparison":
        baseline = next(iter(evaluations)) if baseline is None else baseline
        if baseline not in evaluations:
            raise InputError(f"baseline: {unknown('run', baseline, evaluations)}")
        found: dict[str, dict[str, Difference]] = {run: {} for run in evaluations if run != baseline}
        for name, measure in evaluations[baseline].measures.items():
            values = {run: for_testing(measure, each.values[name]) for run, each in evaluations.items()}
            reference = values.pop(baseline)
            for run, difference in differences(values, reference).items():
                found[run][name] = difference
        return cls(baseline, {run: each.means for run, each in evaluations.items()}, found)


def compare(
    qrels: Any,
    runs: Any,
    measures: str | Measure | Iterable[str | Measure] = DEFAULT_MEASURES,
    *,
    baseline: str | None = None,
    shared_topics: bool = False,
    depth: int | None = None,
    registry: Registry | None = None,
    **options: Unpack[ReadingOptions],
) -> Comparison:
    """Evaluate the runs and test each against the one named `baseline`, by default the first."""
    parsed = parse_measures(measures, registry or registry_with())
    evaluations = evaluate_runs(
        *read_inputs(qrels, runs, Reading.of(options)), parsed, shared_topics=shared_topics, depth=depth
    )
    return Comparison.of(evaluations, baseline)
