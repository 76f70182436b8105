"""The two compiled kernels, which find the ranks of the tracked documents under each weight vector of a batch.

Both fill `ranks` and `labels`, best first, with min(tracked, reach) slots for each topic and one spare slot at the end.
A rank beyond `reach` is infinite. Each SIMD vector (see lanes.py) holds one value for each weight vector of the batch,
and layout.py describes the other arguments. Indices in hot loops are unsigned, so that numba skips its check for
negative indices.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from metafuse.fusion.kernel import lanes
from metafuse.fusion.kernel.lanes import anywhere, everywhere, filled, load, lowest_bit, ordinal, store, where

Array = np.ndarray
Blocks = tuple[Array, Array, Array, Array]

TIER_SIZE = 32
_WORD = 63
_BISECTIONS = 10
DIGIT_BITS = 9


def _compiled(kernel: Callable[..., None]) -> Any:
    # numba's cache notices changes only in the kernel's own file, but it keeps a separate entry for each function name.
    # Putting a hash of lanes.py in the name therefore recompiles the kernel when lanes.py changes.
    kernel.__qualname__ += "_" + hashlib.sha256(Path(lanes.__file__).read_bytes()).hexdigest()[:12]
    try:
        return numba.njit(nogil=True, cache=True)(kernel)
    except RuntimeError:  # neither the install folder nor the home folder can be written, as in a locked container
        return numba.njit(nogil=True)(kernel)


@numba.njit(inline="always")
def _score(blocks: Blocks, block: int, row: int, weights: Array) -> Any:
    block_width, block_start, entry_run, entry_value = blocks
    total, width = filled(weights, 0), block_width[block]
    for column in range(width):
        entry = np.uintp(block_start[block] + row * width + column)
        total = total + load(weights, entry_run[entry]) * entry_value[entry]
    return ordinal(total)


@_compiled
def rank_by_counting(
    weights: Array,
    reach: int,
    blocks_of_topic: Array,
    block_rows: Array,
    blocks: Blocks,
    tie_winners: Array,
    tracked_label: Array,
    positive_weights: Array,
    bars: Array,
    rivals: Array,
    beaten_by: Array,
    live: Array,
    ranks: Array,
    labels: Array,
) -> None:
    """Rank each tracked document by counting, tier by tier, the documents that beat it.

    A tier is not scored if even its ceiling is below every tracked document that is still within reach. Its rows are
    not compared one by one with a document that lies above or below all of them. The arguments from `bars` to `live`
    are scratch space.
    """
    top, bottom = ordinal(filled(weights, np.inf)), ordinal(filled(weights, -np.inf))
    first_slot = first_tracked = first_tie = 0
    for topic in range(len(blocks_of_topic) - 1):
        first_block = blocks_of_topic[topic]
        tracked, tiers = block_rows[first_block], block_rows[first_block + 1]
        for place in range(tracked):
            # A "bar" is a tracked document's score, which other documents must beat. In lanes where the document has
            # fallen out of reach, the bar is later raised to infinity.
            store(bars, place, _score(blocks, first_block, place, weights))
            store(beaten_by, place, 0)
            live[place] = place
        alive, lowest_bar, scored, next_pruning = tracked, bottom, 0, 0

        for tier in range(tiers):
            # Dropping the bars that are out of reach after every tier would cost more than it saves.
            if scored >= next_pruning:
                kept, lowest_bar, next_pruning = 0, top, max(reach, scored + scored // 16)
                for place in range(alive):
                    count = load(beaten_by, place)
                    bar = where(count < reach, load(bars, place), top)
                    lowest_bar = where(bar < lowest_bar, bar, lowest_bar)
                    store(bars, kept, bar)
                    store(beaten_by, kept, count)
                    live[np.uintp(kept)] = live[np.uintp(place)]
                    kept += anywhere(count < reach)
                alive = kept
            if alive == 0 or everywhere(lowest_bar > _score(blocks, first_block + 1, tier, positive_weights)):
                continue

            size, high, low = block_rows[first_block + 2 + tier], bottom, top
            for row in range(size):
                value = _score(blocks, first_block + 2 + tier, row, weights)
                store(rivals, row, value)
                store(rivals, TIER_SIZE + row, value + 1)
                high, low = where(high > value, high, value), where(low < value, low, value)
            for row in range(size, TIER_SIZE):
                store(rivals, row, bottom)
            scored += size

            for first in range(0, alive, _WORD):
                # The processor cannot predict which bars the tier reaches, so a bit mask replaces the branch.
                reached = 0
                for place in range(min(first + _WORD, alive) - 1, first - 1, -1):
                    reached = 2 * reached + anywhere(high + 1 > load(bars, place))
                while reached:
                    place = first + lowest_bit(reached)
                    reached &= reached - 1
                    bar, count = load(bars, place), load(beaten_by, place)
                    if everywhere(low > bar):
                        count = count + size
                    else:
                        # Under trec_eval's tie rule, the tier's first `start` rows win a tie with this document. The
                        # second half of `rivals` holds each score plus 1, so a window that begins at `start` reads the
                        # raised scores for exactly those rows.
                        start = tie_winners[np.uintp(first_tie + tier * tracked + live[np.uintp(place)])]
                        # Counting the losers lets the processor load and compare in one instruction.
                        losers = filled(beaten_by, 0)
                        for rival in range(TIER_SIZE):
                            losers = losers + (bar + 1 > load(rivals, start + rival))
                        count = count + TIER_SIZE - losers
                    store(beaten_by, place, count)

        # Sort all lanes at once by insertion, which is fast because the documents arrive nearly in order.
        slots = min(tracked, reach)
        for slot in range(first_slot, first_slot + slots):
            store(ranks, slot, np.inf)
            store(labels, slot, 0)
        for place in range(alive):
            count = load(beaten_by, place)
            rank = where(count < reach, filled(ranks, count + 1), np.inf)
            label = filled(labels, tracked_label[first_tracked + live[place]])
            slot = first_slot + min(place, slots)
            while slot > first_slot and anywhere(load(ranks, slot - 1) > rank):
                other_rank, other_label = load(ranks, slot - 1), load(labels, slot - 1)
                later = other_rank > rank
                store(ranks, slot, where(later, other_rank, rank))
                store(labels, slot, where(later, other_label, label))
                rank, label = where(later, rank, other_rank), where(later, label, other_label)
                slot -= 1
            store(ranks, slot, rank)
            store(labels, slot, label)
        first_slot += slots
        first_tracked += tracked
        first_tie += tracked * tiers


@_compiled
def rank_by_sorting(
    weights: Array,
    reach: int,
    blocks_of_topic: Array,
    block_rows: Array,
    blocks: Blocks,
    row_document: Array,
    document_label: Array,
    slot_bounds: Array,
    scores: Array,
    score_table: Array,
    leaders: Array,
    keys: Array,
    documents: Array,
    orders: Array,
    ranks: Array,
    labels: Array,
) -> None:
    """Rank by sorting the top documents in each lane. The sort is stable, so the lower number wins a tie.

    The arguments from `scores` to `orders` are scratch space. `score_table` is a view of `scores` with a column for
    each weight vector. `keys`, `documents`, `ranks` and `labels` have a row for each weight vector.
    """
    first_document = 0
    for topic in range(len(blocks_of_topic) - 1):
        size, high, floor = 0, ordinal(filled(weights, -np.inf)), ordinal(filled(weights, np.inf))
        for block in range(blocks_of_topic[topic], blocks_of_topic[topic + 1]):
            for row in range(block_rows[block]):
                value = _score(blocks, block, row, weights)
                store(scores, row_document[first_document + size], value)
                high, floor = where(high > value, high, value), where(floor < value, floor, value)
                size += 1

        # Bisect for a high floor that still has `reach` documents on or above it. Only those need sorting.
        store(scores, size, high)
        for _ in range(_BISECTIONS):
            middle, count = (floor >> 1) + (high >> 1), filled(scores, 0)
            for document in range(size):
                count = count + (middle > load(scores, document))
            enough = count < size - reach + 1
            floor, high = where(enough, middle, floor), where(enough, high, middle)
        store(scores, size + 1, floor)

        leaders[:] = 0
        for document in range(size):
            for lane in range(len(leaders)):
                score, place = score_table[document, lane], leaders[lane]
                keys[lane, place] = np.uint64(score_table[size, lane]) - np.uint64(score)
                documents[lane, place] = document
                leaders[lane] += score >= score_table[size + 1, lane]

        for lane in range(len(leaders)):
            span = np.uint64(score_table[size, lane]) - np.uint64(score_table[size + 1, lane])
            order = _radix_order(keys[lane], leaders[lane], span, orders)
            slot = np.uintp(slot_bounds[topic])
            for place in range(min(size, reach)):
                label = document_label[np.uintp(first_document + documents[lane, order[place]])]
                ranks[lane, slot], labels[lane, slot] = place + 1, label
                slot += np.uintp(not np.isnan(label))
            for empty in range(np.intp(slot), slot_bounds[topic + 1]):
                ranks[lane, empty], labels[lane, empty] = np.inf, 0
        first_document += size


@numba.njit
def _radix_order(keys: Array, length: int, highest: int, scratch: Array) -> Array:
    """A stable argsort of the first `length` keys, several times faster than numba's own."""
    order, other_order, starts = scratch[0], scratch[1], scratch[2]
    shift, last_digit = np.uint64(0), np.uint64(2**DIGIT_BITS - 1)
    for place in range(length):
        order[place] = place
    while shift < 64 and highest >> shift:
        for digit in range(2**DIGIT_BITS):
            starts[digit] = 0
        for place in range(length):
            starts[(keys[place] >> shift) & last_digit] += 1
        total = 0
        for digit in range(2**DIGIT_BITS):
            starts[digit], total = total, total + starts[digit]
        for place in range(length):
            index = order[place]
            bucket = (keys[index] >> shift) & last_digit
            start = starts[bucket]
            other_order[start], starts[bucket] = index, start + 1
        order, other_order, shift = other_order, order, shift + np.uint64(DIGIT_BITS)
    return order  # type: ignore[no-any-return]
