"""A short way to evaluate a run and qrels that are both `{topic: {document: number}}`.

The readers accept many shapes, and take milliseconds to check an input of any size. That is too slow for a loop that
evaluates many candidate runs. This module ranks the dicts directly, but only if nothing about them could deserve a
warning or an error. Otherwise it declines, and the readers decide.
"""

import itertools
import operator
import struct
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from metafuse.arrays import Flags, Floats, Ints, are_whole, bounds_of, by_length, owners_in
from metafuse.data.doubts import lie_low
from metafuse.data.order import Order, Steps, slopes_of
from metafuse.io.columns import is_header
from metafuse.io.options import Reading
from metafuse.io.records import HIGHEST_USUAL_LABEL
from metafuse.measures import base
from metafuse.measures.base import Measure
from metafuse.measures.hits import Judgments

_UNJUDGED = 255
_LABELS = np.append(np.arange(_UNJUDGED), np.nan)


def ranked_labels(
    qrels: Any, run: Any, measures: Collection[Measure]
) -> tuple[list[str], Judgments, Floats, Ints] | None:
    """Return the arguments of `evaluate_labels` that follow the measures, or None to decline."""
    if type(qrels) is not dict or type(run) is not dict or run.keys() != qrels.keys():
        return None
    try:
        topics = sorted(qrels)
        judged, lists = ([each[topic] for topic in topics] for each in (qrels, run))
        if not all(map(_is_keyed_by_ids, [qrels, *judged, *lists])) or _could_be_misread(topics, judged, lists):
            return None
        kinds = set(map(type, itertools.chain.from_iterable(map(dict.values, lists))))
        if not (kinds <= {float, int, np.float64} or kinds == {np.float32}):
            return None
        # These conversions are the fastest that there are, and refuse anything but small labels and real numbers.
        known = _bytes(each.values() for each in judged)
        scores = np.frombuffer(b"".join(struct.pack(f"{len(each)}d", *each.values()) for each in lists))
    except (TypeError, ValueError, OverflowError, struct.error):
        return None
    counts = np.bincount(known)
    if not 1 < len(counts) <= HIGHEST_USUAL_LABEL + 1 or not np.isfinite(scores).all():
        return None
    used = np.flatnonzero(counts).astype(float)
    if any(used[-1] > each.highest_label or not base.located(each, used).any() for each in measures):
        return None

    judgments = _highest_first(known, bounds_of(list(map(len, judged))))
    if all(own.keys().isdisjoint(listed) for own, listed in zip(judged, lists, strict=True)):
        return None
    # If no measure needs the documents of label 0, leave them out, because lookups in small dicts are much faster.
    if not any(base.located(each, np.zeros(1))[0] for each in measures):
        judged = [{document: own[document] for document in itertools.compress(own, own.values())} for own in judged]
    bounds, unjudged = bounds_of(list(map(len, lists))), itertools.repeat(_UNJUDGED)
    labels = _bytes(map(own.get, listed, unjudged) for own, listed in zip(judged, lists, strict=True))
    order = _best_first(scores, bounds, lists, labels != _UNJUDGED)
    if order is None:
        return None
    ranked = _LABELS[labels[order]]
    return None if lie_low(scores[order], bounds, np.flatnonzero(ranked > 0)) else (topics, judgments, ranked, bounds)


def _is_keyed_by_ids(values: Any) -> bool:
    """Return True for a filled dict with no empty key. Encoding raises an error if a key is not valid text."""
    return type(values) is dict and "" not in values and bool("".join(values).encode())


def _could_be_misread(topics: list[str], judged: list[dict[str, Any]], lists: list[dict[str, Any]]) -> bool:
    """Return True if the topics could be the columns of a table, or if many of them find their own id."""
    are_columns = len(topics) > 1 and any(each[0].keys() == each[-1].keys() for each in (judged, lists))
    finding_themselves = sum(map(operator.contains, lists, topics))
    return (are_columns and is_header(topics, Reading())) or 2 * finding_themselves > len(topics)


def _bytes(parts: Iterable[Iterable[int]]) -> Ints:
    return np.frombuffer(b"".join(map(bytes, parts)), np.uint8)


def _highest_first(labels: Ints, bounds: Ints) -> Judgments:
    """Sort each topic's labels. A key is the topic's number, followed by the label's eight bits, inverted."""
    keys = np.sort(owners_in(bounds, np.uint32) << 8 | ~labels)
    return Judgments(_LABELS[~keys.astype(np.uint8)], bounds)


def _best_first(scores: Floats, bounds: Ints, lists: list[dict[str, Any]], needed: Flags) -> Ints | None:
    """Return the order of the rows, or None if the lists seem to be upside down or to have one score each.

    A tie is broken by the ids only if the rank of one of its documents is `needed`.
    """
    starts, order = bounds[:-1], np.arange(len(scores))
    rises = scores[1:] > scores[:-1]
    rises[starts[1:] - 1] = False
    if rises.any():
        # Whole scores that are not in order could be ranks.
        if are_whole(scores) or Order(along_rows=Steps.of(slopes_of(scores, starts), starts)).doubt():
            return None
        for _, rows in by_length(bounds):
            order[rows] = rows[:, :1] + (-scores[rows]).argsort()
        scores = scores[order]
    varied = np.count_nonzero(scores[starts] != scores[bounds[1:] - 1])
    if 2 * varied < np.count_nonzero(np.diff(bounds) > 1):
        return None
    ties = scores[1:] == scores[:-1]
    ties[starts[1:] - 1] = False
    if ties.any():
        spans = np.flatnonzero(np.diff(ties, prepend=False, append=False)).reshape(-1, 2) + np.array([0, 1])
        before = np.searchsorted(np.flatnonzero(needed[order]), spans)
        ids = list(itertools.chain(*lists))
        for start, end in spans[before[:, 0] < before[:, 1]].tolist():
            order[start:end] = sorted(order[start:end].tolist(), key=ids.__getitem__, reverse=True)
    return order
