"""Paired significance tests over topics."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Unpack

import attrs
import numpy as np
from numpy.typing import ArrayLike

from metafuse.arrays import Floats, Ints
from metafuse.components.registry import Registry, registry_with
from metafuse.data.reading import QrelsSource, RunSources, read_inputs
from metafuse.defaults import DEFAULT_MEASURES
from metafuse.errors import InputError, unknown
from metafuse.io.options import Reading, ReadingOptions
from metafuse.measures.base import Measure, to_additive_scale
from metafuse.measures.evaluation import Evaluation, evaluate_runs
from metafuse.measures.spelling import parse_measures

ALPHA = 0.05
SHUFFLES = 10_000
_TIE = 1e-12


@attrs.frozen
class Difference:
    """How one system differs from a baseline. The p-values are two-sided and Holm-corrected."""

    mean: float
    low: float | None
    """With `high`, the 95% confidence interval of the mean difference; None for a single topic."""
    high: float | None
    wins: int
    ties: int
    losses: int
    p_t_test: float
    p_randomisation: float

    @property
    def significant(self) -> bool:
        return self.p_t_test < ALPHA

    def mark(self, measure: Measure) -> str:
        """`+` if the system is significantly better than the baseline, `-` if it is worse, and otherwise nothing."""
        return "" if not self.significant else "+" if (self.mean < 0) == measure.lower_is_better else "-"

    @property
    def record(self) -> str:
        return f"{self.wins}/{self.ties}/{self.losses}"

    @property
    def interval(self) -> str:
        return "" if self.low is None else f"[{self.low:+.4f}, {self.high:+.4f}]"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def compare_with_baseline(
    measure: Measure, systems: Mapping[str, ArrayLike], baseline: ArrayLike, groups: Ints | None = None
) -> dict[str, Difference]:
    """Compare each system's per-topic values with the baseline's. They form one family for Holm's correction.

    `groups` numbers each topic's group of variants. The tests then pair on the groups' means.
    """
    if not systems:
        return {}
    reference, *scaled = (to_additive_scale(measure, np.asarray(each, float)) for each in [baseline, *systems.values()])
    by_topic = np.array(scaled) - reference
    by_topic[np.abs(by_topic) < _TIE] = 0
    gains = np.array([group_means(row, groups) for row in by_topic])
    t_tests, randomisations = holm([t_test(row) for row in gains]), holm(randomisation_test(gains))
    results = {}
    won = -by_topic if measure.lower_is_better else by_topic
    for name, row, record, p_t, p_random in zip(systems, gains, won, t_tests, randomisations, strict=True):
        mean, margin = float(row.mean()), confidence_margin(row)
        low, high = (None, None) if margin is None else (mean - margin, mean + margin)
        wins, losses = int((record > 0).sum()), int((record < 0).sum())
        results[name] = Difference(mean, low, high, wins, len(record) - wins - losses, losses, p_t, p_random)
    return results


def group_means(values: Floats, groups: Ints | None) -> Floats:
    return values if groups is None else np.asarray(np.bincount(groups, values) / np.bincount(groups))


def confidence_margin(values: Floats) -> float | None:
    """Half the width of the 95% t-interval around the mean."""
    from scipy.special import stdtrit

    return float(stdtrit(len(values) - 1, 1 - ALPHA / 2) * _standard_error(values)) if len(values) > 1 else None


def t_test(gains: Floats) -> float:
    from scipy.special import stdtr

    if len(gains) < 2 or not gains.any():
        return 1.0
    error = _standard_error(gains)
    return float(2 * stdtr(len(gains) - 1, -abs(gains.mean()) / error)) if error else 0.0


def randomisation_test(gains: Floats) -> Floats:
    """Fisher's sign-flipping test of each row: exact for few topics, else from a fixed sample of flips."""
    topics = gains.shape[1]
    observed = np.abs(gains.sum(axis=1)) - 1e-9

    def as_extreme(flipped: np.ndarray) -> Floats:
        sums = gains.sum(axis=1) - 2 * (flipped @ gains.T)
        return np.asarray((np.abs(sums) >= observed).sum(axis=0), float)

    if 2**topics <= 2 * SHUFFLES:
        every_flip = (np.arange(1 << topics)[:, None] >> np.arange(topics)) & 1
        return as_extreme(every_flip) / len(every_flip)
    rng, batch = np.random.default_rng(0), 250
    draws = (rng.integers(0, 256, (batch, -(-topics // 8)), np.uint8) for _ in range(SHUFFLES // batch))
    count = np.sum([as_extreme(np.unpackbits(bits, axis=1, count=topics)) for bits in draws], axis=0)
    return np.asarray((count + 1) / (SHUFFLES + 1))


def holm(p_values: Sequence[float] | Floats) -> list[float]:
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in corrected]


def _standard_error(values: Floats) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))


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
            values = {run: each.values[name] for run, each in evaluations.items()}
            reference = values.pop(baseline)
            for run, difference in compare_with_baseline(measure, values, reference).items():
                found[run][name] = difference
        return cls(baseline, {run: each.means for run, each in evaluations.items()}, found)


def compare(
    qrels: QrelsSource,
    runs: RunSources,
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
