"""Arranging a topic's terms in the memory layout that the kernels read.

A topic is stored as blocks of rows. A row keeps only its non-zero entries, padded to the width of its block, so that
the processor can predict the lengths of the kernels' loops. The document with the lower number wins a tie.

A document is "tracked" if the measure needs its rank, which usually means that it is relevant. Its "strength" is the
unweighted sum of its terms. "Reach" is the deepest rank that can affect the measure.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from metafuse.arrays import Flags, Floats, Ints, bounds_of, places_in
from metafuse.fusion.kernel.ranking import TIER_SIZE

_LEADERS = 256
_RESOLUTION_OF_32_BITS = 2.0**-20


@attrs.frozen(eq=False)
class _Blocks:
    block_rows: Ints
    block_width: Ints
    entry_run: Ints
    entry_value: Floats


@attrs.frozen(eq=False)
class Tiered(_Blocks):
    """The layout for `rank_by_counting`. Documents are grouped into tiers of similar ones, the strongest first.

    The first block holds the tracked documents. The second holds each tier's ceiling, which is the tier's highest value
    from each run. One block for each tier follows, with its rows in the order of the documents' numbers.
    """

    tie_winners: Ints
    """For each tier and each tracked document, how many of the tier's rows would win a tie with it."""
    tracked_label: Floats

    @classmethod
    def of(cls, values: Floats, by_strength: Ints, tracked: Flags, labels: Floats) -> "Tiered":
        chosen = by_strength[tracked[by_strength]]
        tier = _tiers(values, by_strength)
        by_tier, sizes = np.argsort(tier, kind="stable"), np.bincount(tier)
        starts = bounds_of(sizes)[:-1]
        tiered = values.take(by_tier, axis=0)
        rows = np.vstack([values[chosen], np.maximum.reduceat(tiered, starts), tiered])
        block_rows = np.concatenate([[len(chosen), len(sizes)], sizes])

        offsets = np.arange(len(sizes)) * len(tier)
        winners = np.searchsorted(np.repeat(offsets, sizes) + by_tier, offsets[:, None] + chosen) - starts[:, None]
        return cls(
            block_rows,
            *_packed(rows, block_rows),
            winners.astype(np.uint8).ravel(),
            labels[chosen].astype(np.float32),
        )

    def work(self, reach: int) -> int:
        """Estimate the cost in entries scored. Comparing a tier with a tracked document costs about six entries."""
        tracked, tiers = self.block_rows[:2]
        needed = min(1.0, 3 * reach / (tiers * TIER_SIZE))
        return int(700 + 10 * tiers + needed * (len(self.entry_value) + 6 * tracked * tiers))


@attrs.frozen(eq=False)
class Crowded(_Blocks):
    """The layout for `rank_by_sorting`, used when so many documents are tracked that counting would be slower.

    Rows with the same number of non-zero entries share a block.
    """

    row_document: Ints
    document_label: Floats
    """Each document's label, or NaN if the document is not tracked."""

    @classmethod
    def of(cls, values: Floats, tracked: Flags, labels: Floats) -> "Crowded":
        widths = np.count_nonzero(values, axis=1)
        by_width, block_rows = np.argsort(widths), np.unique(widths, return_counts=True)[1]
        return cls(
            block_rows,
            *_packed(values[by_width], block_rows),
            by_width.astype(np.uint32),
            np.where(tracked, labels, np.nan).astype(np.float32),
        )

    def work(self, reach: int) -> int:
        return len(self.entry_value) + _sorting_work(len(self.row_document), reach)


Layout: TypeAlias = Tiered | Crowded


def lay_out(terms: Floats, tracked: Flags, labels: Floats, reach: int) -> Layout:
    """Choose and build a topic's layout. `terms` is the documents-by-runs matrix that is weighted and summed."""
    if not tracked.any():
        terms, tracked, labels = np.zeros((1, terms.shape[1])), np.zeros(1, bool), np.zeros(1)
    if max(terms.max(), -terms.min()) > 1e280:  # scale down, so that differences and sums cannot overflow
        terms = terms * 2.0**-64
    # Shifting a run's column changes no ranking. Subtracting its minimum gives absent documents the value 0.
    by_run = terms.T - terms.min(axis=0)[:, None]
    strength = by_run.sum(axis=0)
    by_strength = np.argsort(-strength)
    precision: type = np.float64 if _needs_64_bits(by_run, strength, by_strength, tracked) else np.float32
    values: Floats = by_run.T.astype(precision, order="C")
    if _is_crowded(int(tracked.sum()), len(values), reach):
        return Crowded.of(values, tracked, labels)
    return Tiered.of(values, by_strength, tracked, labels)


def concatenated(topics: Sequence[Layout]) -> tuple[Any, ...]:
    """Join layouts of one kind into their kernel's arguments, starting with `blocks_of_topic`."""
    fields = zip(*(attrs.astuple(topic, recurse=False) for topic in topics), strict=True)
    rows, width, run, value, *rest = map(np.concatenate, fields)
    blocks = width, bounds_of(rows * width), run, value
    return bounds_of([len(topic.block_rows) for topic in topics]), rows, blocks, *rest


def _is_crowded(tracked: int, size: int, reach: int) -> bool:
    """Return whether sorting is likely to be faster than counting.

    The break-even point is a few hundred tracked documents. It is lower for scattered weight vectors, and higher once a
    search converges.
    """
    return tracked * min(size, 2 * reach) / 3 > _sorting_work(size, reach)


def _sorting_work(size: int, reach: int) -> int:
    return 20_000 + 30 * size + 160 * min(size, reach)


def _packed(rows: Floats, block_rows: Ints) -> tuple[Ints, Ints, Floats]:
    """Pack the non-zero entries, and return each block's width and each entry's run and value."""
    entries = np.flatnonzero(rows.ravel() != 0)
    row = entries // rows.shape[1]
    filled = np.bincount(row, minlength=len(rows))
    block_width = np.maximum.reduceat(filled, bounds_of(block_rows)[:-1])
    starts = bounds_of(np.repeat(block_width, block_rows))
    places = np.arange(len(entries)) + (starts - bounds_of(filled))[row]
    run, value = np.zeros(starts[-1], np.uint16), np.zeros(starts[-1], rows.dtype)
    run[places], value[places] = entries - row * rows.shape[1], rows.ravel()[entries]
    return block_width, run, value


def _tiers(values: Floats, by_strength: Ints) -> Ints:
    """Return the tier of each document.

    The strongest documents are put into tiers by strength alone. The rest are first grouped by the run that gives them
    their highest value. Such documents rise and fall together as the weights change, so each tier covers a narrow range
    of scores.
    """
    group = (values.argmax(axis=1)[by_strength] + 1).astype(np.uint16)
    group[:_LEADERS] = 0
    by_group = np.argsort(group, kind="stable")
    opens_a_tier = places_in(bounds_of(np.bincount(group))) % TIER_SIZE == 0
    tiers_in_order = by_group[opens_a_tier].argsort().argsort()
    # NumPy sorts 16-bit keys by radix, in linear time.
    tier: Ints = np.empty(len(group), np.uint16 if len(tiers_in_order) < 60_000 else np.uint32)
    tier[by_strength[by_group]] = tiers_in_order[opens_a_tier.cumsum() - 1]
    return tier


def _needs_64_bits(by_run: Floats, strength: Floats, by_strength: Ints, tracked: Flags) -> bool:
    """Return whether 32 bits would wrongly tie a tracked document with another, or cannot hold the values.

    Neural rankers cause such near ties: they give copies of one text scores that differ only by rounding noise.
    """
    ordered = strength[by_strength]
    if ordered[0] > 1e30 or (ordered[ordered > 0] < 1e-25).any():
        return True
    close = ordered[:-1] - ordered[1:] < ordered[:-1] * _RESOLUTION_OF_32_BITS
    cluster = np.concatenate([[0], np.cumsum(~close)])
    watched = np.zeros(cluster[-1] + 1, bool)
    watched[cluster[tracked[by_strength]]] = True
    pairs = np.flatnonzero(close & watched[cluster[1:]])
    apart = np.abs(by_run[:, by_strength[pairs]] - by_run[:, by_strength[pairs + 1]]).max(axis=0)
    return bool(((apart > 0) & (apart < ordered[pairs] * _RESOLUTION_OF_32_BITS)).any())
