"""Checks of whole runs that parse, but would give a wrong result. Each refusal names the option for each reading."""

import shlex
from collections.abc import Sequence

import numpy as np
import polars as pl

from metafuse.data.lists import FLOAT_LIMIT
from metafuse.data.order import OTHER_INTERFACES
from metafuse.data.tables import Qrels, Run
from metafuse.errors import InputError, counted, quoted, some

# The relevant documents of a random ranking lie halfway down it on average. Weak real runs reach 0.57.
_UPSIDE_DOWN, _CLEAR_T = 0.6, 4
# A lowest score this many times the others' range below them leaves them under a sixth of min-max's scale.
_FAR_OUT = 5
_FEWEST_TOPICS, _FEWEST_COPIED_ROWS = 3, 6


def check_order(runs: Sequence[Run], qrels: Qrels | None = None) -> None:
    """Refuse a run that seems to be upside down, unless the judgments clearly confirm its scores."""
    relevant = None if qrels is None else qrels.pair_hashes.filter(qrels.values > 0)
    doubts = [(run, doubt) for run in runs if not run.as_is and (doubt := _doubt(run, relevant))]
    if doubts:
        others = f". These are in doubt too: {some(run.name for run, _ in doubts[1:])}" if doubts[1:] else ""
        raise InputError(f"{doubts[0][0].label}: {doubts[0][1]}{others}")


def copies_the_judgments(run: Run, qrels: Qrels) -> bool:
    """Whether the run lists only judged documents, each with its label as its score."""
    values = run.values if run.order.values == "scores" and not run.distances else -run.values
    if run.as_is or len(run) < _FEWEST_COPIED_ROWS or not np.isin(values[:100], qrels.values).all():
        return False
    ours = pl.DataFrame({"pair": run.pair_hashes, "label": values + 0.0})
    copied = ours.join(pl.DataFrame({"pair": qrels.pair_hashes, "label": qrels.values}), ["pair", "label"], "semi")
    judged = np.diff(run.bounds)[[topic in qrels.spans for topic in run.topics]].sum()
    return bool(copied.height >= max(_FEWEST_COPIED_ROWS, 0.95 * judged))


def check_labels(qrels: Qrels, level: int) -> None:
    """`level` is the lowest label that counts as relevant."""
    if level and len(qrels) and qrels.values.max() <= 0:
        raise InputError(
            f"{qrels.label}: no label is above 0, so no document is relevant. Check that the labels are in the last "
            "column, or name their column with --column label=NAME. If 0 does mean relevant, give the measures the "
            "relevance level 0, as in AP(rel=0)"
        )


def describe_filler(run: Run) -> str | None:
    """Describe a far-out lowest score that stands for no real hit, if the run has one.

    Real lists can end far below their other scores too, but not with one value in topic after topic.
    """
    scores, starts, ends = run.values, run.bounds[:-1], run.bounds[1:]
    if run.as_is or not len(scores):
        return None
    lowest = scores[ends - 1]
    above = np.add.reduceat(scores > np.repeat(lowest, ends - starts), starts, dtype=int)
    best, worst = scores[starts], scores[starts + np.maximum(above - 1, 0)]
    varied = (best > worst) & np.isfinite(best) & np.isfinite(lowest)
    with np.errstate(over="ignore", invalid="ignore"):
        far_out = varied & (worst - lowest > _FAR_OUT * (best - worst))
    values, counts = np.unique(lowest[far_out], return_counts=True)
    suspect = (counts >= min(_FEWEST_TOPICS, max(2, len(starts)))) | (values <= FLOAT_LIMIT)
    for value, count in zip(values[suspect], counts[suspect], strict=True):
        if 2 * count > (varied & (lowest == value)).sum():
            topic = int((far_out & (lowest == value)).argmax())
            name = shlex.quote(run.name)
            return (
                f"{run.label}: the score {-value if run.distances else value:g} ends {counted(int(count), 'list')} "
                f"(document {quoted(run.documents[int(ends[topic]) - 1])} in topic {quoted(run.topics[topic])}), and "
                "is so far from the others that normalising makes them all alike. If it is padding, remove it. "
                f"Otherwise use ranks (--fusion rrf, --normalizer reciprocal, or --by-rank {name}), or keep the scores "
                f"with --as-is {name}. {OTHER_INTERFACES}"
            )
    return None


def _doubt(run: Run, relevant: pl.Series | None) -> str | None:
    if run.order.only_ranks_differ:
        return run.doubt
    position, t = (0.5, 0.0) if relevant is None else _position_of_relevant(run, relevant)
    if position > _UPSIDE_DOWN and t > _CLEAR_T:
        return (
            f"it seems to be upside down: its relevant documents lie {position:.0%} of the way down its lists on "
            f"average. {run.order.remedy(run.name, run.distances)}"
        )
    return None if t < -_CLEAR_T else run.doubt


def _position_of_relevant(run: Run, relevant: pl.Series) -> tuple[float, float]:
    """The mean position of the relevant documents as a share of their lists, and its t statistic against 0.5."""
    if len(run.topics) < _FEWEST_TOPICS:
        return 0.5, 0.0
    rows = np.flatnonzero(run.pair_hashes.is_in(relevant.implode()).to_numpy())
    # Tied documents share the middle of their positions, so that ids are no evidence.
    edges = np.ones(len(run) + 1, bool)
    edges[1:-1] = run.values[1:] != run.values[:-1]
    edges[run.bounds] = True
    ties = np.flatnonzero(edges)
    tie, topic = np.searchsorted(ties, rows, "right"), np.searchsorted(run.bounds, rows, "right") - 1
    sizes = np.diff(run.bounds)
    shares = ((ties[tie - 1] + ties[tie]) / 2 - run.bounds[topic]) / sizes[topic]
    found = np.bincount(topic, minlength=len(sizes))
    useful = (found > 0) & (found < sizes)
    if useful.sum() < _FEWEST_TOPICS:
        return 0.5, 0.0
    means = np.bincount(topic, shares, len(sizes))[useful] / found[useful]
    found, sizes = found[useful], sizes[useful]
    # A few topics can agree by luck, so the variance is at least that of random rankings.
    by_chance = ((sizes - found) * (sizes + 1) / (12.0 * found * sizes**2)).mean()
    error = np.sqrt(max(means.var(ddof=1), by_chance) / len(means))
    return float(means.mean()), float((means.mean() - 0.5) / error)
