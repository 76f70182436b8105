"""Checks for runs and qrels that can be parsed, but would probably give a wrong result.

Examples are a run that is upside down, padded, or a copy of the judgments. Each error lists the ways in which the input
could be meant, and the option that selects each one.
"""

import re
import shlex
from collections.abc import Iterable, Sequence

import attrs
import numpy as np
import polars as pl

from metafuse.arrays import Floats, Ints, are_whole
from metafuse.data.pooled_topic import FLOAT_LIMIT
from metafuse.data.tables import Qrels, Run, TopicTable, relevant_pairs
from metafuse.errors import InputError, counted, quoted, some
from metafuse.io.options import OTHER_INTERFACES
from metafuse.io.records import HIGHEST_USUAL_LABEL

# The mean position of the relevant documents is 0.5 of the way down a random ranking, and up to 0.57 in weak real runs.
_UPSIDE_DOWN, _CLEAR_T = 0.6, 4
# If the gap down to the lowest score is _FAR_OUT times the range of the other scores, min-max normalisation squeezes
# those into less than a sixth of its scale.
_FAR_OUT, _VERY_LOW = 5, -99
_FEWEST_TOPICS, _FEWEST_COPIED_ROWS = 3, 6
QRELS_NAME = re.compile(r"qrel|judg|label|gold|truth|rating|relevan")
_RUN_NAME = re.compile(r"(?<![a-z])(runs?|results?|predictions?|bm25|dense)(?![a-z])")
SWAPPED = "Are the arguments swapped? The qrels come first, then the runs"


def check_order(runs: Sequence[Run], qrels: Qrels | None = None) -> None:
    """Refuse a run that seems to be upside down, unless the judgments clearly confirm its order."""
    relevant = None if qrels is None else relevant_pairs(qrels)
    for source in dict.fromkeys(run.source for run in runs if run.is_feature):
        if qrels is not None and relevant is not None:
            _check_features([run for run in runs if run.source == source and not run.as_is], qrels, relevant)
    doubts = [(run, doubt) for run in runs if not run.as_is and (doubt := _doubt(run, qrels, relevant))]
    if doubts:
        others = f". These are in doubt too: {some(run.name for run, _ in doubts[1:])}" if doubts[1:] else ""
        raise InputError(f"{doubts[0][0].label}: {doubts[0][1]}{others}")


def check_not_swapped(qrels: Qrels, run: Run) -> None:
    """Refuse qrels that look like a run beside a run that looks like qrels. Each alone can be legitimate."""
    is_named_qrels = bool(qrels.source and QRELS_NAME.search(qrels.name.lower()))
    if run.as_is or run.tag or run.is_feature or is_named_qrels or run.source == qrels.source != "":
        return
    if (
        len(run)
        and len(qrels)
        and (qrels.source or _could_be_swapped_in_python(qrels, run))
        and _seem_swapped(qrels, run)
    ):
        raise InputError(
            f"{qrels.label} looks like a run, and {run.label} like qrels. {SWAPPED}. "
            f"If they are in the right order, give --as-is {shlex.quote(run.name)}"
        )


def _could_be_swapped_in_python(qrels: Qrels, run: Run) -> bool:
    """Tiny examples and unusual runs are common in Python, so the evidence must be stronger than for files."""
    return not are_whole(qrels.values) and (run.values.min() == 0 or _tied_share(run) > 0)


def _seem_swapped(qrels: Qrels, run: Run) -> bool:
    sizes, run_sizes = np.diff(qrels.bounds), np.diff(run.bounds)
    is_unusual = not are_whole(qrels.values) or qrels.values.max() > HIGHEST_USUAL_LABEL
    has_scores = is_unusual and _tied_share(qrels) < 0.1 and sizes.max() > 2
    is_off_scale = qrels.values.min() < 0 or qrels.values.max() > HIGHEST_USUAL_LABEL
    is_bare = qrels.values.min() == qrels.values.max()
    is_named_qrels = QRELS_NAME.search(run.name.lower()) and not _RUN_NAME.search(run.name.lower())
    if is_named_qrels and (has_scores or _RUN_NAME.search(qrels.name.lower())):
        return True
    if has_scores and run.order.values == "places" and is_off_scale:
        return True
    if run.order.values == "places":
        # Results are cut at much the same depth, while topics have fewer relevant documents, in varying numbers.
        is_ragged = run_sizes.std() / run_sizes.mean() > sizes.std() / sizes.mean() or run_sizes.max() == 1
        is_longer = len(sizes) > 1 and sizes.mean() > max(2, 1.25 * run_sizes.mean())
        return bool(is_ragged and is_longer and (has_scores or is_bare))
    is_small = run.order.values == "scores" and np.abs(run.values).max() <= HIGHEST_USUAL_LABEL
    counts_down = _tied_share(run) == 0 and run_sizes.max() > 3
    has_grades = is_small and are_whole(run.values) and not counts_down
    # A judge writes one or two decimals, and a retriever many.
    is_rounder = is_small and _are_round(run.values) and not counts_down and not _are_round(qrels.values)
    is_cut = len(sizes) > 1 and sizes.min() == sizes.max() > 2
    return bool(
        (has_scores and (has_grades or is_rounder or _tied_share(run) >= 0.3)) or (is_bare and is_cut and has_grades)
    )


def _are_round(values: Floats) -> bool:
    return bool((values == values.round(2)).all())


def has_labels_as_scores(run: Run) -> bool:
    """Return True if the run's scores are small whole numbers with many ties, as when qrels are read as a run."""
    values = np.abs(run.values)
    if run.as_is or run.by_rank or run.tag or len(run) < _FEWEST_COPIED_ROWS or values.max() > HIGHEST_USUAL_LABEL:
        return False
    return are_whole(values) and _tied_share(run) >= 0.3


def copies_the_judgments(run: Run, qrels: Qrels) -> bool:
    """Return True if the run's scores look like labels, and nearly every document scored above 0 is relevant."""
    if not run.as_is and _FEWEST_COPIED_ROWS <= len(run) <= len(qrels):
        if run.order.values == "places":
            return run.pair_hashes.sort().equals(relevant_pairs(qrels).sort())
        if np.array_equal(run.values, qrels.values) and run.pair_hashes.equals(qrels.pair_hashes):
            return True
    if not has_labels_as_scores(attrs.evolve(run, tag="")):
        return False
    values = run.values if run.order.values == "scores" and not run.distances else -run.values
    judged = np.array([topic in qrels.spans for topic in run.topics])[run.topic_of_row]
    claimed = run.pair_hashes.filter(judged & (values > 0))
    right = claimed.is_in(relevant_pairs(qrels).implode()).sum()
    return right >= max(3, 0.9 * len(claimed))


def check_labels(qrels: Qrels, level: float) -> None:
    """Refuse qrels that have no positive label, unless `level`, the lowest relevant label, is 0."""
    if level and len(qrels) and qrels.values.max() <= 0:
        raise InputError(
            f"{qrels.label}: no label is above 0, so no document is relevant. Check that the labels are in the last "
            "column, or name their column with --column label=NAME. If 0 does mean relevant, give the measures the "
            "relevance level 0, as in AP(rel=0)"
        )


def describe_filler(run: Run) -> str | None:
    """Return a message if the run's lists are padded with an extremely low score, and None otherwise.

    A real list can also end far below its other scores, but not with the same value in many topics.
    """
    scores, starts, ends = run.values, run.bounds[:-1], run.bounds[1:]
    if run.as_is or run.is_feature or not len(scores) or not np.isfinite(scores).all():
        return None
    with np.errstate(over="ignore"):
        gaps = np.append(scores[:-1] - scores[1:], 0)
        gaps[ends - 1] = 0
        widest = np.maximum.reduceat(gaps, starts)
        above = np.flatnonzero(gaps == np.repeat(widest, ends - starts))
        above = above[np.searchsorted(above, starts)]
        best, worst, lowest = scores[starts], scores[above], scores[ends - 1]
        below = scores[np.minimum(above + 1, ends - 1)]
        # A wide gap can also come from outliers at the top, with ordinary scores below it. It suggests padding only if
        # the scores below it are all equal or very low.
        far_out = (best > worst) & (widest > _FAR_OUT * (best - worst)) & ((below == lowest) | (below <= _VERY_LOW))
    suspects = [
        (end, *each)
        for end in (lowest, below)
        for each in zip(*np.unique(end[far_out], return_counts=True), strict=True)
    ]
    for end, value, count in suspects:
        recurs = (
            count >= min(_FEWEST_TOPICS, max(2, len(starts))) and 2 * count > ((best > worst) & (end == value)).sum()
        )
        if recurs or value <= FLOAT_LIMIT:
            topic = int((far_out & (end == value)).argmax())
            name = shlex.quote(run.name)
            return (
                f"{run.label}: the score {-value if run.distances else value:g} ends {counted(int(count), 'list')} "
                f"(document {quoted(run.documents[int(ends[topic]) - 1])} in topic {quoted(run.topics[topic])}), and "
                "is so far from the others that normalising makes them all alike. If it is padding, remove it. "
                f"Otherwise use ranks (--fusion rrf, --normalizer reciprocal, or --by-rank {name}), or keep the scores "
                f"with --as-is {name}. {OTHER_INTERFACES}"
            )
    return None


def _tied_share(table: TopicTable) -> float:
    """Return the share of documents whose value equals the one above. Lists of one document count as all tied."""
    within = np.diff(table.topic_of_row) == 0
    return float((table.values[1:] == table.values[:-1])[within].mean()) if within.any() else 1.0


def _check_features(runs: Sequence[Run], qrels: Qrels, relevant: pl.Series) -> None:
    """Judge the features of one LETOR file together, since the short lists of a single one are weak evidence."""
    totals, index = np.zeros((2, len(qrels.topics))), {topic: place for place, topic in enumerate(qrels.topics)}
    for run in runs:
        topics, means, _ = _positions_by_topic(run.values, run.bounds, _rows_of(run, relevant))
        places = [index[run.topics[each]] for each in topics]
        totals[:, places] += [means, np.ones(len(means))]
    means = totals[0][totals[1] > 0] / totals[1][totals[1] > 0]
    if len(runs) < 2 or len(means) < _FEWEST_TOPICS:
        return
    # Positive whole numbers that never tie are probably ranks, so less evidence is needed.
    are_ranks = all(are_whole(run.values) and run.values.min() >= 0 and _tied_share(run) < 0.01 for run in runs)
    if means.mean() - 0.5 > (1 if are_ranks else _CLEAR_T) * np.sqrt(max(means.var(ddof=1), 0.01) / len(means)):
        remedy = runs[0].order.remedy("*", all(run.distances for run in runs))
        raise InputError(
            f"{runs[0].source}: its features seem to be upside down: relevant documents lie {means.mean():.0%} of the "
            f"way down their lists on average. {remedy}"
        )


def _doubt(run: Run, qrels: Qrels | None, relevant: pl.Series | None) -> str | None:
    """Return the reason to refuse the run's order, or None. Clear evidence from the qrels overrides the file's."""
    if run.order.one_score or run.order.mixed:
        # A copy of the judgments is a perfect run in any order.
        return None if qrels is not None and copies_the_judgments(run, qrels) else run.doubt
    position, t = (0.5, 0.0) if relevant is None else _position_of(run.values, run.bounds, _rows_of(run, relevant))
    if _is_clearly_low(position, t):
        return (
            f"it seems to be upside down: its relevant documents lie {position:.0%} of the way down its lists on "
            f"average. {run.order.remedy(run.name, run.distances)}"
        )
    return None if t < -_CLEAR_T else run.doubt


def lie_low(scores: Floats, bounds: Ints, rows: Ints) -> bool:
    """Return True if the relevant documents, which are in these rows, show that a run is upside down."""
    return _is_clearly_low(*_position_of(scores, bounds, rows))


def _is_clearly_low(position: float, t: float) -> bool:
    return position > _UPSIDE_DOWN and t > _CLEAR_T


def _rows_of(run: Run, pairs: pl.Series) -> Ints:
    return np.flatnonzero(run.pair_hashes.is_in(pairs.implode()).to_numpy())


def _position_of(scores: Floats, bounds: Ints, rows: Ints) -> tuple[float, float]:
    """Return the mean position of the relevant `rows` (0 is the top, 1 the bottom) and its t statistic against 0.5."""
    if len(bounds) <= _FEWEST_TOPICS:
        return 0.5, 0.0
    _, means, random_variances = _positions_by_topic(scores, bounds, rows)
    if len(means) < _FEWEST_TOPICS:
        return 0.5, 0.0
    # A few topics can agree by luck, so use at least the variance that random rankings would have.
    error = np.sqrt(max(means.var(ddof=1), random_variances.mean()) / len(means))
    return float(means.mean()), float((means.mean() - 0.5) / error)


def _positions_by_topic(scores: Floats, bounds: Ints, rows: Ints) -> tuple[Ints, Floats, Floats]:
    """Return the topics that list some relevant documents, their mean position in each, and its variance by chance."""
    # Tied documents all get the middle of their positions, so that the order of their ids does not count as evidence.
    edges = np.ones(len(scores) + 1, bool)
    edges[1:-1] = scores[1:] != scores[:-1]
    edges[bounds] = True
    ties = np.flatnonzero(edges)
    tie, topic = np.searchsorted(ties, rows, "right"), np.searchsorted(bounds, rows, "right") - 1
    sizes = np.diff(bounds)
    shares = ((ties[tie - 1] + ties[tie]) / 2 - bounds[topic]) / sizes[topic]
    found = np.bincount(topic, minlength=len(sizes))
    useful = (found > 0) & (found < sizes)
    means = np.bincount(topic, shares, len(sizes))[useful] / found[useful]
    found, sizes = found[useful], sizes[useful]
    return np.flatnonzero(useful), means, (sizes - found) * (sizes + 1) / (12.0 * found * sizes**2)


def coverage_notes(qrels: Qrels, runs: Iterable[Run], *, unanswered: str = "scored as 0") -> list[str]:
    """Return warnings about topics and documents that a run and the qrels do not share.

    Runs that differ from the qrels in the same way share one warning. A run with no judged topic is an error.
    """
    notes: dict[str, list[str]] = {}
    for run in runs:
        if not run.topics or not qrels.topics:
            raise InputError(f"{(qrels if run.topics else run).label}: it holds no topic")
        missing, extra = (
            [own.topics[place] for place in np.flatnonzero(other.find(own.topics)[1] == 0)]
            for own, other in [(qrels, run), (run, qrels)]
        )
        if len(missing) == len(qrels.topics):
            raise InputError(
                f"{run.label} and {qrels.label} have no topic in common: the run has ids such as "
                f"{quoted(run.topics[0])}, the qrels such as {quoted(qrels.topics[0])}"
            )
        found = []
        if missing and not (run.is_feature and run.source == qrels.source):  # NULL is how LETOR leaves a topic out
            total = counted(len(qrels.topics), "judged topic")
            found.append(f"{len(missing):,} of {total} missing, {unanswered} ({some(map(quoted, missing))})")
        if extra:
            found.append(f"{counted(len(extra), 'extra topic')} not judged, ignored ({some(map(quoted, extra))})")
        if not _shares_a_document(qrels, run):
            found.append(
                f"no document in common with {qrels.label}: the run has ids such as "
                f"{quoted(run.documents[0])}, the qrels such as {quoted(qrels.documents[0])}{_chunk_hint(run, qrels)}"
            )
        for note in found:
            notes.setdefault(note, []).append(run.name)
    return [f"{some(names, 3)}: {note}" for note, names in notes.items()]


def _chunk_hint(run: Run, qrels: Qrels) -> str:
    judged = set(qrels.documents.head(100_000))
    for chunk in run.documents.head(1000):
        if (parts := re.fullmatch(r"(.+?)([\W_]+(?:chunk[\W_]*|[cp])?)\d+", chunk)) and parts[1] in judged:
            return f". If the run lists chunks of documents, give --chunks {shlex.quote(parts[2])}"
    return ""


def _shares_a_document(qrels: Qrels, run: Run) -> bool:
    # The first rows nearly always give the answer, and are much cheaper to check than the whole run.
    if not set(run.documents.head(500)).isdisjoint(qrels.documents.head(2000)):
        return True
    return bool(run.documents.is_in(qrels.documents.implode()).any())
